//! The readers of record files. A file must give the same records wherever it is entered.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use feedmill_core::{Error, Fields, Limits, Result, Value};
use feedmill_formats::npy::NpyShard;
use feedmill_formats::tokens::{TokenBuffer, TokenFiles, TokenLine, TokenOptions, Wrapping};
use feedmill_formats::{ArrayRecord, BlockStream, Container, Stream, table_reader};
use feedmill_formats::{ColumnType, CsvOptions, Documents, Files, Format, Framing, Piece};
use feedmill_formats::{Reading, Separator, Survey};
use feedmill_storage::{self as storage, Object};
use tempfile::TempDir;

use crate::checksums;

/// A few bytes can stand for millions of records.
const MOST_RECORDS: u64 = 200;

/// Low enough for small inputs to pass them, and for what passes to be quick.
const LIMITS: Limits =
    Limits { record_bytes: 4096, decompressed_bytes: 1 << 20, ..Limits::DEFAULT };

fn reading() -> Reading {
    Reading { limits: LIMITS, ..Reading::default() }
}

/// Writes a file for a reader to open.
pub fn store(name: &str, content: &[u8]) -> Object {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    // Some file systems flush a file that is emptied and written again.
    _ = std::fs::remove_file(&path);
    std::fs::write(&path, content).unwrap();
    storage::find(&path).unwrap().unwrap()
}

/// Records, as text so that a NaN equals itself, and the errors in their places.
type Outcomes = Vec<Result<String, Error>>;

/// Up to three ranges that cover `length` units, cut where `choice` says. For 0 there is one.
fn thirds(length: u64, choice: u8) -> impl Iterator<Item = Range<u64>> {
    let first = length * u64::from(choice) / 256;
    let second = first + (length - first) * u64::from(choice % 3) / 3;
    [0..first, first..second, second..length].into_iter().filter(|range| !range.is_empty())
}

/// The same good records in both, and a fault in neither or in both.
fn assert_agree(whole: &Outcomes, parts: &Outcomes) {
    let good = |outcomes: &Outcomes| outcomes.iter().flatten().cloned().collect::<Vec<_>>();
    let sound = |outcomes: &Outcomes| outcomes.iter().all(Result::is_ok);
    assert_eq!(sound(whole), sound(parts), "{whole:?} {parts:?}");
    assert!(!sound(whole) || good(whole) == good(parts), "{whole:?} {parts:?}");
}

/// Reads a file as a stream, and in ranges if it has them.
fn scan(
    content: &[u8],
    format: Format,
    documents: Documents,
    csv: &CsvOptions,
    cut: u8,
) -> Result<()> {
    let survey = Survey::new(vec![store("scanned", content)], Some(format), &reading())?;
    let files = Files::new(survey, documents, csv)?;
    let decode = |piece: Piece| {
        let record = |entry| Ok(format!("{:?}", files.record(&piece, entry, &Fields::ALL)?.0));
        piece.entries.iter().map(record).chain(piece.broken.clone().map(Err)).collect::<Outcomes>()
    };
    let (mut stream, mut whole) = (files.stream(0, u64::MAX)?, Outcomes::new());
    while !stream.ended() && stream.offset() < 1 << 16 {
        whole.extend(decode(stream.read(1 << 10, u64::MAX, &|_, _| true)?));
    }
    if files.has_ranges() {
        let ranges: Vec<_> = thirds(files.files()[0].extent(), cut).collect();
        assert_agree(&whole, &files.read(&ranges)?.into_iter().flat_map(decode).collect());
    }
    Ok(())
}

fn scan_plainly(content: &[u8], format: Format, cut: u8) {
    _ = scan(content, format, Documents::Shown, &CsvOptions::default(), cut);
}

/// Whether we read a JSON value as `serde_json` does. Lists of numbers are only counted.
fn is_same(ours: &Value, theirs: &serde_json::Value) -> bool {
    use serde_json::Value as Json;
    match (ours, theirs) {
        (Value::Null, Json::Null) => true,
        (Value::Bool(ours), Json::Bool(theirs)) => ours == theirs,
        (Value::Text(ours), Json::String(theirs)) => ours == theirs,
        (Value::Int(ours), Json::Number(theirs)) => theirs.as_f64() == Some(*ours as f64),
        (Value::Float(ours), Json::Number(theirs)) => theirs.as_f64() == Some(*ours),
        // A whole number that does not fit keeps its digits.
        (Value::Text(ours), Json::Number(theirs)) => theirs.as_f64() == ours.parse().ok(),
        (Value::Array(ours), Json::Array(theirs)) => ours.shape()[0] == theirs.len(),
        (Value::List(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same(a, b))
        }
        (Value::Record(ours), Json::Object(theirs)) => {
            let is_ours = |(name, b): (&String, _)| ours.get(name).is_some_and(|a| is_same(a, b));
            ours.iter().len() == theirs.len() && theirs.iter().all(is_ours)
        }
        _ => false,
    }
}

pub fn jsonl(input: &[u8]) {
    let [cut, content @ ..] = input else { return };
    scan_plainly(content, Format::JsonLines, *cut);
    for line in content.split(|&byte| byte == b'\n') {
        let [ours, passed] =
            [Fields::ALL, Fields::NONE].map(|f| feedmill_formats::parse_line(line, &f, &LIMITS));
        assert!(ours.is_err() || passed.is_ok());
        match (ours, serde_json::from_slice::<serde_json::Value>(line)) {
            (Ok((ours, _)), Ok(theirs)) => assert!(is_same(&Value::Record(ours.into()), &theirs)),
            (Err(error), Ok(theirs)) if theirs.is_object() => {
                assert!(error.cause().contains("nest"), "{error}");
            }
            _ => {}
        }
    }
}

pub fn text(input: &[u8]) {
    let [cut, content @ ..] = input else { return };
    let documents = match cut % 5 {
        0 => Framing::Line.into(),
        1 => Framing::Block.into(),
        2 => Framing::File.into(),
        3 => Documents::Separated(Separator::new("</s>").unwrap()),
        _ => Documents::Shown,
    };
    _ = scan(content, Format::Text, documents, &CsvOptions::default(), *cut);
}

pub fn csv(input: &[u8]) {
    let [flags, content @ ..] = input else { return };
    let columns = (flags & 4 != 0).then(|| vec!["a".into(), "b".into()]);
    let types = Vec::from_iter((flags & 8 != 0).then(|| ("a".into(), ColumnType::Int)));
    let options = CsvOptions { quotes: flags & 2 == 0, columns, types, ..CsvOptions::default() };
    let format = if flags & 1 == 0 { Format::Csv } else { Format::Tsv };
    _ = scan(content, format, Documents::Shown, &options, 0);
}

pub fn tfrecord(input: &[u8]) {
    let [cut, content @ ..] = input else { return };
    let mut content = content.to_vec();
    let nests = checksums::tfrecord(&mut content);
    let only_record = content.get(12..content.len().max(4) - 4).unwrap_or_default();
    _ = feedmill_formats::parse_example(only_record);
    if let Some(byte) = content.get_mut(usize::from(cut / 2)).filter(|_| cut % 4 == 3) {
        *byte ^= 1;
    }
    // A range that starts inside a record which holds TFRecords of its own takes them for the file's.
    scan_plainly(&content, Format::TfRecord, if nests { 0 } else { *cut });
}

pub fn tar(input: &[u8]) {
    let [cut, content @ ..] = input else { return };
    let mut content = content.to_vec();
    if cut % 8 != 7 {
        checksums::tar(&mut content);
    }
    scan_plainly(&content, Format::WebDataset, *cut);
}

/// Reads a file of blocks from its start, and from the record `first`.
fn read_blocks(container: Arc<dyn Container>, object: &Object, first: u8) -> Result<()> {
    container.blocks(object)?;
    for first in [0, first % 16] {
        let mut stream = BlockStream::new(Arc::clone(&container), 0, object.clone(), Fields::ALL);
        stream.pass(first.into())?;
        while !stream.ended() && stream.records() < MOST_RECORDS {
            let Piece { rows, entries, .. } = stream.read(1 << 10, MOST_RECORDS, &|_, _| true)?;
            for entry in entries {
                _ = rows.as_ref().unwrap().decode(entry.offset, &Fields::ALL);
            }
        }
    }
    Ok(())
}

pub fn array_record(input: &[u8]) {
    let [first, chunks @ ..] = input else { return };
    let object = store("blocks", &checksums::array_record(chunks));
    let reader = ArrayRecord::new(std::slice::from_ref(&object), &reading()).unwrap();
    _ = read_blocks(Arc::new(reader), &object, *first);
}

pub fn table(format: Format, input: &[u8]) {
    let [first, content @ ..] = input else { return };
    _ = read_blocks(table_reader(format, LIMITS).unwrap(), &store("blocks", content), *first);
}

pub fn npy(input: &[u8]) {
    let [cut, content @ ..] = input else { return };
    let Ok(shard) = NpyShard::plain(&store("array", content)) else { return };
    let read = |range: Range<u64>| {
        let Piece { data, entries, .. } = shard.read(0, &range).unwrap();
        let decode = |bytes| Ok(format!("{:?}", shard.decode(&data[bytes], &Fields::ALL)));
        entries.into_iter().map(|entry| decode(entry.bytes)).collect::<Outcomes>()
    };
    assert_agree(&read(0..shard.extent()), &thirds(shard.extent(), *cut).flat_map(read).collect());
}

/// The input is an index, for 64 bytes of ids.
pub fn megatron(input: &[u8]) {
    let [cut, index @ ..] = input else { return };
    let objects = [store("ids.bin", &Vec::from_iter(0..64)), store("ids.idx", index)];
    let Ok(Some(files)) = TokenFiles::open(&objects, TokenOptions::default()) else { return };
    let read = |range: Range<u64>| match files.read_documents(0, &range, &LIMITS) {
        Ok(piece) => {
            let decode = |entry| files.decode(&piece, entry, &Fields::ALL, [false, true]);
            piece.entries.iter().map(|entry| Ok(format!("{:?}", decode(entry)?))).collect()
        }
        Err(error) => vec![Err(error)],
    };
    let extent = files.files[0].extent();
    let (whole, parts): (Outcomes, Outcomes) =
        (read(0..extent), thirds(extent, *cut).flat_map(read).collect());
    if whole.iter().all(Result::is_ok) {
        assert_agree(&whole, &parts);
    }
    let wrapping = Wrapping { start: vec![1], end: vec![2], if_missing: true };
    let Ok(Ok(line)) = TokenLine::new(&Arc::new(files), &wrapping) else { return };
    for range in thirds(line.tokens(), *cut) {
        let mut buffer = TokenBuffer::new(0, true);
        if line.read(range.clone(), &mut buffer).is_ok() {
            assert_eq!(buffer.ids.len() as u64, range.end - range.start);
        }
    }
}
