//! The layers between a stored file and its content: compression, encoding and line ends.
//!
//! Each layer is chosen from the first bytes of the one below, so the files of a set may differ.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};
use std::path::Path;

use feedmill_core::text::{Decoder, Encoding, mixed_line_ends};
use feedmill_core::{Limits, Name, Result};
use feedmill_storage::{Object, RangeReader, fatal, is_storage_failure, unreadable};

use crate::compression::{AnyReader, Compression};

/// The bytes that show what a file is.
pub(crate) const HEAD: usize = 4096;

/// The bytes that tell a file's compression.
const MAGIC: usize = 16;

/// How a pipeline's files are read, whatever their format.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The encoding of text without a byte-order mark.
    pub encoding: Encoding,
    /// The features of a `tf.Example` that are lists, however many values they hold.
    pub lists: Vec<Name>,
    /// How large and how deep a record may be.
    pub limits: Limits,
}

/// A reader whose first bytes can be looked at, and are then read as if they had not been.
pub(crate) struct PeekReader<'a> {
    inner: AnyReader<'a>,
    head: Cursor<Vec<u8>>,
    ended: bool,
    /// What ended the look, which the reader meets in its turn.
    failure: Option<io::Error>,
}

impl<'a> PeekReader<'a> {
    fn new(inner: impl Read + Send + 'a) -> PeekReader<'a> {
        PeekReader { inner: Box::new(inner), head: Cursor::default(), ended: false, failure: None }
    }

    /// The content of `stored`, which is the file at `path`.
    pub fn unpacked(stored: impl Read + Send + 'a, path: &Path) -> Result<(Self, Compression)> {
        let mut stored = PeekReader::new(stored);
        let method = Compression::sniff(stored.peek(MAGIC), path);
        if method == Compression::None {
            return Ok((stored, method));
        }
        let content = method.reader(stored).map_err(|error| unreadable(path, &error))?;
        Ok((PeekReader::new(content), method))
    }

    /// The first `bytes`, or all that there are.
    pub fn peek(&mut self, bytes: usize) -> &[u8] {
        let head = self.head.get_mut();
        if head.len() < bytes && !self.ended {
            let missing = bytes - head.len();
            head.reserve(missing);
            self.failure = self.inner.by_ref().take(missing as u64).read_to_end(head).err();
            self.ended = head.len() < bytes;
        }
        &head[..head.len().min(bytes)]
    }

    /// Fails if a look has met a failure of the storage.
    pub fn check_storage(&self, path: &Path) -> Result<()> {
        let failure = self.failure.as_ref().filter(|error| is_storage_failure(error));
        failure.map_or(Ok(()), |error| Err(unreadable(path, error)))
    }

    /// The same text in UTF-8, and whether that changes it.
    pub fn decoded(mut self, encoding: Encoding) -> (PeekReader<'a>, bool) {
        let Some(decoder) = encoding.decoder(self.peek(MAGIC)) else { return (self, false) };
        let decoder = Some(decoder);
        (PeekReader::new(Decoded { inner: self, decoder, text: Cursor::default() }), true)
    }

    /// The same text with LF for each CR and CRLF. If `only_cr`, more text after an LF is an error.
    pub fn with_lf(self, only_cr: bool) -> PeekReader<'a> {
        PeekReader::new(CrEnds { inner: self, last: 0, only_cr, has_seen_lf: false })
    }
}

impl Read for PeekReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 if self.ended => self.failure.take().map_or(Ok(0), Err),
            0 => self.inner.read(buffer),
            read => Ok(read),
        }
    }
}

struct Decoded<R> {
    inner: R,
    /// `None` after the end.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64
            && let Some(decoder) = &mut self.decoder
        {
            let mut bytes = [0; 16 << 10];
            let read = self.inner.read(&mut bytes)?;
            self.text.set_position(0);
            self.text.get_mut().clear();
            decoder.push(&bytes[..read], read == 0, self.text.get_mut());
            if read == 0 {
                self.decoder = None;
            }
        }
        self.text.read(buffer)
    }
}

struct CrEnds<R> {
    inner: R,
    last: u8,
    only_cr: bool,
    has_seen_lf: bool,
}

impl<R: Read> Read for CrEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.inner.read(buffer)?, 0);
            for at in 0..read {
                let byte = buffer[at];
                if self.only_cr && self.has_seen_lf && !byte.is_ascii_whitespace() {
                    return Err(io::Error::other(mixed_line_ends()));
                }
                self.has_seen_lf |= byte == b'\n';
                buffer[kept] = match [std::mem::replace(&mut self.last, byte), byte] {
                    [b'\r', b'\n'] => continue,
                    [_, b'\r'] => b'\n',
                    _ => byte,
                };
                kept += 1;
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

/// A file from its first byte on, of which the `start` is at hand.
pub(crate) fn from_start(object: &Object, start: Vec<u8>) -> RangeReader {
    RangeReader::after(object, 0, start, 128 << 10)
}

/// The first `bytes` of the content of a file whose `start` is known. Damage is left for the run.
pub(crate) fn head(object: &Object, start: Vec<u8>, bytes: usize) -> Result<Vec<u8>> {
    let (mut content, _) = PeekReader::unpacked(from_start(object, start), &object.path)?;
    let head = content.peek(bytes).to_vec();
    content.check_storage(&object.path).map(|()| head)
}

impl Reading {
    /// The text in the first `bytes` of a file's content, in UTF-8 but not validated.
    ///
    /// # Errors
    /// The storage fails.
    pub fn text_head(&self, object: &Object, bytes: usize) -> Result<Vec<u8>> {
        let head = head(object, object.read(0..bytes as u64)?, bytes)?;
        Ok(self.encoding.to_utf8(&head).into_owned())
    }

    /// The text of a file that is parsed in one piece, in UTF-8 but not validated.
    ///
    /// # Errors
    /// The file is damaged or too large, or the storage fails, which [`fatal`] marks.
    pub fn whole_text(&self, object: &Object) -> Result<Vec<u8>> {
        Ok(self.text_of(object, object.read_all().map_err(fatal)?.into())?.into_owned())
    }

    /// As [`Reading::whole_text`], but a small local file is read in one call into `room`, which
    /// grows to hold it. Memory that is used for one file after another stays in the cache.
    ///
    /// # Errors
    /// As [`Reading::whole_text`].
    pub fn whole_text_in<'a>(
        &self,
        object: &Object,
        room: &'a mut Vec<u8>,
    ) -> Result<Cow<'a, [u8]>> {
        const MOST_ROOM: u64 = 4 << 20;
        if object.is_remote() || object.size > MOST_ROOM {
            return self.whole_text(object).map(Cow::Owned);
        }
        // On Zen 3, a read takes three times as long if its buffer starts 16 bytes into a page.
        const PAGE: usize = 4096;
        room.resize(room.len().max(object.size as usize + PAGE), 0);
        let start = room.as_ptr().addr().wrapping_neg() % PAGE;
        let stored = &mut room[start..][..object.size as usize];
        let read = object.open(0).map_err(fatal)?.read_exact(stored);
        read.map_err(|error| fatal(unreadable(&object.path, &error)))?;
        self.text_of(object, Cow::Borrowed(stored))
    }

    fn text_of<'a>(&self, object: &Object, stored: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>> {
        let content = match Compression::sniff(&stored, &object.path) {
            Compression::None => stored,
            method => Cow::Owned(method.expand(&stored, &self.limits, "the file")?),
        };
        Ok(match self.encoding.decoder(&content) {
            Some(_) => Cow::Owned(self.encoding.to_utf8(&content).into_owned()),
            None => content,
        })
    }
}
