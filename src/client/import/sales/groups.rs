//! Collects a sale's groups from the rows of their variants.

use indexmap::IndexMap;

use super::{
    column_types::Scope,
    request::Fields,
    rows::{Cell, ParsedRow},
};
use crate::client::import::errors::RowError;

struct Group<'a> {
    id: Cell<'a>,
    fields: Fields<'a>,
    /// The index of its first variant.
    first_index: usize,
    variant_count: usize,
}

/// Also sets the `group` of each of `variants`, which has an element for each of `rows`.
pub(super) fn collect_groups<'a>(
    rows: &[ParsedRow<'a>],
    variants: &mut [Fields<'a>],
    errors: &mut Vec<RowError>,
) -> Vec<Fields<'a>> {
    // Ids that differ only in case share a key, so that they are reported as a conflict.
    let mut groups = IndexMap::<String, Group>::new();
    for (index, (row, variant)) in rows.iter().zip(&mut *variants).enumerate() {
        let mut cells = row.cells.iter().filter(|cell| cell.column.setting.scope == Scope::Group);
        let Some(id) = row.find_id(Scope::Group).filter(|id| !id.is_null()) else {
            if let Some(cell) = cells.find(|cell| !cell.is_null()) {
                let predicate = format!("is empty, but the row has a {}", cell.column.name);
                errors.push(RowError::for_cell(row.number, "group", predicate));
            }
            continue;
        };
        variant.cells.insert("group", id.clone());
        let group = groups.entry(id.json.get().to_ascii_lowercase()).or_insert_with(|| Group {
            id: id.clone(),
            fields: Fields::new(row.number),
            first_index: index,
            variant_count: 0,
        });
        group.variant_count += 1;
        let advice = format!("the rows of the group {} must agree", group.id.text);
        errors.extend(cells.filter_map(|cell| group.fields.merge_cell(cell, &advice).err()));
    }
    let has_repeated_ids = groups.values().any(|group| group.variant_count > 1);
    let has_settings = groups.values().any(Group::has_settings);
    for group in groups.values().filter(|group| group.variant_count == 1) {
        if has_settings && !group.has_settings() {
            errors.push(group.id.make_error(format!(
                "{} is an unknown group, with no other row and no setting; correct it, or give it a group_name",
                group.id.text
            )));
        }
        errors.extend(group.find_merged_cell_error(rows, variants, has_repeated_ids));
    }
    groups.into_values().map(|group| group.fields).collect()
}

impl Group<'_> {
    fn has_settings(&self) -> bool {
        self.fields.cells.keys().any(|&path| path != "id")
    }

    /// An empty `group` below a group's only row is either a merged cell or no group.
    fn find_merged_cell_error(
        &self,
        rows: &[ParsedRow],
        variants: &[Fields],
        has_repeated_ids: bool,
    ) -> Option<RowError> {
        let next_index = self.first_index + 1;
        let next_row = rows.get(next_index).filter(|row| row.find_id(Scope::Group).is_none())?;
        let has_own_stock = variants[next_index].find_value("stock").is_some();
        let could_be_member = match self.fields.find_value("stock") {
            Some(_) => !has_own_stock,
            None => !has_repeated_ids,
        };
        could_be_member.then(|| {
            let predicate = format!(
                "is empty below the only row of the group {}; repeat the group's id on each of its rows, or write null for no group",
                self.id.text
            );
            RowError::for_cell(next_row.number, &self.id.column.name, predicate)
        })
    }
}
