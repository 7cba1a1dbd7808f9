//! Recognises gzip, zlib, zstd, bzip2 and xz, and reads through them.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use bzip2::bufread::BzDecoder;
use feedmill_core::{Error, Limits, Result};
use feedmill_storage::fatal;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use liblzma::bufread::XzDecoder;

use crate::tfrecord;

/// Content up to this size is decompressed once. Larger content is measured first, so that a file
/// that is past the limit takes no memory.
const UNMEASURED: u64 = 64 << 20;

pub(crate) type AnyReader<'a> = Box<dyn Read + Send + 'a>;

/// How a file is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// The file is not compressed.
    None,
    /// gzip, of one member or many.
    Gzip,
    /// zlib, which TensorFlow offers for TFRecord.
    Zlib,
    /// Zstandard, of one frame or many.
    Zstd,
    /// bzip2, of one stream or many.
    Bzip2,
    /// xz, of one stream or many.
    Xz,
}

impl Compression {
    /// What the file's extension claims.
    pub fn from_name(path: &Path) -> Compression {
        Compression::from_extension(&extension(path))
    }

    /// What an extension in lower case shows.
    pub(crate) fn from_extension(extension: &str) -> Compression {
        match extension {
            "gz" | "gzip" | "tgz" => Compression::Gzip,
            "zlib" | "zz" => Compression::Zlib,
            "zst" | "zstd" | "tzst" => Compression::Zstd,
            "bz2" | "bzip2" | "tbz2" => Compression::Bzip2,
            "xz" | "txz" => Compression::Xz,
            _ => Compression::None,
        }
    }

    /// What the first bytes of the file at `path` show.
    pub fn sniff(head: &[u8], path: &Path) -> Compression {
        // Text may start as bzip2 does. What follows there is the mark of a block, or of the end.
        let is_bzip2_mark = |mark: &[u8]| {
            let start = &mark[..mark.len().min(6)];
            b"1AY&SY".starts_with(start) || b"\x17rE8P\x90".starts_with(start)
        };
        match head {
            // An archive cut before the end of its signature is still an archive.
            _ if head.len() < 4 => Compression::from_name(path),
            // A record's length can look like any signature.
            _ if tfrecord::record_length(head).is_some() => Compression::None,
            [0x78, 0x01 | 0x9c | 0xda, ..] => Compression::Zlib,
            // That is `x^`, with which text may start too.
            [0x78, 0x5e, ..] if !head[..head.len().min(16)].is_ascii() => Compression::Zlib,
            [0x1f, 0x8b, ..] => Compression::Gzip,
            // The second pattern is a skippable frame, with which `pzstd` opens its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            [0xfd, b'7', b'z', b'X', ..] => Compression::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', mark @ ..] if is_bzip2_mark(mark) => Compression::Bzip2,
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
            Compression::Bzip2 => "bzip2",
            Compression::Xz => "xz",
        }
    }

    /// Reads the content of `stored`.
    pub fn reader<'a>(self, stored: impl Read + Send + 'a) -> io::Result<AnyReader<'a>> {
        let buffered = |stored| BufReader::with_capacity(128 << 10, stored);
        Ok(match self {
            Compression::None => Box::new(stored),
            Compression::Gzip => {
                concatenated(buffered(stored), GzDecoder::new, GzDecoder::into_inner)
            }
            Compression::Zlib => {
                concatenated(buffered(stored), ZlibDecoder::new, ZlibDecoder::into_inner)
            }
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(stored))?;
                decoder.window_log_max(if usize::BITS == 64 { 31 } else { 30 })?;
                Box::new(decoder)
            }
            Compression::Bzip2 => {
                concatenated(buffered(stored), BzDecoder::new, BzDecoder::into_inner)
            }
            Compression::Xz => Box::new(XzDecoder::new_multi_decoder(buffered(stored))),
        })
    }

    /// All the content of `stored`, which errors call `what`.
    pub(crate) fn expand(self, stored: &[u8], limits: &Limits, what: &str) -> Result<Vec<u8>> {
        let (most, mut content) = (limits.decompressed_bytes, Vec::new());
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::OutOfMemory => {
                fatal(Error::data(format!("{what} does not fit in memory")))
            }
            _ => Error::data(format!("the {} data is damaged: {error}", self.name())),
        };
        let mut reader = self.reader(stored).map_err(failed)?.take(most + 1);
        let kept = reader.by_ref().take(UNMEASURED).read_to_end(&mut content).map_err(failed)?;
        let rest = io::copy(&mut reader, &mut io::sink()).map_err(failed)?;
        if kept as u64 + rest > most {
            return Err(limits.large_content(what));
        } else if rest > 0 {
            content = Vec::new();
            content.try_reserve_exact(kept + rest as usize).map_err(|e| failed(e.into()))?;
            self.reader(stored).map_err(failed)?.read_to_end(&mut content).map_err(failed)?;
        }
        Ok(content)
    }
}

/// Reads the parts of an archive one after another, and passes over the zeros with which tapes,
/// `tar` and `dd` pad a part to a whole block.
struct Concatenated<R, D> {
    /// The decoder of the open part; `None` after the last.
    part: Option<D>,
    open: fn(R) -> D,
    close: fn(D) -> R,
}

fn concatenated<'a, R, D>(stored: R, open: fn(R) -> D, close: fn(D) -> R) -> AnyReader<'a>
where
    R: BufRead + 'a,
    D: Read + Send + 'a,
{
    Box::new(Concatenated { part: Some(open(stored)), open, close })
}

impl<R: BufRead, D: Read> Read for Concatenated<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(part) = &mut self.part {
            let read = part.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            if let Some(mut stored) = self.part.take().map(self.close)
                && pass_zeros(&mut stored)?
            {
                self.part = Some((self.open)(stored));
            }
        }
        Ok(0)
    }
}

/// Moves to the next byte that is not zero. Returns whether there is one.
fn pass_zeros(stored: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let held = stored.fill_buf()?;
        match held.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!held.is_empty()),
            zeros => stored.consume(zeros),
        }
    }
}

/// The last extension of a file's path, in lower case.
///
/// `Path::extension` parses the path's components, which took a tenth of a large listing's time.
pub(crate) fn extension(path: &Path) -> String {
    let path = path.as_os_str().as_encoded_bytes();
    match path.iter().rposition(|&byte| byte == b'.' || byte == b'/') {
        // The dot that starts a hidden file's name opens no extension.
        Some(at) if path[at] == b'.' && at > 0 && path[at - 1] != b'/' => {
            String::from_utf8(path[at + 1..].to_ascii_lowercase()).unwrap_or_default()
        }
        _ => String::new(),
    }
}
