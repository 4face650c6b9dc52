//! Lists of offsets, kept as ranges.

use std::ops::Range;

/// Adds `offset` to the last of `ranges` if it follows that directly, and otherwise as a range of its own.
pub fn push_offset(ranges: &mut Vec<Range<i64>>, offset: i64) {
    match ranges.last_mut() {
        Some(last) if last.end == offset => last.end += 1,
        _ => ranges.push(offset..offset + 1),
    }
}
