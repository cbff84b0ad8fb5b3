//! Dead letters.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::common::Time;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "DeadLetter")]
pub struct DeadLetter<'a, Row> {
    pub id: &'a str,
    #[serde(flatten)]
    pub kind: DeadLetterKind<'a, Row>,
    pub error: &'a str,
    pub partition: u8,
    pub offset: u64,
    pub created_at: Time,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schemars(rename = "DeadLetterKind")]
pub enum DeadLetterKind<'a, Row> {
    Row {
        table: String,
        row: &'a Row,
    },
    Event {
        destination: &'a str,
        event: &'a RawValue,
        /// The first KiB of the receiver's last response.
        response_body: Option<&'a str>,
    },
}

#[derive(Serialize, JsonSchema)]
pub struct Retried<'a> {
    pub id: &'a str,
    /// `written` or `delivered`.
    pub status: &'static str,
}
