//! ArrayRecord: a Riegeli file of chunks, which ends with an index of them.
//!
//! A chunk's header and its data each have a hash, and both are checked. A header of 24 bytes
//! interrupts the chunks at every 64 KiB. The last 64 KiB say where the index starts.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Limits, Record, Result};
use feedmill_storage::{Object, RangeReader, is_fatal};
use highway::{HighwayHash, HighwayHasher};

use crate::container::{Block, BlockRead, BlockReads, Container, FileCache};
use crate::example::Payload;
use crate::example::wire::{WireValue, fields, varint};
use crate::format::{ARRAY_RECORD_SIGNATURE, not_of_format};
use crate::opening::Reading;
use crate::piece::RecordRun;

const BLOCK: u64 = 64 << 10;
const BLOCK_HEADER: u64 = 24;
const CHUNK_HEADER: usize = 40;
/// What marks the last chunk as ArrayRecord's.
const MAGIC: u64 = 0x7193_0e70_4fda_e05e;

/// The reader of ArrayRecord files.
pub struct ArrayRecord {
    payload: Arc<Payload>,
    limits: Limits,
    /// For each chunk, and for the end of the last, its offset and the records before it.
    indexes: FileCache<Vec<(u64, u64)>>,
}

/// A chunk's records.
struct RiegeliChunk {
    values: Bytes,
    /// Where each record starts, and where the last ends.
    bounds: Vec<usize>,
    hash: u64,
}

fn damaged(cause: &str) -> Error {
    Error::data(cause).hint("copy the file again")
}

fn malformed() -> Error {
    damaged("the chunk is malformed")
}

fn hash(bytes: &[u8]) -> u64 {
    let [a, b] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    HighwayHasher::new(highway::Key([a, b, a, b])).hash64(bytes)
}

/// Reads chunks, keeping the zstd decompressor between them.
struct ChunkDecoder {
    file: RangeReader,
    limits: Limits,
    zstd: zstd::bulk::Decompressor<'static>,
}

impl ChunkDecoder {
    fn new(object: &Object, end: u64, limits: Limits) -> ChunkDecoder {
        ChunkDecoder { file: RangeReader::dense(object, end), limits, zstd: Default::default() }
    }

    /// The chunk that starts `range`.
    fn read(&mut self, range: Range<u64>) -> Result<RiegeliChunk> {
        let bytes = without_block_headers(self.file.get(range.clone())?, range.start);
        let header = bytes.get(..CHUNK_HEADER).ok_or_else(malformed)?;
        let word = |at: usize| u64::from_le_bytes(header.as_chunks().0[at]);
        if word(0) != hash(&header[8..]) {
            return Err(damaged("the checksum of the chunk's header is wrong"));
        }
        let data = bytes[CHUNK_HEADER..].get(..word(1) as usize).ok_or_else(malformed)?;
        if word(2) != hash(data) {
            return Err(damaged("the chunk's checksum is wrong"));
        }
        let (&method, mut rest) = match word(3) as u8 {
            b'r' => data.split_first().ok_or_else(malformed)?,
            b't' => {
                let error = Error::data("there is no reader for transposed chunks");
                return Err(error.hint("write the file with `transpose:false`, the default"));
            }
            _ => return Err(malformed()),
        };
        let length = varint(&mut rest).map_err(|_| malformed())?;
        let (sizes, values) = rest.split_at_checked(length as usize).ok_or_else(malformed)?;
        let records = word(3) >> 8;
        // A record that takes no bytes here still takes a place in `bounds`.
        if records > self.limits.decompressed_bytes / size_of::<usize>() as u64 {
            return Err(self.limits.large_content("the chunk"));
        }
        let sizes = self.expand(method, bytes.slice_ref(sizes), 10 * records)?;
        let values = self.expand(method, bytes.slice_ref(values), word(4))?;
        let (mut sizes, mut bounds) = (&sizes[..], vec![0usize]);
        while !sizes.is_empty() && bounds.len() as u64 <= records + 1 {
            let size = varint(&mut sizes).map_err(|_| malformed())?;
            bounds.push(bounds[bounds.len() - 1].saturating_add(size as usize));
        }
        let sound = bounds.len() as u64 == records + 1 && bounds.last() == Some(&values.len());
        sound.then_some(RiegeliChunk { values, bounds, hash: word(2) }).ok_or_else(malformed)
    }

    /// Decompresses a buffer of at most `most` bytes.
    fn expand(&mut self, method: u8, stored: Bytes, most: u64) -> Result<Bytes> {
        if method == 0 {
            return Ok(stored);
        }
        let (mut stored, mut bytes) = (&stored[..], Vec::new());
        let size = varint(&mut stored).ok().filter(|&size| size <= most).ok_or_else(malformed)?;
        if size > self.limits.decompressed_bytes {
            return Err(self.limits.large_content("the chunk"));
        }
        bytes.try_reserve_exact(size as usize).map_err(|_| malformed())?;
        let sound = match method {
            b'z' => self.zstd.decompress_to_buffer(stored, &mut bytes).is_ok(),
            b'b' => {
                let decoder = brotli_decompressor::Decompressor::new(stored, 4096);
                decoder.take(size + 1).read_to_end(&mut bytes).is_ok()
            }
            b's' if snap::raw::decompress_len(stored) == Ok(size as usize) => {
                bytes.resize(size as usize, 0);
                snap::raw::Decoder::new().decompress(stored, &mut bytes).is_ok()
            }
            _ => false,
        };
        (sound && bytes.len() as u64 == size).then(|| bytes.into()).ok_or_else(malformed)
    }
}

/// The chunks' own bytes in `stored`, which starts at `offset` of the file.
fn without_block_headers(stored: Bytes, offset: u64) -> Bytes {
    let first = (offset.next_multiple_of(BLOCK) - offset) as usize;
    if first >= stored.len() {
        return stored;
    }
    let mut bytes = Vec::with_capacity(stored.len());
    bytes.extend_from_slice(&stored[..first]);
    for block in stored[first..].chunks(BLOCK as usize) {
        bytes.extend_from_slice(block.get(BLOCK_HEADER as usize..).unwrap_or_default());
    }
    bytes.into()
}

impl RiegeliChunk {
    fn records(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.bounds.len() - 1).map(|at| self.record(at))
    }

    fn record(&self, at: usize) -> &[u8] {
        &self.values[self.bounds[at]..self.bounds[at + 1]]
    }
}

/// The first three fields of a message, as numbers.
fn numbers(message: &[u8]) -> Result<[u64; 3]> {
    let mut numbers = [0; 3];
    for field in fields(message) {
        if let (number @ 1..=3, WireValue::Varint(value)) = field.map_err(|_| malformed())? {
            numbers[number as usize - 1] = value;
        }
    }
    Ok(numbers)
}

fn read_index(object: &Object) -> Result<Vec<(u64, u64)>> {
    let foreign = || not_of_format(object, ARRAY_RECORD_SIGNATURE, "ArrayRecord");
    let last = object.size.checked_sub(BLOCK).ok_or_else(foreign)?;
    let mut chunks = ChunkDecoder::new(object, 0, Limits::DEFAULT);
    let postscript =
        chunks.read(last..object.size).map_err(|e| if is_fatal(&e) { e } else { foreign() })?;
    let Ok([end, MAGIC, _]) = numbers(postscript.records().next().unwrap_or_default()) else {
        return Err(foreign());
    };
    let footer = chunks.read(end..last).map_err(|error| error.within("the file's index"))?;
    let (mut index, mut records) = (Vec::with_capacity(footer.bounds.len()), 0u64);
    for entry in footer.records().skip(1) {
        let [offset, _, count] = numbers(entry)?;
        index.push((offset, records));
        records = records.saturating_add(count);
    }
    index.push((end, records));
    // A chunk takes at least a byte for each of its records.
    let sound = index.is_sorted() && records <= object.size;
    sound.then_some(index).ok_or_else(|| damaged("the file's index is malformed"))
}

impl ArrayRecord {
    /// A reader for `objects`, whose first records show what they hold.
    ///
    /// # Errors
    /// The storage fails.
    pub fn new(objects: &[Object], reading: &Reading) -> Result<ArrayRecord> {
        let mut reader = ArrayRecord::of(Payload::Raw { text: false }, reading.limits);
        let (mut sample, mut bytes) = (Vec::new(), 0);
        // Damage is left for the run to report.
        let passes = |error: Error| if is_fatal(&error) { Err(error) } else { Ok(()) };
        for object in objects.iter().take(4) {
            let index = reader.index(object).or_else(|e| passes(e).map(|()| Arc::default()))?;
            let mut chunks = ChunkDecoder::new(object, object.size, reading.limits);
            for pair in index.windows(2).take(1024) {
                if bytes >= Payload::SAMPLE_BYTES {
                    break;
                }
                match chunks.read(pair[0].0..pair[1].0) {
                    Ok(chunk) => sample.push(chunk),
                    Err(error) => passes(error)?,
                }
                bytes += (pair[1].0 - pair[0].0) as usize;
            }
            if !sample.is_empty() {
                break;
            }
        }
        reader.payload =
            Payload::learn(sample.iter().flat_map(RiegeliChunk::records), reading).into();
        Ok(reader)
    }

    pub(crate) fn of(payload: Payload, limits: Limits) -> ArrayRecord {
        ArrayRecord { payload: payload.into(), limits, indexes: FileCache::default() }
    }

    fn index(&self, object: &Object) -> Result<Arc<Vec<(u64, u64)>>> {
        self.indexes.get_or(object, || read_index(object))
    }
}

impl Container for ArrayRecord {
    fn describe(&self) -> String {
        "ArrayRecord".into()
    }

    /// A file may have a chunk for each record, so neighbours are given as one block.
    fn blocks(&self, object: &Object) -> Result<Vec<Block>> {
        let index = self.index(object)?;
        let (last, step) = (index.len() - 1, index.len().div_ceil(4096));
        let block = |at: usize| {
            let (from, to) = (index[at], index[last.min(at + step)]);
            Block { records: to.1 - from.1, bytes: to.0 - from.0, content: to.0 - from.0 }
        };
        Ok((0..last).step_by(step).map(block).collect())
    }

    fn most_indexed(&self) -> usize {
        64
    }

    fn open(&self, object: &Object, records: Range<u64>, _: &Fields) -> Result<BlockReads> {
        let (index, payload) = (self.index(object)?, Arc::clone(&self.payload));
        if records.end != u64::MAX && records.end > index[index.len() - 1].1 {
            return Err(Error::data("the file holds fewer records than its data set says"));
        }
        let first = index.partition_point(|chunk| chunk.1 <= records.start) - 1;
        let last = index.partition_point(|chunk| chunk.1 < records.end).min(index.len() - 1);
        let limits = self.limits;
        let mut chunks = ChunkDecoder::new(object, index[last].0, limits);
        Ok(Box::new((first..last).map(move |at| {
            let ((start, first), (end, after)) = (index[at], index[at + 1]);
            let chunk = match chunks.read(start..end) {
                Ok(chunk) if chunk.bounds.len() as u64 == after - first + 1 => chunk,
                Ok(_) => return Ok(BlockRead::Lost(after, malformed())),
                Err(error) if is_fatal(&error) => return Err(error),
                Err(error) => return Ok(BlockRead::Lost(after, error)),
            };
            let run = NumberedChunk { chunk, first, payload: Arc::clone(&payload), limits };
            Ok(BlockRead::Records(Arc::new(run)))
        })))
    }
}

/// A chunk, and the index of its first record.
struct NumberedChunk {
    chunk: RiegeliChunk,
    first: u64,
    payload: Arc<Payload>,
    limits: Limits,
}

impl RecordRun for NumberedChunk {
    fn records(&self) -> Range<u64> {
        self.first..self.first + self.chunk.bounds.len() as u64 - 1
    }

    fn weight(&self, record: u64) -> usize {
        self.chunk.record((record - self.first) as usize).len()
    }

    fn digest(&self, record: u64) -> u64 {
        Key(self.chunk.hash).with(record).0
    }

    fn decode(&self, record: u64, wanted: &Fields) -> Result<Record> {
        self.payload.decode(self.chunk.record((record - self.first) as usize), wanted, &self.limits)
    }
}
