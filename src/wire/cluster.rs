//! The cluster overview.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Cluster<'a> {
    /// The address of the responding node.
    pub node: &'a str,
    /// The highest stored format that every node is known to read.
    pub format_version: u8,
    pub nodes: Vec<Node<'a>>,
    pub partitions: &'a [Partition<'a>],
    pub lag: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Node<'a> {
    pub address: &'a str,
    pub state: &'static str,
    pub leads: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Partition<'a> {
    pub partition: u8,
    pub leader: Option<&'a str>,
    pub assigned_to: Option<&'a str>,
    pub records: Option<u64>,
    /// The number of records not yet projected to SQL.
    pub lag: Option<u64>,
}
