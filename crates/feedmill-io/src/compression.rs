//! Recognises gzip, zlib and zstd, and reads through them.

use std::io::{self, BufReader, Read};
use std::path::Path;

use crate::scanner::tfrecord;

/// How a file is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// As it is.
    None,
    /// gzip, of one member or many.
    Gzip,
    /// zlib, which TensorFlow offers for TFRecord.
    Zlib,
    /// Zstandard, of one frame or many.
    Zstd,
}

impl Compression {
    /// What the file's extension claims.
    pub fn from_name(path: &Path) -> Compression {
        match extension(path).as_str() {
            "gz" | "gzip" | "tgz" => Compression::Gzip,
            "zlib" | "zz" => Compression::Zlib,
            "zst" | "zstd" => Compression::Zstd,
            _ => Compression::None,
        }
    }

    /// What the first bytes of the file at `path` show.
    pub fn sniff(head: &[u8], path: &Path) -> Compression {
        match head {
            // An archive cut before the end of its signature is still an archive.
            _ if head.len() < 4 => Compression::from_name(path),
            // A record's length can look like any signature.
            _ if tfrecord::record_length(head).is_some() => Compression::None,
            [0x78, 0x01 | 0x9c | 0xda, ..] => Compression::Zlib,
            // That is `x^`, with which text may start too.
            [0x78, 0x5e, ..] if !head[..head.len().min(16)].is_ascii() => Compression::Zlib,
            [0x1f, 0x8b, ..] => Compression::Gzip,
            // The second is a skippable frame, with which `pzstd` opens its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            _ => Compression::None,
        }
    }

    /// The method's name.
    pub fn name(self) -> &'static str {
        match self {
            Compression::None => "uncompressed",
            Compression::Gzip => "gzip",
            Compression::Zlib => "zlib",
            Compression::Zstd => "zstd",
        }
    }

    /// Reads the content of `stored`.
    pub fn reader(self, stored: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let buffered = |stored| BufReader::with_capacity(128 << 10, stored);
        Ok(match self {
            Compression::None => Box::new(stored),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stored))),
            Compression::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(buffered(stored))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(stored))?;
                decoder.window_log_max(if usize::BITS == 64 { 31 } else { 30 })?;
                Box::new(decoder)
            }
        })
    }
}

/// The last extension, in lower case.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
