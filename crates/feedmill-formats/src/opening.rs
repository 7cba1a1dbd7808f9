//! The layers between a stored file and its content: compression, encoding and line ends.
//!
//! Each is chosen from a look at the first bytes of the one below, so every file speaks for itself.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};
use std::path::Path;

use feedmill_core::text::{Decoder, Encoding};
use feedmill_core::{Error, Limits, Name, Result};

use crate::compression::Compression;
use crate::piece::fatal;
use feedmill_storage::{Object, unreadable};

/// The bytes that show what a file is.
pub(crate) const HEAD: usize = 4096;

/// The bytes that tell a file's compression.
const MAGIC: usize = 16;

/// How a pipeline's files are read, whatever their format.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// That of text without a byte-order mark.
    pub encoding: Encoding,
    /// The features of a `tf.Example` that are lists, however many values they hold.
    pub lists: Vec<Name>,
    /// How large and how deep a record may be.
    pub limits: Limits,
}

/// A reader whose first bytes can be looked at, and are then read as if they had not been.
pub(crate) struct Layer<'a> {
    inner: Box<dyn Read + Send + 'a>,
    head: Cursor<Vec<u8>>,
    ended: bool,
    /// What ended the look, which the reader meets in its turn.
    failure: Option<io::Error>,
}

impl<'a> Layer<'a> {
    fn new(inner: impl Read + Send + 'a) -> Layer<'a> {
        Layer { inner: Box::new(inner), head: Cursor::default(), ended: false, failure: None }
    }

    /// The content of `stored`, which is the file at `path`.
    pub fn unpacked(
        stored: impl Read + Send + 'a,
        path: &Path,
    ) -> Result<(Layer<'a>, Compression)> {
        let mut stored = Layer::new(stored);
        let method = Compression::sniff(stored.peek(MAGIC), path);
        if method == Compression::None {
            return Ok((stored, method));
        }
        Ok((Layer::new(method.reader(stored).map_err(|error| unreadable(path, &error))?), method))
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

    /// The same text in UTF-8, and whether that changes it.
    pub fn decoded(mut self, encoding: Encoding) -> (Layer<'a>, bool) {
        let Some(decoder) = encoding.decoder(self.peek(MAGIC)) else { return (self, false) };
        let decoder = Some(decoder);
        (Layer::new(Decoded { inner: self, decoder, text: Cursor::default() }), true)
    }

    /// The same text with LF for each CR and CRLF.
    pub fn with_lf(self) -> Layer<'a> {
        Layer::new(CrEnds { inner: self, last: 0 })
    }
}

impl Read for Layer<'_> {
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
            match read {
                0 => {
                    decoder.push(&[], true, self.text.get_mut());
                    self.decoder = None;
                }
                _ => decoder.push(&bytes[..read], false, self.text.get_mut()),
            }
        }
        self.text.read(buffer)
    }
}

struct CrEnds<R> {
    inner: R,
    last: u8,
}

impl<R: Read> Read for CrEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.inner.read(buffer)?, 0);
            for at in 0..read {
                let byte = buffer[at];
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

/// Reads on in a stored file with requests of growing size, so that little goes unused.
pub(crate) struct Requests<'a> {
    object: &'a Object,
    held: Cursor<Vec<u8>>,
    at: u64,
    next: u64,
    /// What the storage said, if it failed.
    failure: Option<Error>,
}

impl<'a> Requests<'a> {
    /// Starts with the bytes `held`, which lie at `from`.
    pub fn new(object: &'a Object, from: u64, held: Vec<u8>) -> Requests<'a> {
        let at = from + held.len() as u64;
        Requests { object, held: Cursor::new(held), at, next: 128 << 10, failure: None }
    }

    /// Sets the size of the next request.
    pub fn then(self, next: u64) -> Requests<'a> {
        Requests { next, ..self }
    }

    /// What `look` makes of the file, unless the storage fails on the way.
    pub fn look<T>(mut self, look: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let seen = look(&mut self);
        self.failure.map_or(seen, Err)
    }
}

impl Read for Requests<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.position() == self.held.get_ref().len() as u64 && self.at < self.object.size {
            let read = self.object.read(self.at..self.at + self.next);
            let failed = |error| io::Error::other(self.failure.insert(error).cause());
            self.held = Cursor::new(read.map_err(failed)?);
            (self.at, self.next) = (self.at + self.next, (2 * self.next).min(64 << 20));
        }
        self.held.read(buffer)
    }
}

/// The first `bytes` of the content of a file whose `start` is known. Damage is left for the run.
pub(crate) fn head(object: &Object, start: Vec<u8>, bytes: usize) -> Result<Vec<u8>> {
    Requests::new(object, 0, start)
        .look(|stored| Ok(Layer::unpacked(stored, &object.path)?.0.peek(bytes).to_vec()))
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
        let read = object.open().map_err(fatal)?.read_exact(stored);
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
