//! A record's row id (the `address` column): its partition number above its offset.

use std::ops::Range;

use crate::event_log::{Offset, Partition};

const OFFSET_BITS: u32 = 48;

/// The row ids of a partition's records from `offset` on.
pub(super) fn get_row_id_range(partition: Partition, offset: Offset) -> Range<i64> {
    let base = i64::from(partition.get_number()) << OFFSET_BITS;
    base + offset.cast_signed()..base + (1 << OFFSET_BITS)
}

pub(super) fn get_offset(row_id: i64) -> Offset {
    row_id.cast_unsigned() & ((1 << OFFSET_BITS) - 1)
}
