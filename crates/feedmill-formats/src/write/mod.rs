//! The files of a written data set: shards in one of a few formats, and their manifest.
//!
//! A shard's bytes depend on its records alone, so one that is written again is the same.

pub mod json;
mod kind;
mod manifest;
mod megatron;
pub(crate) mod npy;
#[cfg(feature = "tables")]
mod parquet;

use std::io::Write;

use feedmill_core::{Error, Record, Result, Value};
use serde::{Deserialize, Serialize};

pub use self::kind::{FieldType, ShardField};
pub use self::manifest::{MANIFEST, Manifest, OWN_FILES, Shard, ShardFile, Tokens, Written};

/// The format of the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShardFormat {
    /// Any values, in columns.
    Parquet,
    /// A JSON object a line.
    #[serde(rename = "jsonl")]
    JsonLines,
    /// JSON lines in gzip.
    #[serde(rename = "jsonl.gz")]
    GzipJsonLines,
    /// JSON lines in zstd.
    #[serde(rename = "jsonl.zst")]
    ZstdJsonLines,
    /// Numbers only, in an array for each field.
    Npy,
    /// Documents' ids only, in a `.bin` and an `.idx` that Megatron reads.
    Megatron,
}

const FORMATS: [(ShardFormat, &str); 6] = [
    (ShardFormat::Parquet, "parquet"),
    (ShardFormat::JsonLines, "jsonl"),
    (ShardFormat::GzipJsonLines, "jsonl.gz"),
    (ShardFormat::ZstdJsonLines, "jsonl.zst"),
    (ShardFormat::Npy, "npy"),
    (ShardFormat::Megatron, "megatron"),
];

impl std::str::FromStr for ShardFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<ShardFormat> {
        let found = FORMATS.iter().find(|(_, other)| *other == name);
        found.map(|(format, _)| *format).ok_or_else(|| {
            let names = feedmill_core::wording::list(ShardFormat::names(), "or");
            Error::recipe(format!("the format to write is {names}, not {name:?}"))
        })
    }
}

impl ShardFormat {
    /// The names that `format=` takes.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().map(|(_, name)| *name)
    }

    /// The name that `format=` takes, which is also the extension of a shard that is one file.
    pub fn name(self) -> &'static str {
        FORMATS[self as usize].1
    }

    /// The columns that all shards get, judged by a `sample` of the records. JSON has none.
    /// `vocabulary` is the size of the one that their ids are from, if that is known.
    pub fn fields(self, sample: &[Record], vocabulary: Option<usize>) -> Result<Vec<ShardField>> {
        match self {
            #[cfg(feature = "tables")]
            ShardFormat::Parquet => kind::fields_of(sample).and_then(parquet::check),
            #[cfg(not(feature = "tables"))]
            ShardFormat::Parquet => Err(crate::table::not_built()),
            ShardFormat::Npy => kind::fields_of(sample).and_then(npy::as_arrays),
            ShardFormat::Megatron => megatron::fields(sample, vocabulary),
            _ => sample.iter().try_for_each(refuse_bytes).map(|()| Vec::new()),
        }
    }
}

/// A shard that is being filled, in memory.
pub struct ShardEncoder<'a> {
    format: ShardFormat,
    fields: &'a [ShardField],
    content: ShardContent<'a>,
    records: u64,
    weight: u64,
}

enum ShardContent<'a> {
    #[cfg(feature = "tables")]
    Parquet(Box<parquet::ParquetWriter<'a>>),
    Lines(Vec<u8>),
    Npy(npy::NpyWriter<'a>),
    Megatron(megatron::MegatronWriter),
}

impl<'a> ShardEncoder<'a> {
    /// An empty shard, with the `fields` that [`ShardFormat::fields`] gave.
    pub fn new(format: ShardFormat, fields: &'a [ShardField]) -> ShardEncoder<'a> {
        let content = match format {
            #[cfg(feature = "tables")]
            ShardFormat::Parquet => {
                ShardContent::Parquet(Box::new(parquet::ParquetWriter::new(fields)))
            }
            ShardFormat::Npy => ShardContent::Npy(npy::NpyWriter::new(fields)),
            ShardFormat::Megatron => ShardContent::Megatron(megatron::MegatronWriter::new(fields)),
            _ => ShardContent::Lines(Vec::new()),
        };
        ShardEncoder { format, fields, content, records: 0, weight: 0 }
    }

    /// About how many bytes the records take before compression; 0 only if there are none.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// Adds a record.
    ///
    /// # Errors
    /// The record does not fit the fields, or the format.
    pub fn push(&mut self, record: Record) -> Result<()> {
        let mut weight = record.weight() + 4 * record.iter().len() + 1;
        match &mut self.content {
            #[cfg(feature = "tables")]
            ShardContent::Parquet(table) => table.push(kind::conform(self.fields, record)?, weight),
            ShardContent::Npy(columns) => columns.push(kind::conform(self.fields, record)?),
            ShardContent::Megatron(files) => files.push(record).map(|stored| weight = stored),
            ShardContent::Lines(lines) => {
                refuse_bytes(&record)?;
                json::write_record(lines, &record).map_err(failed)?;
                lines.push(b'\n');
                Ok(())
            }
        }?;
        self.records += 1;
        self.weight += weight as u64;
        Ok(())
    }

    /// The shard, and the content of each of its files, whose names start with `stem`.
    pub fn finish(self, stem: &str) -> Result<(Shard, Vec<Vec<u8>>)> {
        let single = |content| (vec![(self.format.name().to_owned(), content)], Vec::new());
        let (files, marks) = match self.content {
            #[cfg(feature = "tables")]
            ShardContent::Parquet(table) => single(table.finish()?),
            ShardContent::Lines(lines) => single(compress(self.format, lines).map_err(failed)?),
            ShardContent::Npy(columns) => columns.finish(),
            ShardContent::Megatron(files) => (files.finish(), Vec::new()),
        };
        let describe = |(end, content): (String, Vec<u8>)| {
            (ShardFile { name: format!("{stem}.{end}"), bytes: content.len() as u64 }, content)
        };
        let (files, contents) = files.into_iter().map(describe).unzip();
        Ok((Shard { records: self.records, files, marks }, contents))
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::data(format!("the shard cannot be encoded: {error}"))
}

fn compress(format: ShardFormat, lines: Vec<u8>) -> std::io::Result<Vec<u8>> {
    // The lines go in parts, because a shard takes seconds and Ctrl-C should not wait for it.
    let feed = |packer: &mut dyn Write| {
        let go_on = || feedmill_storage::poll().map_err(std::io::Error::other);
        lines.chunks(1 << 20).try_for_each(|part| go_on().and_then(|()| packer.write_all(part)))
    };
    match format {
        ShardFormat::GzipJsonLines => {
            let mut gzip =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            feed(&mut gzip).and_then(|()| gzip.finish())
        }
        ShardFormat::ZstdJsonLines => {
            let mut zstd = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
            zstd.set_pledged_src_size(Some(lines.len() as u64))?;
            zstd.include_checksum(true)?;
            feed(&mut zstd).and_then(|()| zstd.finish())
        }
        _ => Ok(lines),
    }
}

/// JSON would give bytes back as something else.
fn refuse_bytes(record: &Record) -> Result<()> {
    fn holds_bytes(value: &Value) -> bool {
        match value {
            Value::List(items) => items.iter().any(holds_bytes),
            Value::Record(record) => record.iter().any(|(_, value)| holds_bytes(value)),
            other => matches!(other, Value::Bytes(_)),
        }
    }
    record.iter().find(|(_, value)| holds_bytes(value)).map_or(Ok(()), |(name, _)| {
        let error = Error::recipe(format!("`{name}` holds bytes, which JSON has no form for"));
        Err(error.hint("write Parquet, or `drop` the field"))
    })
}
