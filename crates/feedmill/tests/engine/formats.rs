//! Writes a corpus in each format that `read` opens, with small blocks and some bad records.
//!
//! That these readers agree with each format's own library is tested in Python.

use std::fs;
use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use highway::{HighwayHash, HighwayHasher};
use serde_json::json;

/// Each is the files' extension, but for the folders.
pub const FORMATS: &[&str] = &[
    "jsonl",
    "jsonl",
    "jsonl.gz",
    "jsonl.zst",
    "csv",
    "tsv",
    "tfrecord",
    "tfrecord.gz",
    "array_record",
    "tar",
    "tar.gz",
    "parquet",
    "arrow",
    "images",
    "coco",
    "tfds tfrecord",
    "tfds array_record",
];

/// The records in a row group, a record batch or a chunk.
const BLOCK: usize = 7;

pub struct Document {
    pub id: i64,
    pub text: String,
    /// Whether it is to be damaged, where the format can show that of a record or its block.
    pub bad: bool,
}

/// Returns the steps that read the documents back, as `id` and `text`.
pub fn write(folder: &Path, format: &str, files: &[Vec<Document>]) -> String {
    fs::create_dir(folder).unwrap();
    let put = |name: String, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let documents = || files.iter().flatten();
    if matches!(format, "images" | "coco") {
        documents().filter(|d| !d.bad).for_each(|d| put(format!("{}.png", d.id), &[0; 60]));
    }
    if format == "coco" {
        let image = |d: &Document| json!({"id": d.id, "file_name": format!("{}.png", d.id)});
        let caption = |d: &Document| json!({"id": d.id, "image_id": d.id, "caption": d.text});
        let (images, captions): (Vec<_>, Vec<_>) =
            documents().map(|d| (image(d), caption(d))).unzip();
        let all = json!({"images": images, "annotations": captions});
        put("captions.json".into(), all.to_string().as_bytes());
        let file = folder.join("captions.json");
        let rename = "rename(id='image/id', text='captions/text')";
        return format!("read({file:?}, 'coco', images_path={folder:?}) | {rename}");
    } else if format == "images" {
        let line = |Document { id, text, .. }: &Document| {
            format!("{}\n", json!({"file_name": format!("{id}.png"), "id": id, "text": text}))
        };
        put("metadata.jsonl".into(), documents().map(line).collect::<String>().as_bytes());
    } else if let Some(format) = format.strip_prefix("tfds ") {
        for (at, file) in files.iter().enumerate() {
            put(format!("d-train.{format}-{at:05}-of-{:05}", files.len()), &encode(format, file));
        }
        let split =
            json!({"name": "train", "shardLengths": Vec::from_iter(files.iter().map(Vec::len))});
        let info = json!({"name": "d", "fileFormat": format, "splits": [split]});
        let fields = json!({"id": {"tensor": {"dtype": "int64"}}, "text": {"text": {}}});
        put("dataset_info.json".into(), info.to_string().as_bytes());
        put(
            "features.json".into(),
            json!({"featuresDict": {"features": fields}}).to_string().as_bytes(),
        );
    } else {
        for (at, file) in files.iter().enumerate() {
            put(format!("part-{at}.{format}"), &encode(format, file));
        }
    }
    format!("read({folder:?})")
}

fn encode(format: &str, documents: &[Document]) -> Vec<u8> {
    let each = |write: fn(&Document) -> Vec<u8>| documents.iter().flat_map(write).collect();
    match format.split_once('.').unwrap_or((format, "")) {
        (inner, "gz") => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&encode(inner, documents)).unwrap();
            encoder.finish().unwrap()
        }
        (inner, "zst") => zstd::encode_all(&encode(inner, documents)[..], 1).unwrap(),
        ("jsonl", _) => each(|Document { id, text, bad }| {
            format!("{{\"id\": {id}, \"text\": \"{text}\"{}\n", if *bad { "" } else { "}" }).into()
        }),
        ("csv", _) => {
            let rows = each(|Document { id, text, bad }| {
                format!("{id},\"{}\"{}\r\n", text.replace(". ", ".\n"), if *bad { "," } else { "" })
                    .into()
            });
            [b"id,text\r\n".to_vec(), rows].concat()
        }
        ("tsv", _) => {
            let tab = |byte| if byte == b',' { b'\t' } else { byte };
            encode("csv", documents).into_iter().map(tab).collect()
        }
        ("tfrecord", _) => each(tfrecord),
        ("array_record", _) => array_record(documents),
        ("tar", _) => webdataset(documents),
        ("parquet", _) => {
            let schema = table(&[]).schema();
            let mut writer =
                parquet::arrow::ArrowWriter::try_new(Vec::new(), schema, None).unwrap();
            for group in documents.chunks(BLOCK) {
                writer.write(&table(group)).and_then(|()| writer.flush()).unwrap();
            }
            writer.into_inner().unwrap()
        }
        _ => {
            let schema = table(&[]).schema();
            let mut writer = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &schema).unwrap();
            documents.chunks(BLOCK).for_each(|batch| writer.write(&table(batch)).unwrap());
            writer.into_inner().unwrap()
        }
    }
}

fn table(documents: &[Document]) -> RecordBatch {
    let ids = Int64Array::from_iter_values(documents.iter().map(|document| document.id));
    let texts = StringArray::from_iter_values(documents.iter().map(|document| &document.text));
    RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("text", Arc::new(texts))])
        .unwrap()
}

fn webdataset(documents: &[Document]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for Document { id, text, bad } in documents {
        // Some names are long enough to need a header of their own.
        let key = format!("{id:0width$}", width = if id % 3 == 0 { 120 } else { 4 });
        for (field, content) in [("id", &id.to_string()), ("text", text)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, format!("{key}.{field}"), content.as_bytes()).unwrap();
        }
        let bytes = archive.get_mut();
        let last_header = bytes.len() - 1024;
        bytes[last_header] ^= u8::from(*bad);
    }
    archive.into_inner().unwrap()
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn example(Document { id, text, .. }: &Document) -> Vec<u8> {
    let field = |number: u8, body: &[u8]| {
        [&[number << 3 | 2], &varint(body.len() as u64)[..], body].concat()
    };
    let feature = |name: &str, kind, item: &[u8]| {
        field(1, &[field(1, name.as_bytes()), field(2, &field(kind, &field(1, item)))].concat())
    };
    field(1, &[feature("id", 3, &varint(*id as u64)), feature("text", 1, text.as_bytes())].concat())
}

fn tfrecord(document: &Document) -> Vec<u8> {
    let with_sum = |bytes: &[u8]| {
        let sum = crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
        [bytes, &sum.to_le_bytes()].concat()
    };
    let content = example(document);
    let mut record = [with_sum(&(content.len() as u64).to_le_bytes()), with_sum(&content)].concat();
    // The damage is in the length or in the content.
    record[if document.id % 2 == 0 { 0 } else { 20 }] ^= u8::from(document.bad);
    record
}

/// A file whose records all lie in the first block, and so meet no block's header.
fn array_record(documents: &[Document]) -> Vec<u8> {
    let [a, b] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    let hash = |bytes: &[u8]| HighwayHasher::new(highway::Key([a, b, a, b])).hash64(bytes);
    let chunk = |records: &[Vec<u8>]| {
        let sizes: Vec<_> = records.iter().flat_map(|record| varint(record.len() as u64)).collect();
        let data = [vec![0], varint(sizes.len() as u64), sizes, records.concat()].concat();
        let kind = (records.len() as u64) << 8 | u64::from(b'r');
        let header = [data.len() as u64, hash(&data), kind, records.concat().len() as u64];
        let header = header.map(u64::to_le_bytes).concat();
        [hash(&header).to_le_bytes().to_vec(), header, data].concat()
    };
    let numbers = |numbers: &[u64]| -> Vec<u8> {
        (1..).zip(numbers).flat_map(|(n, &value)| [vec![n << 3], varint(value)].concat()).collect()
    };
    let (mut file, mut index) = (vec![0; 64], vec![Vec::new()]);
    for group in documents.chunks(BLOCK) {
        index.push(numbers(&[file.len() as u64, 0, group.len() as u64]));
        file.extend(chunk(&Vec::from_iter(group.iter().map(example))));
        *file.last_mut().unwrap() ^= u8::from(group[0].bad);
    }
    let postscript = chunk(&[numbers(&[file.len() as u64, 0x7193_0e70_4fda_e05e])]);
    file.extend(chunk(&index));
    file.resize((64 << 10) + 24, 0);
    file.extend(postscript);
    file.resize(128 << 10, 0);
    file
}
