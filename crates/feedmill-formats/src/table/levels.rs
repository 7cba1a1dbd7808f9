//! Measures the rows of a Parquet column of lists, from its repetition levels.
//!
//! A few bytes can stand for billions of items in one row, which the Parquet crate unpacks whole.

use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::thrift::Thrift;

/// The number of items in the longest row that `page` touches. `open` counts the items of the row
/// that is still open, before the page and after it. `deepest` is the highest level.
pub(super) fn longest_row(page: &Page, deepest: i16, open: &mut u64) -> u64 {
    let width = deepest.max(1).ilog2() as usize + 1;
    let mut runs = Thrift(levels(page).unwrap_or_default());
    let (mut left, mut longest) = (u64::from(page.num_values()), *open);
    // Level 0 starts a row, and any other goes on with it.
    let mut add = |is_start: bool, count: u64| {
        *open = if is_start && count > 0 { 1 } else { *open + count };
        longest = longest.max(*open);
    };
    while left > 0
        && let Ok(header) = runs.varint()
    {
        let is_packed = header & 1 == 1;
        let count = (header >> 1).saturating_mul(if is_packed { 8 } else { 1 }).min(left);
        let length = (width * if is_packed { count as usize } else { 1 }).div_ceil(8);
        let Some((bytes, rest)) = runs.0.split_at_checked(length) else { break };
        if is_packed {
            let is_set = |bit: usize| (bytes[bit / 8] >> (bit % 8)) & 1 == 1;
            for at in 0..count as usize {
                add(!(at * width..(at + 1) * width).any(is_set), 1);
            }
        } else {
            add(bytes.iter().all(|&byte| byte == 0), count);
        }
        (runs.0, left) = (rest, left - count);
    }
    longest
}

/// A page's repetition levels, if they are in runs. The older packing takes a bit for each item.
fn levels(page: &Page) -> Option<&[u8]> {
    match page {
        Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => {
            let (length, rest) = buf.split_first_chunk()?;
            rest.get(..u32::from_le_bytes(*length) as usize)
        }
        Page::DataPageV2 { buf, rep_levels_byte_len, .. } => {
            buf.get(..*rep_levels_byte_len as usize)
        }
        _ => None,
    }
}
