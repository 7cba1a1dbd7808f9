//! What happens to a text before it is cut into words: normalization and added tokens.

pub mod added;
mod char_filter;
pub mod charsmap;
pub mod matcher;
pub mod normalizer;
pub mod sentencepiece;

/// Copies a text with some ranges replaced, and copies nothing if none is.
struct Rewriter<'a> {
    text: &'a str,
    out: &'a mut String,
    /// The end of the last range replaced.
    done: usize,
}

impl<'a> Rewriter<'a> {
    fn new(text: &'a str, out: &'a mut String) -> Self {
        out.clear();
        Rewriter { text, out, done: 0 }
    }

    /// Drops a range that is not empty, and returns the string to push its replacement to.
    #[inline]
    fn replace(&mut self, start: usize, end: usize) -> &mut String {
        self.out.push_str(&self.text[self.done..start]);
        self.done = end;
        self.out
    }

    /// Whether anything was replaced, in which case the output is now complete.
    fn finish(self) -> bool {
        if self.done > 0 {
            self.out.push_str(&self.text[self.done..]);
        }
        self.done > 0
    }
}

/// How many bytes pass `test` before one fails. `test` gets each byte with the one before it (zero
/// for the first), and must not branch, so that the compiler can try many bytes at once.
#[inline(always)]
fn passing(bytes: &[u8], test: impl Fn(u8, u8) -> bool) -> usize {
    const WIDTH: usize = 16;
    if !bytes.first().is_some_and(|&byte| test(0, byte)) {
        return 0;
    }
    let mut len = 1;
    while let Some(window) = bytes[len - 1..].first_chunk::<{ WIDTH + 1 }>() {
        if !(0..WIDTH).fold(true, |all, i| all & test(window[i], window[i + 1])) {
            break;
        }
        len += WIDTH;
    }
    len + bytes[len - 1..].windows(2).take_while(|pair| test(pair[0], pair[1])).count()
}

/// Whether a byte is printable ASCII.
#[inline(always)]
fn is_plain(byte: u8) -> bool {
    byte.wrapping_sub(b' ') < 95
}
