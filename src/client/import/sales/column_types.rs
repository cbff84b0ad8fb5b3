//! The setting that each column of a file of sales holds. Settings come from the JSON Schema of
//! [`SaleRequest`], so a field that is added there can be imported without a change here.

use std::sync::LazyLock;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

use crate::{
    domain::Currency,
    wire::{Text, sale::SaleRequest},
};

const ANNOTATION_COLUMNS: [&str; 9] =
    ["note", "notes", "comment", "comments", "remark", "remarks", "memo", "备注", "備註"];

static SALE_SCHEMA: LazyLock<Value> = LazyLock::new(generate_schema::<SaleRequest>);
static CURRENCY_SCHEMA: LazyLock<Value> = LazyLock::new(generate_schema::<Text<Currency>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ColumnType {
    Id,
    Text,
    Currency,
    Price,
    Count,
    Boolean,
    Time,
    Json,
}

/// The object that a column's values belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    Sale,
    Variant,
    Group,
    /// A header without a prefix, for a setting that both have.
    SaleOrVariant,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setting {
    pub scope: Scope,
    /// A field of the API, or `parent.key`.
    pub path: String,
    pub column_type: ColumnType,
}

/// `name` must be normalized.
pub(super) fn is_annotation(name: &str) -> bool {
    name.starts_with('#') || ANNOTATION_COLUMNS.contains(&name)
}

/// `name` must be normalized.
pub(super) fn find_setting(name: &str) -> Option<Setting> {
    let (prefix, path) = name.split_once(['_', '.']).unwrap_or((name, "id"));
    match (prefix, path) {
        ("id", _) if name == "id" => find_scoped_setting(Scope::Sale, "id"),
        // In retail this is a discounted price, which must not become the variants' default.
        ("sale" | "campaign", "price") => None,
        ("sale" | "campaign", _) => find_scoped_setting(Scope::Sale, path),
        ("variant", _) => find_scoped_setting(Scope::Variant, path),
        ("group", _) => find_scoped_setting(Scope::Group, path),
        _ => match [Scope::Sale, Scope::Variant].map(|scope| find_scoped_setting(scope, name)) {
            [Some(setting), Some(_)] => Some(Setting { scope: Scope::SaleOrVariant, ..setting }),
            [sale_setting, variant_setting] => sale_setting.or(variant_setting),
        },
    }
}

fn find_scoped_setting(scope: Scope, path: &str) -> Option<Setting> {
    let schema = match scope {
        Scope::Sale | Scope::SaleOrVariant => &*SALE_SCHEMA,
        Scope::Variant => &SALE_SCHEMA["properties"]["variants"]["items"],
        Scope::Group => &SALE_SCHEMA["properties"]["groups"]["items"],
    };
    let column_type = match path {
        "id" => ColumnType::Id,
        "sku" => return find_scoped_setting(scope, "product.sku"),
        "group" if scope == Scope::Variant => return find_scoped_setting(Scope::Group, "id"),
        _ => find_setting_type(schema, path)?,
    };
    Some(Setting { scope, path: path.into(), column_type })
}

/// Subschemas are inlined, so the result has no `$ref`.
fn generate_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// `name` is a property of `schema`, or `parent.key` for a property of a nested object.
fn find_setting_type(schema: &Value, name: &str) -> Option<ColumnType> {
    let Some((parent, key)) = name.split_once('.') else {
        return schema["properties"].get(name).map(classify_schema);
    };
    let parent_schema = &schema["properties"][parent];
    match parent_schema.get("properties") {
        Some(properties) => properties.get(key).map(classify_schema),
        // A free-form object, such as `product`, accepts any key.
        None => has_type(parent_schema, "object").then_some(ColumnType::Text),
    }
}

fn classify_schema(schema: &Value) -> ColumnType {
    let is_string = has_type(schema, "string");
    if schema["format"] == "date-time" {
        ColumnType::Time
    } else if is_string && schema["pattern"] == CURRENCY_SCHEMA["pattern"] {
        ColumnType::Currency
    } else if is_string && has_type(schema, "number") {
        ColumnType::Price
    } else if is_string {
        ColumnType::Text
    } else if has_type(schema, "integer") {
        ColumnType::Count
    } else if has_type(schema, "boolean") {
        ColumnType::Boolean
    } else {
        ColumnType::Json
    }
}

/// The `type` keyword is one name, or a list such as `["integer", "null"]`.
fn has_type(schema: &Value, type_name: &str) -> bool {
    let types = &schema["type"];
    types == type_name
        || types.as_array().is_some_and(|names| names.iter().any(|name| name == type_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documented_columns_keep_their_types() {
        for (expected, names) in [
            (ColumnType::Id, "id sale sale_id variant variant_id group group_id variant_group"),
            (ColumnType::Text, "name product.sku product.size.eu sku variant_name group_name"),
            (ColumnType::Currency, "currency"),
            (ColumnType::Price, "price variant_price"),
            (ColumnType::Count, "stock limit_per_user hold_seconds max_abandoned offer_seconds"),
            (ColumnType::Count, "rate_limit.requests rate_limit.per_seconds max_per_order"),
            (ColumnType::Count, "max_units group_stock variant_limit_per_user variant.stock"),
            (ColumnType::Boolean, "paused public gated waitlist variant_paused group_paused"),
            (ColumnType::Time, "starts_at ends_at raffle.draws_at group_starts_at sale_ends_at"),
            (ColumnType::Json, "product variants groups rate_limit raffle variant_product"),
        ] {
            for name in names.split(' ') {
                let column_type = find_setting(name).map(|setting| setting.column_type);
                assert_eq!(column_type, Some(expected), "{name}");
            }
        }
    }

    #[test]
    fn annotation_is_not_a_setting() {
        for name in ANNOTATION_COLUMNS.into_iter().chain(["#stock", "#product.sku"]) {
            assert!(is_annotation(name) && find_setting(name).is_none(), "{name}");
        }
    }

    #[test]
    fn name_outside_the_schema_has_no_setting() {
        let names = " . draws_at name.en note.x raffle.seed variants.id rate_limit. id_x variant_ \
                     group_price variant_currency sale_max_units sale_price";
        for name in names.split(' ') {
            assert_eq!(find_setting(name), None, "{name}");
        }
    }
}
