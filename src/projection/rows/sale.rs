//! The rows of a sale's settings, entries and raffle.

use super::batch::{EventRows, row};
use crate::{
    domain::{Entry, Event, SaleSettings, Seed, Timestamp},
    projection::{Table, Value, settings::SettingColumns},
};

impl EventRows<'_> {
    #[rustfmt::skip]
    pub(super) fn add_sale(&mut self, created_at: Timestamp, revision: u32, settings: &SaleSettings) {
        let (tenant, sale) = self.get_item_key();
        let &Event { timestamp, sequence, .. } = self.event;
        let currency = settings.price.currency.get_code();
        let values = row![tenant, sale, currency, created_at].into_iter()
            .chain(settings.write_values())
            .chain(row![revision, timestamp, sequence]);
        self.push_row(Table::Sales, values);
        self.push_row(Table::SaleRevisions, row![
            tenant, sale, revision, &*settings.name, settings.price, currency,
            settings.product.as_ref(), timestamp,
        ]);
        for (index, group) in (0..).zip(&settings.groups) {
            let values = row![tenant, sale, &group.id, index, group.counter].into_iter()
                .chain(group.listing.write_values())
                .chain(row![sequence]);
            self.set_row(Table::VariantGroups, index, values);
        }
        self.add_variants(revision, settings);
        self.add_initial_stock(settings.list_counters().count());
    }

    #[rustfmt::skip]
    fn add_variants(&mut self, revision: u32, settings: &SaleSettings) {
        let (tenant, sale) = self.get_item_key();
        for (index, variant) in (0..).zip(&settings.variants) {
            let group_id = settings.get_group(variant).map(|group| &group.id);
            let values = row![tenant, sale, &variant.id, index, variant.counter].into_iter()
                .chain(variant.listing.write_values())
                .chain(row![variant.price, group_id, variant.max_units, self.event.sequence]);
            self.set_row(Table::Variants, index, values);
            self.push_row(Table::VariantRevisions, row![
                tenant, sale, revision, &variant.id, settings.get_price(index),
                variant.listing.name.as_deref(), variant.listing.product.as_ref(), group_id,
            ]);
        }
    }

    #[rustfmt::skip]
    pub(super) fn add_entry(&mut self, entry: &Entry) {
        let (tenant, sale) = self.get_item_key();
        let only_line = entry.get_only_line();
        self.push_row(Table::Entries, row![
            tenant, sale, entry.created_at, entry.index, entry.buyer.as_str(),
            only_line.and_then(|line| line.variant.as_ref()), entry.get_quantity(),
            entry.metadata.as_ref(), <&str>::from(entry.status), entry.order_no,
            self.event.timestamp, self.event.sequence,
        ]);
        if only_line.is_none() {
            for (line_no, line) in (0_u32..).zip(&entry.lines) {
                self.push_row(Table::EntryCartLines, row![
                    tenant, sale, entry.index, line_no, line.variant.as_ref(), line.quantity,
                ]);
            }
        }
    }

    pub(super) fn add_raffle(&mut self, seed: Seed) {
        let (tenant, sale) = self.get_item_key();
        self.push_row(
            Table::Raffles,
            row![tenant, sale, seed.to_string().as_str(), self.event.timestamp],
        );
    }
}
