//! The lines that part documents in a file of plain text, such as `<|endoftext|>`.

use feedmill_core::Error;
use feedmill_core::text::BOM;
use feedmill_storage::fatal;

/// No marker is longer than this.
const LONGEST: usize = 48;

/// The names of markers that end a document, and of those that start one: the letters between
/// their brackets, in lower case.
const ENDS: &[&str] =
    &["/s", "endofdoc", "endofdocument", "endofsentence", "endoftext", "eod", "eos", "eot", "sep"];
const STARTS: &[&str] = &["beginofsentence", "beginoftext", "bos", "s", "startoftext"];

/// A line without the white space around it, or the byte-order mark that joining files leaves.
pub(crate) fn bare(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

/// No line that opens an article is longer than this.
pub(crate) const LONGEST_TAG: usize = 4096;

/// Whether `line` opens one of WikiExtractor's articles.
pub(crate) fn opens_article(line: &[u8]) -> bool {
    let tag = bare(line);
    tag.starts_with(b"<doc id=\"") && tag.ends_with(b"\">") && line.len() <= LONGEST_TAG
}

/// Whether a bare line is one of `names` between brackets.
fn is_one_of(names: &[&str], line: &[u8]) -> bool {
    let ([b'<', inside @ .., b'>'] | [b'[', inside @ .., b']']) = line else { return false };
    let letters = inside.iter().filter(|byte| byte.is_ascii_alphanumeric() || **byte == b'/');
    let is_it = |name: &&str| letters.clone().map(u8::to_ascii_lowercase).eq(name.bytes());
    // `[S]` is a note in a transcript, and no tokenizer's.
    line.len() <= LONGEST && (line[0] == b'<' || inside.len() > 2) && names.iter().any(is_it)
}

fn is_marker(line: &[u8]) -> bool {
    let is_control_token = line.starts_with(b"<|")
        && line.ends_with(b"|>")
        && line[1..].iter().all(|&byte| byte.is_ascii_graphic() && byte != b'<');
    is_control_token || is_one_of(ENDS, line) || is_one_of(STARTS, line)
}

/// The error for a line of plain text that is a marker. It is fatal, since a run that skipped the
/// markers would take each line between them for a document.
#[inline]
pub(crate) fn refuse(line: &[u8]) -> Option<Error> {
    let may_be_one = line.len() <= LONGEST && matches!(bare(line), [b'<' | b'[', ..]);
    (may_be_one && is_marker(bare(line)))
        .then(|| stray_marker(&String::from_utf8_lossy(bare(line))))
}

/// The error for a marker among the whole lines of `text`. One that ends documents is named first.
pub(crate) fn refuse_any(text: &[u8]) -> Option<Error> {
    let mut lines = text.split(|&byte| byte == b'\n');
    let end = lines.clone().find(|line| is_one_of(ENDS, bare(line)));
    end.and_then(refuse).or_else(|| lines.find_map(refuse))
}

#[cold]
fn stray_marker(marker: &str) -> Error {
    let help = format!(
        "if it parts documents, pass `separator={marker:?}`; `document=\"line\"` keeps it as text"
    );
    fatal(Error::data(format!("the marker `{marker}` is on a line of its own")).with_help(help))
}

/// The line that the user named as the end of a document.
#[derive(Clone, Debug, Default)]
pub struct Separator {
    line: String,
    /// Whether the line is a tokenizer's marker, which may come paired with another.
    is_marker: bool,
}

impl Separator {
    /// The most bytes that a separator may have.
    const LONGEST: usize = 1024;

    /// `None` if `line` is blank, too long, or several lines. White space around it does not count.
    pub fn new(line: &str) -> Option<Separator> {
        let line = line.trim_ascii();
        let fits = (1..=Separator::LONGEST).contains(&line.len()) && !line.contains(['\r', '\n']);
        fits.then(|| Separator { line: line.into(), is_marker: is_marker(line.as_bytes()) })
    }

    /// Whether `line` is the separator, or its counterpart, as `<s>` is that of `</s>`.
    pub(crate) fn matches(&self, line: &[u8]) -> bool {
        let (line, own) = (bare(line), self.line.as_bytes());
        let is_counterpart = || is_one_of(if is_one_of(STARTS, own) { ENDS } else { STARTS }, line);
        line == own || (self.is_marker && line.len() <= LONGEST && is_counterpart())
    }

    /// The error for a `text` in which the separator ends or starts lines, but is never alone.
    pub(crate) fn refuse_inline(&self, text: &[u8]) -> Option<Error> {
        let (own, mut lines) = (self.line.as_bytes(), text.split(|&byte| byte == b'\n').map(bare));
        let at_edge = lines.clone().filter(|line| line.starts_with(own) || line.ends_with(own));
        if !self.is_marker || at_edge.count() < 2 || lines.any(|line| line == own) {
            return None;
        }
        let cause = format!("the separator `{}` shares its lines with text", self.line);
        Some(fatal(Error::data(cause).hint("put each separator on a line of its own")))
    }
}
