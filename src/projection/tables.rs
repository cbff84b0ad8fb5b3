//! The tables' columns.

use super::settings::{SettingColumns, VARIANT_LISTING_COLUMNS};
use crate::domain::{DrawSettings, ItemKind, Listing, SaleSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    Sales,
    SaleRevisions,
    Stock,
    Orders,
    Payments,
    StockLedger,
    Variants,
    Entries,
    Raffles,
    Draws,
    DrawSlots,
    DrawStock,
    DrawResults,
    VariantGroups,
    VariantStock,
    VariantRevisions,
    CartLines,
    EntryCartLines,
    Refunds,
    RefundLines,
    DeadLetters,
}

/// A row's values are ordered `key`, `immutable`, the setting columns, `mutable`.
struct Columns {
    key: &'static [&'static str],
    immutable: &'static [&'static str],
    /// Empty, or ending with `version`.
    mutable: &'static [&'static str],
}

impl Table {
    /// The tables whose content depends only on the log.
    pub const PROJECTED: [Self; 20] = [
        Self::Sales,
        Self::SaleRevisions,
        Self::Stock,
        Self::Orders,
        Self::Payments,
        Self::StockLedger,
        Self::Variants,
        Self::Entries,
        Self::Raffles,
        Self::Draws,
        Self::DrawSlots,
        Self::DrawStock,
        Self::DrawResults,
        Self::VariantGroups,
        Self::VariantStock,
        Self::VariantRevisions,
        Self::CartLines,
        Self::EntryCartLines,
        Self::Refunds,
        Self::RefundLines,
    ];

    /// The tables in which an item that can be deleted has rows, since it has no orders, entries
    /// or results. The key of each begins with the item's tenant and id. Its own table is last,
    /// because a user's foreign key may refer to it.
    pub const fn list_item_tables(kind: ItemKind) -> &'static [Self] {
        match kind {
            ItemKind::Sale => &[
                Self::StockLedger,
                Self::Raffles,
                Self::VariantRevisions,
                Self::Variants,
                Self::VariantGroups,
                Self::Stock,
                Self::SaleRevisions,
                Self::Sales,
            ],
            ItemKind::Draw => &[Self::DrawStock, Self::DrawSlots, Self::Draws],
        }
    }

    #[rustfmt::skip]
    const fn get_layout(self) -> Columns {
        match self {
            Self::Sales => Columns {
                key: &["tenant", "sale_id"],
                immutable: &["currency", "created_at"],
                mutable: &["revision", "updated_at", "version"],
            },
            Self::SaleRevisions => Columns {
                key: &["tenant", "sale_id", "revision"],
                immutable: &["name", "price", "currency", "product", "created_at"],
                mutable: &[],
            },
            Self::Stock => Columns {
                key: &["tenant", "sale_id", "counter"],
                immutable: &[],
                mutable: &["total", "available", "reserved", "sold", "version"],
            },
            Self::Orders => Columns {
                key: &["order_no"],
                immutable: &[
                    "tenant", "sale_id", "variant", "user_id", "quantity", "unit_price", "amount",
                    "currency", "revision", "created_at", "metadata",
                ],
                mutable: &[
                    "status", "expires_at", "paid_at", "refunded_at", "refunded_quantity",
                    "refunded_amount", "version",
                ],
            },
            Self::Payments => Columns {
                key: &["order_no", "payment_id"],
                immutable: &["tenant", "sale_id"],
                mutable: &[
                    "currency", "amount", "extra_amount", "split", "outcome", "reason",
                    "received_at", "settled_at", "version",
                ],
            },
            Self::StockLedger => Columns {
                key: &["tenant", "sale_id", "created_at", "sequence", "counter"],
                immutable: &[
                    "cause", "order_no", "reason", "quantity", "delta", "total", "available",
                    "reserved", "sold",
                ],
                mutable: &[],
            },
            Self::Variants => Columns {
                key: &["tenant", "sale_id", "variant"],
                immutable: &["variant_no", "counter"],
                mutable: &["price", "group_id", "max_units", "version"],
            },
            Self::Entries => Columns {
                key: &["tenant", "sale_id", "created_at", "entry_no"],
                immutable: &["user_id", "variant", "quantity", "metadata"],
                mutable: &["status", "order_no", "updated_at", "version"],
            },
            Self::Raffles => Columns {
                key: &["tenant", "sale_id"],
                immutable: &["seed", "drawn_at"],
                mutable: &[],
            },
            Self::Draws => Columns {
                key: &["tenant", "draw_id"],
                immutable: &["created_at"],
                mutable: &["updated_at", "version"],
            },
            Self::DrawSlots => Columns {
                key: &["tenant", "draw_id", "counter"],
                immutable: &["machine", "slot"],
                mutable: &["prize", "weight", "version"],
            },
            Self::DrawStock => Columns { key: &["tenant", "draw_id", "counter"], ..Self::Stock.get_layout() },
            Self::DrawResults => Columns {
                key: &["result_no"],
                immutable: &["tenant", "draw_id", "user_id", "machine", "slot", "prize", "created_at"],
                mutable: &["status", "updated_at", "version"],
            },
            Self::VariantGroups => Columns {
                key: &["tenant", "sale_id", "group_id"],
                immutable: &["group_no", "counter"],
                mutable: &["version"],
            },
            Self::VariantStock => Columns {
                key: &["tenant", "sale_id", "variant"],
                immutable: &[],
                mutable: &["reserved", "sold", "version"],
            },
            Self::VariantRevisions => Columns {
                key: &["tenant", "sale_id", "revision", "variant"],
                immutable: &["price", "name", "product", "group_id"],
                mutable: &[],
            },
            Self::CartLines => Columns {
                key: &["order_no", "line_no"],
                immutable: &["tenant", "sale_id", "variant", "quantity", "unit_price", "amount"],
                mutable: &["refunded_quantity", "version"],
            },
            Self::EntryCartLines => Columns {
                key: &["tenant", "sale_id", "entry_no", "line_no"],
                immutable: &["variant", "quantity"],
                mutable: &[],
            },
            Self::Refunds => Columns {
                key: &["order_no", "refund_no"],
                immutable: &[
                    "tenant", "sale_id", "user_id", "refund_id", "quantity", "amount", "currency",
                    "restock", "created_at",
                ],
                mutable: &[],
            },
            Self::RefundLines => Columns {
                key: &["order_no", "refund_no", "line_no"],
                immutable: &["tenant", "sale_id", "variant", "quantity"],
                mutable: &[],
            },
            Self::DeadLetters => Columns {
                key: &["id"],
                immutable: &[
                    "tenant", "table_name", "content", "error", "log_partition", "log_offset",
                    "created_at",
                ],
                mutable: &[],
            },
        }
    }

    const fn get_setting_columns(self) -> &'static [&'static str] {
        if matches!(self, Self::Sales) {
            SaleSettings::COLUMN_NAMES
        } else if matches!(self, Self::Draws) {
            DrawSettings::COLUMN_NAMES
        } else if matches!(self, Self::Variants) {
            &VARIANT_LISTING_COLUMNS
        } else if matches!(self, Self::VariantGroups) {
            Listing::COLUMN_NAMES
        } else {
            &[]
        }
    }

    pub fn list_columns(self) -> impl Iterator<Item = &'static str> {
        let Columns { key, immutable, .. } = self.get_layout();
        key.iter().chain(immutable).copied().chain(self.list_mutable_columns())
    }

    pub(super) fn list_mutable_columns(self) -> impl Iterator<Item = &'static str> {
        self.get_setting_columns().iter().chain(self.get_layout().mutable).copied()
    }

    /// The first columns, which are the primary key.
    pub const fn get_key_columns(self) -> &'static [&'static str] {
        self.get_layout().key
    }

    pub const fn get_column_count(self) -> usize {
        let Columns { key, immutable, mutable } = self.get_layout();
        key.len() + immutable.len() + self.get_setting_columns().len() + mutable.len()
    }
}
