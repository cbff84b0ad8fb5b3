//! A sale's request body, with the cell that each of its values comes from.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::rows::{Cell, encode_json};
use crate::{
    client::import::{
        errors::{LISTED_ROWS_MAX, RowError},
        static_regex::static_regex,
    },
    domain::ItemId,
    wire,
};

type JsonObject<'a> = BTreeMap<&'a str, Box<RawValue>>;

/// The settings of one sale, variant or group.
pub(super) struct Fields<'a> {
    /// The first row that describes it.
    pub row_number: usize,
    /// By the path of the setting.
    pub cells: BTreeMap<&'a str, Cell<'a>>,
}

impl<'a> Fields<'a> {
    pub fn new(row_number: usize) -> Self {
        Self { row_number, cells: BTreeMap::new() }
    }

    /// A setting may be repeated, but only with the same value.
    pub fn merge_cell(&mut self, cell: &Cell<'a>, advice: &str) -> Result<(), RowError> {
        let first = self.cells.entry(&cell.column.setting.path).or_insert_with(|| cell.clone());
        if first.has_same_value(cell) {
            return Ok(());
        }
        Err(cell.make_error(format!(
            "{:?} differs from {:?} in row {}; {advice}",
            cell.text, first.text, first.row_number
        )))
    }

    /// `None` also for `null`.
    pub fn find_value(&self, path: &str) -> Option<&Cell<'a>> {
        self.cells.get(path).filter(|cell| !cell.is_null())
    }

    fn to_json_object(&self) -> JsonObject<'a> {
        let mut object = JsonObject::new();
        let mut nested_objects = BTreeMap::<&str, JsonObject>::new();
        for (&path, Cell { json, .. }) in &self.cells {
            match path.split_once('.') {
                Some((parent, key)) => {
                    nested_objects.entry(parent).or_default().insert(key, json.clone())
                }
                None => object.insert(path, json.clone()),
            };
        }
        object.extend(nested_objects.iter().map(|(&parent, nested)| (parent, encode_json(nested))));
        object
    }

    /// `column_prefix` names the column of a setting that has no cell.
    fn locate_error(&self, column_prefix: &str, path: &str, predicate: &str) -> RowError {
        match self.cells.get(path) {
            Some(cell) => cell.make_error(predicate),
            None => {
                RowError::for_cell(self.row_number, format!("{column_prefix}{path}"), predicate)
            }
        }
    }
}

pub(super) struct SaleRequest<'a> {
    pub id: ItemId,
    pub sale: Fields<'a>,
    pub groups: Vec<Fields<'a>>,
    pub variants: Vec<Fields<'a>>,
}

impl SaleRequest<'_> {
    pub fn encode_body(&self) -> String {
        let mut body = self.sale.to_json_object();
        for (name, list) in [("groups", &self.groups), ("variants", &self.variants)] {
            if !list.is_empty() {
                let objects: Vec<_> = list.iter().map(Fields::to_json_object).collect();
                body.insert(name, encode_json(&objects));
            }
        }
        encode_json(&body).get().into()
    }

    /// Applies the server's validation. That stops at its first error, so an invalid variant is
    /// removed and the rest validated again.
    pub fn validate_body(mut self) -> Result<Self, Vec<RowError>> {
        let Err(mut message) = validate_json(&self.encode_body()) else { return Ok(self) };
        let mut errors = vec![self.locate_error(&message)];
        while is_variant_error(&message) && errors.len() < LISTED_ROWS_MAX {
            let row_number = errors[errors.len() - 1].row_number;
            self.variants.retain(|variant| variant.row_number != row_number);
            message = validate_json(&self.encode_body()).err().unwrap_or_default();
            if self.variants.is_empty() || !is_variant_error(&message) {
                break;
            }
            errors.push(self.locate_error(&message));
        }
        Err(errors)
    }

    /// Replaces the path in an API error, such as `variants[2].group: …`, by its row and column.
    pub fn locate_error(&self, message: &str) -> RowError {
        let Some((path, predicate)) =
            message.split_once(": ").filter(|(path, _)| !path.contains(' '))
        else {
            return RowError::for_row(self.sale.row_number, message);
        };
        let list_path = static_regex!(r"^(variants|groups)(?:\[([0-9]+)\]\.(.+))?$");
        // Lists from a JSON cell keep their path.
        let Some(captures) = list_path.captures(path).filter(|_| !self.variants.is_empty()) else {
            return self.sale.locate_error("", path, predicate);
        };
        let (list, column_prefix) =
            if &captures[1] == "groups" { (&self.groups, "group_") } else { (&self.variants, "") };
        match captures.get(2).and_then(|index| list.get(index.as_str().parse::<usize>().ok()?)) {
            Some(fields) => fields.locate_error(column_prefix, &captures[3], predicate),
            None => {
                let count = list.len();
                let message = format!("the sale {} has {count} {path}, which {predicate}", self.id);
                RowError::for_row(self.sale.row_number, message)
            }
        }
    }

    /// Whether the sale's default `limit_per_user` of 1 overrides what the file's other limits allow.
    pub fn has_hidden_buyer_limit(&self) -> bool {
        let mut parts = self.groups.iter().chain(&self.variants);
        let has_other_limit = self.sale.find_value("max_per_order").is_some()
            || parts.any(|part| part.cells.contains_key("limit_per_user"));
        has_other_limit && !self.sale.cells.contains_key("limit_per_user")
    }
}

fn is_variant_error(message: &str) -> bool {
    message.starts_with("variants[")
}

fn validate_json(body: &str) -> Result<(), String> {
    let request = wire::body::parse_body::<wire::sale::SaleRequest>(body.as_bytes());
    request.and_then(|sale| Ok(sale.into_new_sale()?)).map(drop).map_err(|error| error.to_string())
}
