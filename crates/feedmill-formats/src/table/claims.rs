//! Checks the sizes that a Parquet file states, before the Parquet crate believes them.
//!
//! The crate makes room for whatever a page claims, and goes down a schema by recursion.
//! Running out of memory or stack is an abort, which no guard can catch.

use std::io::{self, Read};
use std::ops::Range;

use feedmill_core::Limits;
use feedmill_core::wording::thousands;
use parquet::basic::{Compression, Type};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::delta::claimed_lengths;
use super::thrift::{LIST, STRUCT, Thrift};

/// How many groups may hold a column. A list or a map takes two.
const DEEPEST: usize = 128;

/// A page of up to this many bytes is not held to the footer's total, which some writers miscount.
const SMALL_PAGE: u64 = 16 << 20;

/// The most bytes that values of a fixed width may take in one batch, nulls included.
const WIDEST_BATCH: u64 = 1 << 30;

fn refuse<T>(cause: String) -> io::Result<T> {
    Err(io::Error::other(cause))
}

fn has_room(bytes: u64) -> bool {
    bytes <= SMALL_PAGE || Vec::<u8>::new().try_reserve(bytes as usize).is_ok()
}

/// Refuses a footer whose schema is too deep.
pub(super) fn check_nesting(footer: &[u8]) -> io::Result<()> {
    let (mut thrift, mut id) = (Thrift(footer), 0);
    while let Some(kind) = thrift.field(&mut id)? {
        if (id, kind) != (2, LIST) {
            thrift.pass(kind)?;
            continue;
        }
        // The schema is a tree in prefix order. These are the children still due at each level.
        let mut due: Vec<u64> = Vec::new();
        for _ in 0..thrift.list()?.0 {
            while due.pop_if(|children| *children == 0).is_some() {}
            if due.len() > DEEPEST {
                return refuse(format!("its columns nest over {DEEPEST} deep"));
            }
            if let Some(children) = due.last_mut() {
                *children -= 1;
            }
            due.push(thrift.count_in_struct(5)?);
        }
        break;
    }
    Ok(())
}

/// Refuses a decompressed page that claims too many delta-encoded strings. A few bytes can stand
/// for any number of them, and the crate unpacks all their lengths at once.
pub(super) fn check_strings(
    page: &Page,
    column: &ColumnDescriptor,
    limits: Limits,
) -> io::Result<()> {
    let Some(count) = claimed_lengths(page, column) else { return Ok(()) };
    // A string has up to two lengths of four bytes.
    let bytes = count.saturating_mul(8);
    if count > page.num_values().into() {
        refuse(format!("a page claims {} strings, which it cannot hold", thousands(count)))
    } else if bytes > limits.decompressed_bytes.max(SMALL_PAGE) {
        Err(io::Error::other(limits.large_content("a page")))
    } else if !has_room(bytes) {
        refuse(format!("a page claims {} strings, for which there is no memory", thousands(count)))
    } else {
        Ok(())
    }
}

/// One column of one row group.
pub(super) struct ColumnChunk {
    /// Where the chunk lies in the file.
    pub bytes: Range<u64>,
    method: Compression,
    /// What the footer says that the chunk's pages hold in all.
    content: u64,
    limits: Limits,
}

impl ColumnChunk {
    /// The chunk that `column` describes, which is to be read so many `rows` at a time.
    pub fn new(column: &ColumnChunkMetaData, rows: u64, limits: Limits) -> io::Result<ColumnChunk> {
        let width = column.column_descr().type_length().max(0) as u64;
        if column.column_type() == Type::FIXED_LEN_BYTE_ARRAY && width * rows > WIDEST_BATCH {
            return refuse(format!("a column claims {} bytes for each value", thousands(width)));
        }
        let ((start, length), method) = (column.byte_range(), column.compression());
        let content = column.uncompressed_size().max(0) as u64;
        Ok(ColumnChunk { bytes: start..start + length, method, content, limits })
    }

    /// Refuses a page whose `header` claims more than the page can hold.
    pub fn check_page(&self, header: impl Read) -> io::Result<()> {
        let (mut thrift, mut id) = (Thrift(header), 0);
        let (mut content, mut stored, mut entries) = (0, 0, 0);
        while let Some(kind) = thrift.field(&mut id)? {
            match (id, kind) {
                (2, _) => content = thrift.count(kind)?,
                (3, _) => stored = thrift.count(kind)?,
                (7, STRUCT) => entries = thrift.count_in_struct(1)?,
                _ => thrift.pass(kind)?,
            }
        }
        // The most that a stored byte can stand for.
        let ratio = match self.method {
            Compression::UNCOMPRESSED => {
                content = stored;
                1
            }
            Compression::SNAPPY => 22,
            Compression::LZ4 | Compression::LZ4_RAW => 256,
            Compression::GZIP(_) => 1032,
            Compression::ZSTD(_) => 1 << 15,
            _ => 1 << 24,
        };
        let size = || thousands(content);
        if content > (stored * ratio).min(self.content.max(SMALL_PAGE)) {
            refuse(format!("a page claims {} bytes, which it cannot hold", size()))
        } else if entries > content.max(1) {
            refuse(format!("a page claims {} values in {} bytes", thousands(entries), size()))
        } else if content > stored.max(self.limits.decompressed_bytes) {
            Err(io::Error::other(self.limits.large_content("a page")))
        } else if !has_room(content) {
            refuse(format!("a page claims {} bytes, for which there is no memory", size()))
        } else {
            Ok(())
        }
    }
}
