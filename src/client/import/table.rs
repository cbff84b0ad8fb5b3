//! Splits CSV text into numbered rows of trimmed cells.

use std::iter;

use anyhow::{Result, bail};
use csv::{ReaderBuilder, StringRecord};

use super::errors::NOTHING_IMPORTED;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be among this many non-empty rows.
const LEADING_ROWS_MAX: usize = 50;

#[derive(Clone, Copy)]
pub(super) struct CsvTable<'a> {
    text: &'a str,
    pub separator: u8,
}

#[derive(Clone)]
pub(super) struct Row {
    /// The 1-based line on which the row starts.
    pub number: usize,
    pub cells: Vec<String>,
}

impl Row {
    /// Empty if the row ends before `index`.
    pub fn get_cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }

    /// The non-empty cells, with their indexes.
    pub fn iter_values(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    pub fn count_values(&self) -> usize {
        self.iter_values().count()
    }

    /// Ignores ASCII case and trailing empty cells.
    pub fn has_same_cells(&self, other: &Self) -> bool {
        let cell_count = self.cells.len().max(other.cells.len());
        (0..cell_count)
            .all(|index| self.get_cell(index).eq_ignore_ascii_case(other.get_cell(index)))
    }
}

/// Lower case, with one `_` for each run of spaces and hyphens.
pub(super) fn normalize_name(name: &str) -> String {
    let lowercase = name.to_lowercase();
    let words = lowercase.split(|character: char| character.is_whitespace() || character == '-');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

impl<'a> CsvTable<'a> {
    /// One table per supported separator, the comma first.
    pub fn list_candidates(text: &'a str) -> [Self; 4] {
        SEPARATORS.map(|separator| Self { text, separator })
    }

    /// Skips empty rows, Excel's `sep=;` line and the Markdown fences of pasted text.
    pub fn iter_rows(self) -> impl Iterator<Item = Row> + use<'a> {
        self.iter_records()
            .filter(|(_, _, source)| !source.starts_with("```"))
            .filter(|(number, _, source)| *number > 1 || !is_separator_hint(source))
            .map(|(number, record, _)| Row {
                number,
                cells: record.iter().map(trim_cell).collect(),
            })
            .filter(|row| row.iter_values().next().is_some())
    }

    pub fn read_leading_rows(self) -> Vec<Row> {
        self.iter_rows().take(LEADING_ROWS_MAX).collect()
    }

    /// The `csv` reader accepts an unclosed quote and merges the following rows into its cell.
    pub fn validate_quotes(self) -> Result<()> {
        if !self.text.contains('"') {
            return Ok(());
        }
        for (number, record, source) in self.iter_records() {
            let is_unclosed = |cell: &str| {
                cell.contains(['\r', '\n'])
                    && !source.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
            };
            if let Some(index) = record.iter().position(is_unclosed) {
                let column = index + 1;
                bail!("{NOTHING_IMPORTED}\n  row {number}, column {column}: has an unclosed quote");
            }
        }
        Ok(())
    }

    /// Yields each record with its line number and its source text.
    fn iter_records(self) -> impl Iterator<Item = (usize, StringRecord, &'a str)> + use<'a> {
        let mut reader = ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(self.text.as_bytes());
        let line_terminator = if self.text.contains('\n') { '\n' } else { '\r' };
        let mut line_number = 1;
        let mut counted_offset = 0;
        iter::from_fn(move || {
            let mut record = StringRecord::new();
            let previous_end = reader.position().byte() as usize;
            // UTF-8 in memory, with flexible row lengths, cannot fail to parse.
            reader.read_record(&mut record).unwrap_or(false).then_some(())?;
            let end = reader.position().byte() as usize;
            let source = self.text[previous_end..end].trim_start_matches(['\r', '\n']);
            let start = end - source.len();
            line_number += self.text[counted_offset..start].matches(line_terminator).count();
            counted_offset = start;
            Some((line_number, record, source))
        })
    }
}

fn is_separator_hint(line: &str) -> bool {
    line.trim_end_matches(['\r', '\n']).strip_prefix("sep=").is_some_and(|rest| rest.len() == 1)
}

fn trim_cell(cell: &str) -> String {
    // Pasted text and concatenated files contain zero-width characters and byte order marks.
    let is_padding = |character: char| {
        character.is_whitespace()
            || matches!(character, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}')
    };
    let trimmed = cell.trim_matches(is_padding);
    // The `csv` reader keeps the quotes of `a, "b"`, because a space precedes them.
    match trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if cell.starts_with(is_padding) && !inner.contains('"') => inner.trim().into(),
        _ => trimmed.into(),
    }
}
