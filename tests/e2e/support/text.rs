//! Substring assertions, and code blocks read from the manual.

/// Returns the first code block in `language` after `marker` in the Markdown file `page`.
pub fn read_code_block(page: &str, marker: &str, language: &str) -> String {
    let text = std::fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let remainder =
        text.split_once(marker).unwrap().1.split_once(&format!("```{language}\n")).unwrap().1;
    remainder.split_once("```").unwrap().0.into()
}

#[track_caller]
pub fn assert_contains(text: &str, substring: &str) {
    assert!(text.contains(substring), "{substring:?} is not in:\n{text}");
}
