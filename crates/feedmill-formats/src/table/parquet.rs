//! Parquet: row groups, of which only the wanted columns are read, a few pages at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Schema};
use feedmill_core::random::hash;
use feedmill_core::{Error, Fields, Limits, Result};
use feedmill_storage::{Object, fatal, is_fatal};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, RowSelector,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::claims::{ColumnChunk, check_nesting};
use super::group::CheckedRowGroup;
use super::old_writers::{mended_group, without_page_lists};
use super::pages::PageBytes;
use super::{TableRun, guard};
use crate::container::{Block, BlockRead, BlockReads, Container, FileCache};
use crate::format::not_of_format;

/// The end of a file that is read first, in the hope that the whole footer is in it.
const TAIL_BYTES: u64 = 64 << 10;

/// About how many bytes are decoded at a time.
const BATCH_BYTES: u64 = 512 << 10;

/// The reader of Parquet files.
pub(super) struct Parquet {
    /// What each page is held to.
    pub limits: Limits,
    pub footers: FileCache<Footer>,
}

pub(super) struct Footer {
    metadata: ArrowReaderMetadata,
    /// The first row of each group, and the number of rows in all.
    starts: Vec<u64>,
    digest: u64,
    /// The bytes from its start to the end of the file.
    length: u64,
}

impl Parquet {
    fn footer(&self, object: &Object) -> Result<Arc<Footer>> {
        self.footers.get_or(object, || Footer::parse(&footer_bytes(object)?))
    }
}

fn footer_bytes(object: &Object) -> Result<Vec<u8>> {
    let read = |from| object.read(from..object.size).map_err(fatal);
    let mut tail = read(object.size.saturating_sub(TAIL_BYTES))?;
    let length = match tail[..] {
        [.., a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]) as usize + 8,
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::data("the Parquet file is encrypted")),
        _ => return Err(not_of_format(object, b"PAR1", "Parquet")),
    };
    if length as u64 > object.size {
        return Err(Error::data("the footer is damaged: it is longer than the file"));
    } else if length > tail.len() {
        tail = read(object.size - length as u64)?;
    }
    Ok(tail[tail.len() - length..tail.len() - 8].to_vec())
}

impl Footer {
    fn parse(bytes: &[u8]) -> Result<Footer> {
        guard("the footer", || check_nesting(bytes))?;
        guard("the footer", || {
            let decode = ParquetMetaDataReader::decode_metadata;
            let mended = || decode(&without_page_lists(bytes).ok()?).ok();
            let parsed = Arc::new(decode(bytes).or_else(|error| mended().ok_or(error))?);
            let mut starts = vec![0];
            for group in parsed.row_groups() {
                let rows = u32::try_from(group.num_rows())?;
                starts.push(starts[starts.len() - 1] + u64::from(rows));
            }
            // Some writers leave the total at 0.
            if ![0, starts[starts.len() - 1] as i64].contains(&parsed.file_metadata().num_rows()) {
                return Err(ParquetError::General("its counts of rows do not add up".into()));
            }
            let load = |options| ArrowReaderMetadata::try_new(Arc::clone(&parsed), options);
            let plain = load(ArrowReaderOptions::new())?;
            let fields: Vec<_> = plain.schema().fields().iter().map(with_views).collect();
            let views = load(ArrowReaderOptions::new().with_schema(Schema::new(fields).into()));
            Ok(Footer {
                metadata: views.unwrap_or(plain),
                starts,
                digest: hash(bytes),
                length: bytes.len() as u64 + 8,
            })
        })
    }

    fn group(&self, index: usize) -> &RowGroupMetaData {
        self.metadata.metadata().row_group(index)
    }
}

/// The field with its strings as views, which point into their page and so spare a copy.
fn with_views(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        DataType::List(item) => DataType::List(with_views(item)),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

/// The mean bytes of a row once it is decoded. A dictionary can make its stored form far smaller.
fn row_weight(group: &RowGroupMetaData) -> u64 {
    let decoded = |column: &ColumnChunkMetaData| {
        let width = if column.column_type() == Type::INT32 { 4 } else { 8 };
        let strings = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        column.uncompressed_size().max(column.num_values().saturating_mul(width)).max(strings)
    };
    let bytes = group.columns().iter().map(decoded).fold(0, i64::saturating_add);
    (bytes / group.num_rows().max(1)).max(1) as u64
}

impl Container for Parquet {
    fn describe(&self) -> String {
        "Parquet".into()
    }

    fn blocks(&self, object: &Object) -> Result<Vec<Block>> {
        let block = |group: &RowGroupMetaData| {
            let sizes = group.columns().iter().map(ColumnChunkMetaData::compressed_size);
            let bytes = sizes.fold(0, i64::saturating_add).clamp(0, object.size as i64) as u64;
            let records = group.num_rows() as u64;
            Block { records, bytes, content: records.saturating_mul(row_weight(group)) }
        };
        Ok(self.footer(object)?.metadata.metadata().row_groups().iter().map(block).collect())
    }

    fn open(&self, object: &Object, records: Range<u64>, wanted: &Fields) -> Result<BlockReads> {
        let footer = self.footer(object)?;
        let names = footer.metadata.schema().fields().iter().map(|field| field.name());
        let roots = (0..).zip(names).filter(|(_, name)| wanted.contains(name)).map(|root| root.0);
        let columns = ProjectionMask::roots(footer.metadata.parquet_schema(), roots);
        let (object, limits, at) = (object.clone(), self.limits, records.start);
        Ok(Box::new(RowGroupReader { object, limits, footer, columns, at, open: None }))
    }
}

/// Goes through a file's row groups.
struct RowGroupReader {
    object: Object,
    limits: Limits,
    footer: Arc<Footer>,
    columns: ProjectionMask,
    /// The next row.
    at: u64,
    /// The reader of that row's group, once the group is open.
    open: Option<(ParquetRecordBatchReader, PageBytes)>,
}

impl RowGroupReader {
    /// A reader of a group from the next row on, which gives `size` rows at a time.
    fn reader(
        &self,
        index: usize,
        group: &RowGroupMetaData,
        pages: &PageBytes,
        size: u64,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let Footer { metadata, starts, .. } = &*self.footer;
        let (columns, kinds) = (self.columns.clone(), metadata.schema().fields());
        let levels =
            parquet_to_arrow_field_levels(metadata.parquet_schema(), columns, Some(kinds))?;
        let (file, limits) = (metadata.metadata(), self.limits);
        let group = CheckedRowGroup { file, group, pages, limits };
        let before = (self.at - starts[index]) as usize;
        let rest = (starts[index + 1] - self.at) as usize;
        let rows =
            (before > 0).then(|| vec![RowSelector::skip(before), RowSelector::select(rest)].into());
        let size = rest.min(size as usize);
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, size, rows)
    }

    /// The next `rows` of a group, which is read `size` at a time; `None` if no column is wanted.
    fn batch(&mut self, group: usize, size: u64, rows: u64) -> Result<Option<RecordBatch>> {
        let what = format!("row group {}", group + 1);
        if self.open.is_none() {
            let (file, end) =
                (self.footer.metadata.metadata(), self.object.size - self.footer.length);
            let mended = guard(&what, || mended_group(file, group, end))?;
            let all = mended.columns().iter().enumerate();
            let wanted = all.filter(|(leaf, _)| self.columns.leaf_included(*leaf));
            let chunks = wanted.map(|(_, column)| ColumnChunk::new(column, size, self.limits));
            let chunks = guard(&what, || chunks.collect::<std::io::Result<Vec<_>>>())?;
            if chunks.is_empty() {
                return Ok(None);
            }
            let pages = PageBytes::new(&self.object, chunks)?;
            self.open = Some((guard(&what, || self.reader(group, &mended, &pages, size))?, pages));
        }
        let Some((reader, pages)) = &mut self.open else { return Ok(None) };
        let batch = guard(&what, || reader.next().transpose());
        match pages.failure().map_or(batch, Err)? {
            Some(batch) if batch.num_rows() as u64 == rows => Ok(Some(batch)),
            _ => Err(Error::data(format!("{what} is damaged: its count of rows is wrong"))),
        }
    }
}

impl Iterator for RowGroupReader {
    type Item = Result<BlockRead>;

    fn next(&mut self) -> Option<Result<BlockRead>> {
        let group = self.footer.starts.partition_point(|&start| start <= self.at) - 1;
        let (first, end) = (self.footer.starts[group], *self.footer.starts.get(group + 1)?);
        let weight = row_weight(self.footer.group(group));
        let size = (BATCH_BYTES / weight).clamp(1, 4096);
        self.at -= (self.at - first) % size;
        let rows = self.at..end.min(self.at + size);
        let (digest, next) = (self.footer.digest, rows.end);
        let (found, next) = match self.batch(group, size, rows.end - rows.start) {
            Ok(batch) => (TableRun::found(batch, rows, weight, digest, self.limits), next),
            Err(error) if is_fatal(&error) => return Some(Err(error)),
            Err(error) => (BlockRead::Lost(end, error), end),
        };
        self.at = next;
        if next == end {
            self.open = None;
        }
        Some(Ok(found))
    }
}
