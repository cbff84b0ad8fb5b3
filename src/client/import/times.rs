//! Parses dates and times as spreadsheets format them.

use jiff::{
    civil::{Date, Time},
    fmt::strtime,
    tz::Offset,
};

use super::{errors::CellResult, static_regex::static_regex};
use crate::domain::Timestamp;

/// The field order of a numeric date with the year last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TimeFormat {
    pub utc_offset: Option<Offset>,
    /// From `--date-order`.
    pub explicit_order: Option<DateOrder>,
    pub inferred_order: Option<DateOrder>,
}

struct YearLastDate {
    first: i8,
    second: i8,
    year: i16,
}

impl YearLastDate {
    fn parse(text: &str) -> Option<Self> {
        let pattern = static_regex!(
            r"^([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?(2[0-9]{3}|19[0-9]{2}|[0-9]{2})$"
        );
        let (_, [first, second, year]) = pattern.captures(text)?.extract();
        Some(Self {
            first: first.parse().ok()?,
            second: second.parse().ok()?,
            year: year.parse().ok()?,
        })
    }

    /// `27/03/01` may also have the year first, so a two-digit year implies no order.
    fn get_implied_order(&self) -> Option<DateOrder> {
        match (self.first, self.second, self.year) {
            (13..=31, 1..=12, 100..) => Some(DateOrder::DayFirst),
            (1..=12, 13..=31, 100..) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}

/// Returns `None` unless some dates imply an order, and all of those agree.
pub(super) fn infer_date_order<'a>(cells: impl Iterator<Item = &'a str>) -> Option<DateOrder> {
    let mut orders =
        cells.filter_map(|cell| YearLastDate::parse(split_date_time(cell).0)?.get_implied_order());
    let first = orders.next()?;
    orders.all(|order| order == first).then_some(first)
}

/// Returns the date, the time of day and the UTC offset. The last two may be empty.
fn split_date_time(cell: &str) -> (&str, &str, &str) {
    let pattern = static_regex!(
        r"(?i)^(.+?)(?:T|,?\s+)([0-9]{1,2}:[0-9:.]+(?:\s*[AP]M)?)\s*((?:UTC|GMT)?(?:[+-][0-9:]+)?|Z)$"
    );
    match pattern.captures(cell).map(|captures| captures.extract()) {
        Some((_, [date, time, offset])) => (date, time, offset),
        None => (cell, "", ""),
    }
}

impl TimeFormat {
    /// Returns RFC 3339 text.
    pub fn parse_timestamp(self, cell: &str) -> CellResult<String> {
        if let Ok(timestamp) = cell.parse::<Timestamp>() {
            return Ok(timestamp.to_string());
        }
        if static_regex!(r"^[0-9]{5}(?:[.,][0-9]+)?$").is_match(cell) {
            return Err(format!(
                "{cell} is a spreadsheet's serial date; format the column as a date"
            ));
        }
        let describe_invalid =
            || format!("{cell} is not a valid time; write it like 2027-03-01T10:00:00+08:00");
        let (date, time, offset) = split_date_time(cell);
        let date = match YearLastDate::parse(date) {
            Some(date) => self.resolve_date(&date, cell)?,
            None => parse_unambiguous_date(date).ok_or_else(describe_invalid)?,
        };
        let time = parse_time_of_day(time).ok_or_else(describe_invalid)?;
        let offset = match offset {
            "" => self.utc_offset.ok_or_else(|| {
                format!("{cell} has no UTC offset; add one, or give --utc-offset +08:00")
            })?,
            _ => parse_offset(offset).ok_or_else(describe_invalid)?,
        };
        let timestamp = offset.to_timestamp(date.to_datetime(time));
        timestamp.map(|timestamp| timestamp.to_string()).map_err(|error| error.to_string())
    }

    fn resolve_date(self, date: &YearLastDate, cell: &str) -> CellResult<Date> {
        let has_full_year = date.year >= 100;
        let order = match self.explicit_order {
            Some(order) => Some(order),
            None if !has_full_year => None,
            None if date.first == date.second => Some(DateOrder::DayFirst),
            None => date.get_implied_order().or(self.inferred_order),
        };
        let (day, month, order_name) = match order {
            Some(DateOrder::DayFirst) => (date.first, date.second, "day, month, year"),
            Some(DateOrder::MonthFirst) => (date.second, date.first, "month, day, year"),
            None => {
                return Err(format!(
                    "{cell} has an ambiguous field order; give --date-order dmy or mdy, or write a four-digit year first"
                ));
            }
        };
        let year = if has_full_year { date.year } else { 2000 + date.year };
        Date::new(year, month, day).map_err(|_| format!("{cell} is not a valid {order_name}"))
    }
}

/// Parses a date that has a four-digit year first, or an English month name.
fn parse_unambiguous_date(text: &str) -> Option<Date> {
    let fields = static_regex!(r"[-/.,\s年月日년월일]+").replace_all(text, " ");
    let formats = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
    let parse_date = |format| Date::strptime(format, fields.trim()).ok();
    // `%Y` also accepts fewer than four digits.
    formats.into_iter().filter_map(parse_date).find(|date| date.year() >= 1000)
}

fn parse_time_of_day(text: &str) -> Option<Time> {
    if text.is_empty() {
        return Some(Time::midnight());
    }
    let compact: String = text.split_whitespace().collect();
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p"];
    formats.into_iter().find_map(|format| Time::strptime(format, &compact).ok())
}

fn parse_offset(text: &str) -> Option<Offset> {
    match text.trim_start_matches(char::is_alphabetic) {
        "" => Some(Offset::UTC),
        numeric => ["%:z", "%z", "%:::z"]
            .into_iter()
            .find_map(|format| strtime::parse(format, numeric).ok()?.offset()),
    }
}

#[cfg(test)]
mod tests {
    use super::{DateOrder::*, *};

    const BEIJING: TimeFormat = TimeFormat {
        utc_offset: Some(Offset::constant(8)),
        explicit_order: None,
        inferred_order: None,
    };

    #[test]
    fn date_spellings_give_the_same_timestamp() {
        for cell in [
            "2027-03-25T10:00:00+08:00",
            "2027-03-25T10:00",
            "2027/3/25 10:00",
            "2027年3月25日 10:00",
            "25.03.2027 10:00:00",
            "3/25/2027 10:00\u{202f}AM",
            "25/03/2027, 03:00 +01:00",
            "2027-03-25 02:00:00 UTC",
            "25-Mar-2027 10:00",
            "March 25, 2027 10:00 am",
        ] {
            let timestamp = BEIJING.parse_timestamp(cell);
            assert_eq!(timestamp.as_deref(), Ok("2027-03-25T02:00:00Z"), "{cell}");
        }
        assert_eq!(BEIJING.parse_timestamp("25.03.2027").as_deref(), Ok("2027-03-24T16:00:00Z"));
    }

    #[test]
    fn serial_date_is_rejected() {
        assert!(BEIJING.parse_timestamp("46483.5").unwrap_err().contains("serial date"));
    }

    #[test]
    fn local_time_requires_an_offset() {
        let error = TimeFormat::default().parse_timestamp("2027/3/1 10:00").unwrap_err();
        assert!(error.contains("--utc-offset"));
    }

    #[test]
    fn ambiguous_date_requires_an_order() {
        for cell in ["01/03/2027 10:00", "25/03/27"] {
            assert!(BEIJING.parse_timestamp(cell).unwrap_err().contains("--date-order"));
        }
        assert!(BEIJING.parse_timestamp("03/03/2027").is_ok());
        let month_first = TimeFormat { explicit_order: Some(MonthFirst), ..BEIJING };
        let timestamp = month_first.parse_timestamp("1/3/27 8:00 PM");
        assert_eq!(timestamp.as_deref(), Ok("2027-01-03T12:00:00Z"));
        assert!(month_first.parse_timestamp("25/03/2027").is_err());
    }

    #[test]
    fn order_is_inferred_only_if_dates_agree() {
        assert_eq!(infer_date_order(["1/3/2027", "25/3/2027 9:00"].into_iter()), Some(DayFirst));
        assert_eq!(infer_date_order(["3/25/2027", "25/3/2027"].into_iter()), None);
        assert_eq!(infer_date_order(["1/3/2027", "27/3/01"].into_iter()), None);
    }
}
