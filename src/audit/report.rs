//! The audit report, as text and as JSON.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub sales: u64,
    pub orders: u64,
    pub draws: u64,
    pub results: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct AuditReport {
    pub records: u64,
    pub records_not_projected: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub rows_compared: u64,
    pub differences: Vec<Difference>,
    /// Errors that prevented a complete audit.
    pub obstacles: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// `log`, `money`, or a table.
    pub place: String,
    /// The order, counter or other row, by its key.
    pub subject: String,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Agreed,
    Differs,
    CouldNotTell,
}

impl AuditReport {
    pub fn get_verdict(&self) -> Verdict {
        match (&self.differences[..], &self.obstacles[..]) {
            ([], []) => Verdict::Agreed,
            ([], _) => Verdict::CouldNotTell,
            _ => Verdict::Differs,
        }
    }

    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct JsonReport<'a> {
            verdict: Verdict,
            #[serde(flatten)]
            report: &'a AuditReport,
        }
        serde_json::to_string_pretty(&JsonReport { verdict: self.get_verdict(), report: self })
            .expect("a report is plain JSON")
    }
}

impl fmt::Display for AuditReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Difference { place, subject, detail } in &self.differences {
            writeln!(f, "{place}: {subject}: {detail}")?;
        }
        let Self { records, records_not_projected, counts, rows_compared, .. } = self;
        let Counts { sales, orders, draws, results } = counts;
        writeln!(
            f,
            "log: {records} records, {sales} sales, {orders} orders, {draws} draws, {results} results"
        )?;
        writeln!(
            f,
            "SQL: {rows_compared} rows compared, {records_not_projected} records behind the log"
        )?;
        for obstacle in &self.obstacles {
            writeln!(f, "error: {obstacle}")?;
        }
        match self.get_verdict() {
            Verdict::Agreed => write!(f, "agreed"),
            Verdict::Differs => write!(f, "differences: {}", self.differences.len()),
            Verdict::CouldNotTell => write!(f, "could not tell"),
        }
    }
}
