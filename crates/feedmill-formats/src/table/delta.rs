//! Finds how many strings a delta-encoded Parquet page claims, which only its content says.

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::thrift::Thrift;

/// The most lengths that a list in `page` claims. `None` if it has no such list, or is cut short
/// before the claim, which the Parquet crate reports.
pub(super) fn claimed_lengths(page: &Page, column: &ColumnDescriptor) -> Option<u64> {
    let has_prefixes = match page.encoding() {
        Encoding::DELTA_BYTE_ARRAY => true,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => false,
        _ => return None,
    };
    let first = DeltaList::read(values(page, column)?)?;
    let second = has_prefixes.then(|| DeltaList::read(first.after()?)).flatten();
    Some(second.map_or(first.count, |second| second.count.max(first.count)))
}

/// What follows the page's repetition and definition levels.
fn values<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    match page {
        Page::DataPage { buf, num_values, rep_level_encoding, def_level_encoding, .. } => {
            let levels = [
                (column.max_rep_level(), *rep_level_encoding),
                (column.max_def_level(), *def_level_encoding),
            ];
            let mut stored = levels.into_iter().filter(|(deepest, _)| *deepest > 0);
            stored.try_fold(&buf[..], |rest, (deepest, encoding)| {
                if encoding == Encoding::RLE {
                    let (length, rest) = rest.split_first_chunk()?;
                    return rest.get(u32::from_le_bytes(*length) as usize..);
                }
                let bits = *num_values as usize * (deepest.ilog2() as usize + 1);
                rest.get(bits.div_ceil(8)..)
            })
        }
        Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
            buf.get(*rep_levels_byte_len as usize + *def_levels_byte_len as usize..)
        }
        Page::DictionaryPage { .. } => None,
    }
}

/// A list of numbers in the encoding `DELTA_BINARY_PACKED`.
struct DeltaList<'a> {
    count: u64,
    /// A block is so many runs, each of `run` numbers with a width of its own.
    runs: usize,
    run: u64,
    /// All that follows the header, which holds the first number.
    blocks: &'a [u8],
}

impl<'a> DeltaList<'a> {
    fn read(bytes: &'a [u8]) -> Option<DeltaList<'a>> {
        let mut header = Thrift(bytes);
        let mut number = || header.varint().ok();
        let (block, runs, count, _first) = (number()?, number()?, number()?, number()?);
        let run = block.checked_div(runs)?;
        Some(DeltaList { count, runs: runs as usize, run, blocks: header.0 })
    }

    /// The bytes after the list.
    fn after(&self) -> Option<&'a [u8]> {
        let (mut rest, mut left) = (Thrift(self.blocks), self.count.saturating_sub(1));
        while left > 0 {
            let _least_step = rest.varint().ok()?;
            let (widths, mut packed) = rest.0.split_at_checked(self.runs)?;
            // The runs that the last block does not need have a width, but no bytes.
            for &width in widths.iter().take(left.div_ceil(self.run.max(1)) as usize) {
                packed = packed.get((self.run.checked_mul(width.into())? / 8) as usize..)?;
                left = left.saturating_sub(self.run);
            }
            rest.0 = packed;
        }
        Some(rest.0)
    }
}
