//! Corrects what old versions of parquet-mr state wrongly in a footer, which pyarrow forgives.

use std::io;

use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::thrift::{LIST, STRUCT, Thrift};

/// The fields that lead from a footer to a column's `bloom_filter_length`.
const BLOOM_FILTER_LENGTH: [i64; 4] = [4, 1, 3, 15];

/// The most bytes that the header of a dictionary's page takes.
const DICTIONARY_HEADER_BYTES: i64 = 100;

/// The row group `index` of a `file` whose footer starts at the byte `end`.
pub(super) fn mended_group(
    file: &ParquetMetaData,
    index: usize,
    end: u64,
) -> Result<RowGroupMetaData> {
    // An offset of 0 stands for no dictionary.
    let dictionary =
        |column: &ColumnChunkMetaData| column.dictionary_page_offset().filter(|&at| at > 0);
    let start =
        |column: &ColumnChunkMetaData| dictionary(column).unwrap_or(column.data_page_offset());
    let mut starts = Vec::new();
    if omits_dictionary_headers(file.file_metadata().created_by().unwrap_or_default()) {
        let near = file.row_groups()[index..].iter().take(2).flat_map(RowGroupMetaData::columns);
        starts.extend(near.map(start).chain([end as i64]));
        starts.sort_unstable();
    }
    let mut group = file.row_group(index).clone();
    for column in group.columns_mut() {
        let (start, stated) = (start(column), column.compressed_size());
        // Those versions leave nothing between columns.
        let next = starts.get(starts.partition_point(|&other| other <= start));
        let is_near =
            |size: &i64| (0..=DICTIONARY_HEADER_BYTES).contains(&size.saturating_sub(stated));
        let size = next.map(|next| next.saturating_sub(start)).filter(is_near).unwrap_or(stated);
        if size != stated || dictionary(column) != column.dictionary_page_offset() {
            let mended = column.clone().into_builder().set_total_compressed_size(size);
            *column = mended.set_dictionary_page_offset(dictionary(column)).build()?;
        }
    }
    Ok(group)
}

/// Whether the `writer` leaves the header of a dictionary's page out of its column's size.
fn omits_dictionary_headers(writer: &str) -> bool {
    let Some(version) = writer.strip_prefix("parquet-mr") else { return false };
    let numbers = version.trim_start_matches(" version ").split(['.', ' ', '-']);
    numbers.map_while(|number| number.parse::<u32>().ok()).lt([1, 2, 9])
}

/// The footer without the list of pages that Dremio's version ends each column with. The format has
/// since given that field's number to another, and the crate does not look at a field's type.
pub(super) fn without_page_lists(footer: &[u8]) -> io::Result<Vec<u8>> {
    let (mut lists, mut kept, mut from) = (Vec::new(), Vec::new(), 0);
    find_lists(&mut Thrift(footer), &BLOOM_FILTER_LENGTH, &mut lists)?;
    for (left_before, left_after) in lists {
        kept.extend(&footer[from..footer.len() - left_before]);
        from = footer.len() - left_after;
    }
    kept.extend(&footer[from..]);
    Ok(kept)
}

/// Reads a struct. For each last field at `path` that is a list, notes the bytes left around it.
fn find_lists(
    thrift: &mut Thrift<&[u8]>,
    path: &[i64],
    lists: &mut Vec<(usize, usize)>,
) -> io::Result<()> {
    let (mut id, mut left) = (0, thrift.0.len());
    while let Some(kind) = thrift.field(&mut id)? {
        match (path.strip_prefix(&[id]), kind) {
            (Some([]), LIST) => {
                thrift.pass(kind)?;
                lists.extend(thrift.0.starts_with(&[0]).then_some((left, thrift.0.len())));
            }
            (Some(rest), LIST) => {
                (0..thrift.list()?.0).try_for_each(|_| find_lists(thrift, rest, lists))?;
            }
            (Some(rest), STRUCT) => find_lists(thrift, rest, lists)?,
            _ => thrift.pass(kind)?,
        }
        left = thrift.0.len();
    }
    Ok(())
}
