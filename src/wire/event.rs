//! Published events.

use serde::Serialize;

use super::common::Time;
use crate::domain::TenantId;

/// The envelope of webhook requests and of messages in the events topic.
#[derive(Serialize)]
pub struct Event<'a, Data> {
    pub id: &'a str,
    pub r#type: String,
    pub timestamp: Time,
    pub tenant: &'a TenantId,
    pub sequence: u64,
    pub data: Data,
}
