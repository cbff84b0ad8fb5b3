//! Parses prices and counts in any digit grouping, with either decimal mark.

use super::{errors::CellResult, static_regex::static_regex};

/// A file's decimal mark, by how it was determined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DecimalMark {
    /// From `--decimal-mark`.
    Explicit(char),
    /// All of the file's unambiguous numbers agree on it.
    Inferred(char),
    /// `.`, for a comma-separated file in which no number shows a mark.
    Assumed,
    Unknown,
}

struct Number {
    integer: String,
    fraction: String,
    notation: Notation,
}

enum Notation {
    /// No `.` or `,`.
    Unmarked,
    /// Valid only with this decimal mark.
    Requires(char),
    /// One mark before three digits, as in `1,200`.
    Ambiguous(char),
}

impl DecimalMark {
    pub fn infer_from_numbers<'a>(numbers: impl Iterator<Item = &'a str>, separator: u8) -> Self {
        let mut marks = numbers.filter_map(|text| match split_number(text)?.notation {
            Notation::Requires(mark) => Some(mark),
            Notation::Unmarked | Notation::Ambiguous(_) => None,
        });
        match marks.next() {
            Some(first) if marks.all(|mark| mark == first) => Self::Inferred(first),
            None if separator == b',' => Self::Assumed,
            _ => Self::Unknown,
        }
    }

    pub fn parse_count(self, text: &str) -> CellResult<u64> {
        let (integer, fraction) = self.parse_digits(text, 0)?;
        let count = integer.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'));
        count.ok_or_else(|| format!("{text} is not a whole number"))
    }

    /// `scale` is the currency's number of decimal places.
    pub fn parse_price(self, text: &str, scale: u32) -> CellResult<String> {
        let (integer, fraction) = self.parse_digits(text, scale)?;
        Ok(if fraction.is_empty() { integer } else { format!("{integer}.{fraction}") })
    }

    /// Returns the integer and fraction digits.
    fn parse_digits(self, text: &str, scale: u32) -> CellResult<(String, String)> {
        // A spreadsheet saves the displayed digits, so the exact value may be lost.
        if static_regex!(r"^[0-9.,]+[Ee][+-]?[0-9]+$").is_match(text) {
            return Err(format!(
                "{text} is in scientific notation and may be rounded; format the column as a number"
            ));
        }
        let Number { integer, fraction, notation } =
            split_number(text).ok_or_else(|| format!("{text} is not a non-negative number"))?;
        let mark = match (notation, self) {
            (Notation::Requires(mark), Self::Explicit(expected)) if mark != expected => {
                return Err(format!("{text} does not match --decimal-mark '{expected}'"));
            }
            (Notation::Unmarked | Notation::Requires(_), _) => return Ok((integer, fraction)),
            (Notation::Ambiguous(mark), _) => mark,
        };
        // Three decimals in a column with a smaller `scale` contradict an inferred mark.
        let is_grouping = match self {
            Self::Explicit(decimal_mark) => mark != decimal_mark,
            Self::Inferred(decimal_mark) if mark != decimal_mark => true,
            Self::Inferred(_) if scale >= 3 => false,
            Self::Assumed if mark == ',' && scale == 0 => true,
            Self::Assumed if mark == '.' && scale >= 3 => false,
            Self::Inferred(_) | Self::Assumed | Self::Unknown => {
                return Err(format!(
                    "{text} is ambiguous: {integer}{fraction} or a decimal; remove the thousands separator, or give --decimal-mark"
                ));
            }
        };
        Ok(if is_grouping { (integer + &fraction, String::new()) } else { (integer, fraction) })
    }
}

/// Converts the full-width forms that CJK input methods produce to ASCII.
fn convert_full_width(text: &str) -> String {
    let convert_character = |character| match character {
        '！'..='～' => char::from((character as u32 - 0xFEE0) as u8),
        _ => character,
    };
    text.chars().map(convert_character).collect()
}

fn split_number(text: &str) -> Option<Number> {
    let text = &convert_full_width(text);
    let ambiguous = static_regex!(r"^([1-9][0-9]{0,2})([.,])([0-9]{3})$");
    if let Some((_, [integer, mark, fraction])) = ambiguous.captures(text).map(|it| it.extract()) {
        let notation = Notation::Ambiguous(mark.parse().ok()?);
        return Some(Number { integer: integer.into(), fraction: fraction.into(), notation });
    }
    ['.', ','].into_iter().find_map(|mark| split_at_mark(text, mark))
}

fn split_at_mark(text: &str, mark: char) -> Option<Number> {
    let (integer, fraction) = text.split_once(mark).unwrap_or((text, ""));
    // Groups of three, or Indian groups of two before the last.
    let grouped = static_regex!(
        r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[.,'’\s][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})$"
    );
    let is_valid = grouped.is_match(integer)
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && !(integer.is_empty() && fraction.is_empty());
    let has_mark = text.contains(['.', ',']);
    is_valid.then(|| Number {
        integer: match integer {
            "" => "0".into(),
            _ => integer.chars().filter(char::is_ascii_digit).collect(),
        },
        fraction: fraction.into(),
        notation: if has_mark { Notation::Requires(mark) } else { Notation::Unmarked },
    })
}

/// Removes a currency sign, or the code or symbol of `currency_code`, from either end of `cell`.
pub(super) fn strip_currency<'a>(cell: &'a str, currency_code: &str) -> &'a str {
    // The dot of `Rs.500` belongs to the symbol; that of `$.50` does not. `9.-` has no fraction.
    let price = static_regex!(
        r"^(\p{L}+\.|[^\d.,]*?)\s*([.,]?\d(?:[\d.,．，'’\s]*\d)?)(?:[.,][-–]+)?\s*(\D*)$"
    );
    let Some(captures) = price.captures(cell) else { return cell };
    let (_, [prefix, amount, suffix]) = captures.extract();
    let is_valid = |affix: &str| affix.is_empty() || is_currency_affix(affix, currency_code);
    if is_valid(prefix) && is_valid(suffix) { amount } else { cell }
}

fn is_currency_affix(affix: &str, currency_code: &str) -> bool {
    // A cent sign changes the unit, so it is not removed.
    if static_regex!(r"^(?:[A-Z]{0,3}[\p{Sc}--[¢￠]]|元)$").is_match(affix) {
        return true;
    }
    let local_symbols: &[&str] = match currency_code {
        "CHF" => &["fr", "sfr"],
        "CNY" => &["rmb"],
        "INR" | "LKR" | "NPR" | "PKR" => &["rs"],
        "JPY" => &["円"],
        "KRW" => &["원"],
        "RUB" => &["руб"],
        _ => &[],
    };
    let normalize_symbol = |symbol: &str| symbol.trim_end_matches('.').to_lowercase();
    let symbol = normalize_symbol(affix);
    affix.eq_ignore_ascii_case(currency_code)
        || local_symbols.contains(&&*symbol)
        || iso_currency::Currency::from_code(currency_code)
            .is_some_and(|currency| normalize_symbol(&currency.symbol().symbol) == symbol)
}

#[cfg(test)]
mod tests {
    use super::{DecimalMark::*, *};

    #[test]
    fn unambiguous_price_needs_no_decimal_mark() {
        for (cell, currency, expected) in [
            ("9,90", "EUR", "9.90"),
            ("¥ 9.9", "CNY", "9.9"),
            ("￥９．９０", "CNY", "9.90"),
            ("9.9元", "CNY", "9.9"),
            ("1.234,50", "EUR", "1234.50"),
            ("1\u{202f}234,5 €", "EUR", "1234.5"),
            ("1,234,567", "USD", "1234567"),
            ("₹1,299.00", "INR", "1299.00"),
            ("₹1,29,999", "INR", "129999"),
            ("Rs.500", "INR", "500"),
            ("$.50", "USD", "0.50"),
            ("US$ 5", "USD", "5"),
            ("R$ 9,90", "BRL", "9.90"),
            ("9,90 zł", "PLN", "9.90"),
            ("chf 1'234.50", "CHF", "1234.50"),
            ("Fr. 9.-", "CHF", "9"),
            ("0.500", "KWD", "0.500"),
        ] {
            let price = Unknown.parse_price(strip_currency(cell, currency), 2);
            assert_eq!(price.as_deref(), Ok(expected), "{cell}");
        }
    }

    #[test]
    fn malformed_price_is_rejected() {
        for cell in
            ["1,2,3", "9 90", "9'90", "9€90", "-$5", "$-5", "($5)", "5 EUR", "50¢", "5k", "5%", "."]
        {
            assert!(Assumed.parse_price(strip_currency(cell, "USD"), 2).is_err(), "{cell}");
        }
    }

    #[test]
    fn decimal_mark_is_inferred_from_unambiguous_numbers() {
        let infer_mark =
            |cells: &str, separator| DecimalMark::infer_from_numbers(cells.split(' '), separator);
        assert_eq!(infer_mark("9.90 5.000", b';'), Inferred('.'));
        assert_eq!(infer_mark("9,90 5.000", b','), Inferred(','));
        assert_eq!(infer_mark("1.000.000", b';'), Inferred(','));
        assert_eq!(infer_mark("9,90 9.90", b','), Unknown);
        assert_eq!(infer_mark("9 5.000", b';'), Unknown);
        assert_eq!(infer_mark("9 5,000", b','), Assumed);
    }

    #[test]
    fn one_mark_before_three_digits_depends_on_the_decimal_mark() {
        for mark in [Inferred('.'), Assumed, Unknown] {
            assert!(mark.parse_count("5.000").unwrap_err().contains("--decimal-mark"));
            assert!(mark.parse_price("1.200", 2).is_err());
        }
        assert_eq!(Inferred(',').parse_count("5.000"), Ok(5000));
        assert_eq!(Explicit(',').parse_count("5.000"), Ok(5000));
        assert_eq!(Explicit('.').parse_count("5.000"), Ok(5));
        assert_eq!(Assumed.parse_count("5,000"), Ok(5000));
        assert_eq!(Inferred('.').parse_price("1,200", 2).as_deref(), Ok("1200"));
        assert_eq!(Assumed.parse_price("1.200", 3).as_deref(), Ok("1.200"));
        assert!(Assumed.parse_price("1,200", 2).is_err());
        assert!(Explicit('.').parse_price("9,90", 2).is_err());
    }

    #[test]
    fn scientific_notation_is_rejected_as_possibly_rounded() {
        assert!(Assumed.parse_price("1.30E+03", 2).unwrap_err().contains("may be rounded"));
    }

    #[test]
    fn count_has_no_fraction() {
        assert_eq!(Assumed.parse_count("1000.0"), Ok(1000));
        for cell in ["1.5", "-1", "1 2"] {
            assert!(Assumed.parse_count(cell).is_err(), "{cell}");
        }
    }
}
