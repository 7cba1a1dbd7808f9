//! Arrow IPC, as a stream (what Hugging Face `datasets` writes) or as a file (Feather 2).
//!
//! Both are a row of messages, each with its length. Neither lists how many rows its batches hold,
//! so a file is indexed by hopping from one header to the next.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{MessageHeader, root_as_message};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use feedmill_core::random::{Key, hash};
use feedmill_core::{Error, Fields, Limits, Result};
use feedmill_storage::{Object, RangeReader};

use super::{TableRun, guard};
use crate::container::{Block, BlockRead, BlockReads, Container, FileCache};
use crate::format::not_of_format;

/// What each message starts with.
const MARKER: [u8; 4] = [0xff; 4];

/// How much of a batch's body goes into its digest.
const DIGESTED: u64 = 4096;

/// The most columns that the Arrow crate is asked to pick, which takes it quadratic time. With
/// more, all are decoded and the wanted ones are picked afterwards.
const MOST_PROJECTED: usize = 1024;

/// The reader of Arrow files.
pub(super) struct Arrow {
    pub limits: Limits,
    pub indexes: FileCache<Vec<IndexEntry>>,
}

/// Where a message after the schema lies, and its rows unless it is a dictionary.
pub(super) struct IndexEntry {
    bytes: Range<u64>,
    rows: Option<u64>,
}

struct IpcMessage {
    header: Bytes,
    body: Range<u64>,
    /// For a record batch, its rows and about how many bytes they take when decoded.
    batch: Option<(u64, u64)>,
}

fn damaged(cause: &str) -> Error {
    Error::data(format!("the Arrow file is damaged: {cause}"))
}

/// The message at `at`, or `None` at the mark that ends them.
fn message(file: &mut RangeReader, at: u64) -> Result<Option<IpcMessage>> {
    let prefix = file.get(at..at + 8)?;
    if prefix[..4] != MARKER {
        return Err(damaged(&format!("no message starts at byte {}", at + 1)));
    }
    let end = at + 8 + u64::from(u32::from_le_bytes([prefix[4], prefix[5], prefix[6], prefix[7]]));
    if end == at + 8 {
        return Ok(None);
    }
    let header = file.get(at + 8..end)?;
    let parsed = root_as_message(&header).map_err(|_| damaged("a header is malformed"))?;
    let length = u64::try_from(parsed.bodyLength()).map_err(|_| damaged("a length is negative"))?;
    let batch = match parsed.header_as_record_batch() {
        Some(batch) => {
            let lengths = || batch.nodes().into_iter().flatten().map(|node| node.length());
            let rows = lengths().next().unwrap_or(0);
            if rows != batch.length() || rows < 0 {
                return Err(damaged("a batch's counts of rows differ"));
            }
            let stored = length.saturating_mul(if batch.compression().is_some() { 4 } else { 1 });
            Some((rows as u64, stored.max(lengths().fold(0, i64::saturating_add).max(0) as u64)))
        }
        None => None,
    };
    Ok(Some(IpcMessage { header, body: end..end + length, batch }))
}

/// The schema, and where the message after it starts.
fn schema(object: &Object, file: &mut RangeReader) -> Result<(SchemaRef, u64)> {
    let head = file.get(0..object.size.min(72))?;
    // A file's signature is padded to its alignment.
    let start = match head.starts_with(b"ARROW1") {
        true => head.chunks(8).position(|word| word.starts_with(&MARKER)),
        false => head.starts_with(&MARKER).then_some(0),
    };
    let start = start.ok_or_else(|| not_of_format(object, b"ARROW1", "Arrow"))?;
    let first = message(file, 8 * start as u64)?.ok_or_else(|| damaged("it has no schema"))?;
    let schema = guard("the schema", || {
        let found = root_as_message(&first.header).ok().and_then(|m| m.header_as_schema());
        let found = found.filter(|schema| schema.endianness().equals_to_target_endianness());
        let found = found.ok_or("it is missing, or for another byte order")?;
        arrow_ipc::convert::try_fb_to_schema(found).map_err(|error| error.to_string())
    })?;
    Ok((Arc::new(schema), first.body.end))
}

/// Refuses a compressed batch whose buffers, each of which starts with its size, hold too much.
fn check_size(batch: Option<arrow_ipc::RecordBatch>, body: &[u8], limits: &Limits) -> Result<()> {
    let size = |buffer: &arrow_ipc::Buffer| {
        let stored =
            body.get(usize::try_from(buffer.offset()).ok()?..).filter(|_| buffer.length() > 0)?;
        u64::try_from(i64::from_le_bytes(*stored.first_chunk()?)).ok()
    };
    let buffers =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    match buffers.into_iter().flatten().filter_map(size).fold(0, u64::saturating_add) {
        bytes if bytes > limits.decompressed_bytes => Err(limits.large_content("a record batch")),
        _ => Ok(()),
    }
}

impl Container for Arrow {
    fn describe(&self) -> String {
        "Arrow".into()
    }

    fn blocks(&self, object: &Object) -> Result<Vec<Block>> {
        let index = self.indexes.get_or(object, || {
            let (mut file, mut index) = (RangeReader::sparse(object), Vec::new());
            let mut at = schema(object, &mut file)?.1;
            while let Some(IpcMessage { body, batch, .. }) = message(&mut file, at)? {
                index.push(IndexEntry { bytes: at..body.end, rows: batch.map(|(rows, _)| rows) });
                at = body.end;
            }
            Ok(index)
        })?;
        let block = |entry: &IndexEntry| {
            let bytes = entry.bytes.end - entry.bytes.start;
            Some(Block { records: entry.rows?, bytes, content: bytes })
        };
        Ok(index.iter().filter_map(block).collect())
    }

    fn most_indexed(&self) -> usize {
        16
    }

    fn open(&self, object: &Object, records: Range<u64>, wanted: &Fields) -> Result<BlockReads> {
        let mut file = RangeReader::sparse(object);
        let (schema, at) = schema(object, &mut file)?;
        let names = schema.fields().iter().map(|field| field.name()).enumerate();
        let columns = names.filter(|(_, name)| wanted.contains(name)).map(|(at, _)| at).collect();
        let (dictionaries, limits) = (HashMap::new(), self.limits);
        let mut batches = MessageReader { file, at, row: 0, schema, columns, dictionaries, limits };
        // With an index, only the dictionaries on the way are read.
        let index = self.indexes.get(object).unwrap_or_default();
        for IndexEntry { bytes, rows } in index.iter() {
            match rows {
                Some(rows) if batches.row + rows > records.start => break,
                Some(rows) => (batches.at, batches.row) = (bytes.end, batches.row + rows),
                None => _ = batches.step(0).transpose()?,
            }
        }
        let steps = std::iter::from_fn(move || batches.step(records.start));
        Ok(Box::new(steps.fuse().filter_map(Result::transpose)))
    }
}

/// Goes through a file's messages.
struct MessageReader {
    file: RangeReader,
    at: u64,
    row: u64,
    schema: SchemaRef,
    columns: Vec<usize>,
    dictionaries: HashMap<i64, ArrayRef>,
    limits: Limits,
}

impl MessageReader {
    /// Takes the next message, unless the messages have ended.
    fn step(&mut self, first: u64) -> Option<Result<Option<BlockRead>>> {
        let next = message(&mut self.file, self.at).transpose()?;
        Some(next.and_then(|message| self.read(message, first)))
    }

    /// The rows of a message. A dictionary has none, and a batch that ends before the row `first`
    /// is not read.
    fn read(&mut self, message: IpcMessage, first: u64) -> Result<Option<BlockRead>> {
        let IpcMessage { header, body, batch } = message;
        let parsed = root_as_message(&header).map_err(|_| damaged("a header is malformed"))?;
        self.at = body.end;
        let Some((rows, bytes)) = batch else {
            let Some(dictionary) = parsed.header_as_dictionary_batch() else {
                return Err(damaged(match parsed.header_type() {
                    MessageHeader::Schema => "it has a second schema",
                    _ => "a message is of no known kind",
                }));
            };
            let body = Buffer::from(self.file.get(body)?);
            check_size(dictionary.data(), &body, &self.limits)?;
            let (schema, known) = (&self.schema, &mut self.dictionaries);
            let read = || read_dictionary(&body, dictionary, schema, known, &parsed.version());
            return guard("a dictionary", read).map(|()| None);
        };
        let records = self.row..self.row.saturating_add(rows);
        self.row = records.end;
        if records.end <= first || records.is_empty() {
            return Ok(None);
        }
        let wanted =
            if self.columns.is_empty() { body.end.min(body.start + DIGESTED) } else { body.end };
        let body = self.file.get(body.start..wanted)?;
        let digest = Key(hash(&header)).with(hash(&body[..body.len().min(DIGESTED as usize)])).0;
        let read = |batch| {
            check_size(Some(batch), &body, &self.limits)?;
            let (body, schema) = (Buffer::from(body), Arc::clone(&self.schema));
            let (known, version) = (&self.dictionaries, parsed.version());
            let decode =
                |columns| read_record_batch(&body, batch, schema, known, columns, &version);
            guard("a record batch", || match self.columns.len() {
                ..=MOST_PROJECTED => decode(Some(&self.columns)),
                _ => decode(None)?.project(&self.columns),
            })
        };
        let batch = parsed.header_as_record_batch().filter(|_| !self.columns.is_empty());
        Ok(Some(match batch.map(read).transpose() {
            Ok(batch) => TableRun::found(batch, records, bytes / rows, digest, self.limits),
            Err(error) => BlockRead::Lost(records.end, error),
        }))
    }
}
