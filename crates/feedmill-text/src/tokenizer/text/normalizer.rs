//! The normalizers of a `tokenizer.json`, without the alignments that make the originals slow.
//!
//! Each step passes over ASCII many bytes at a time, and copies the text only if it changes it.

use memchr::memmem::Finder;
use unicode_normalization_alignments::UnicodeNormalization;

use super::charsmap::Charsmap;
use super::sentencepiece::SentencePieceRules;
use super::{Rewriter, passing};
use crate::tokenizer::unicode;

/// Steps that run in order.
#[derive(Default)]
pub struct Normalizer(pub Vec<NormalizerStep>);

pub enum NormalizerStep {
    /// BERT's cleaning: drops control characters and makes all whitespace a space.
    Clean,
    /// Puts each ideograph between spaces.
    PadIdeographs,
    /// Drops the characters that have a flag.
    Remove(u16),
    Lowercase,
    Form(Form),
    /// Replaces a string that is not empty.
    Replace(Box<Finder<'static>>, String),
    /// Replaces each run of two spaces or more.
    ReplaceSpaces(String),
    /// Makes each run of whitespace one space.
    SqueezeWhitespace,
    Prepend(String),
    Strip {
        left: bool,
        right: bool,
    },
    /// SentencePiece's character map, as Hugging Face applies it.
    Precompiled(Charsmap),
    /// All of a `.model` file's normalization.
    SentencePiece(Box<SentencePieceRules>),
}

/// A Unicode normal form.
#[derive(Clone, Copy)]
pub enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
}

impl Normalizer {
    /// BERT's normalizer. Accents go with case unless `strip_accents` says otherwise.
    pub fn bert(clean: bool, ideographs: bool, strip_accents: Option<bool>, lower: bool) -> Self {
        let strip = strip_accents.unwrap_or(lower);
        let steps = [
            clean.then_some(NormalizerStep::Clean),
            ideographs.then_some(NormalizerStep::PadIdeographs),
            strip.then_some(NormalizerStep::Form(Form::Nfd)),
            strip.then_some(NormalizerStep::Remove(unicode::ACCENT)),
            lower.then_some(NormalizerStep::Lowercase),
        ];
        Normalizer(steps.into_iter().flatten().collect())
    }

    /// The normalized text, which is `text` itself or lies in one of the buffers.
    #[inline]
    pub fn apply<'a>(&self, text: &'a str, buffers: &'a mut [String; 2]) -> &'a str {
        let [current, next] = buffers;
        let mut changed = false;
        for step in &self.0 {
            if step.apply(if changed { current } else { text }, next) {
                std::mem::swap(current, next);
                changed = true;
            }
        }
        if changed { current } else { text }
    }

    /// Whether a text can be cut next to any ASCII character and normalized in pieces, and
    /// printable ASCII at most changes case.
    pub fn is_local(&self) -> bool {
        use NormalizerStep::{Clean, Lowercase, PadIdeographs, Remove};
        self.0.iter().all(|step| {
            matches!(step, Clean | PadIdeographs | Remove(_) | Lowercase)
                || matches!(step, NormalizerStep::Form(Form::Nfd | Form::Nfkd))
        })
    }
}

/// The next character from `at` on that is not ASCII and has `flag`, with its start.
#[inline]
fn find(text: &str, mut at: usize, flag: u16) -> Option<(usize, char)> {
    loop {
        at += passing(&text.as_bytes()[at..], |_, byte| byte.is_ascii());
        if at == text.len() {
            return None;
        }
        for c in text[at..].chars().take_while(|c| !c.is_ascii()) {
            if unicode::is(c, flag) {
                return Some((at, c));
            }
            at += c.len_utf8();
        }
    }
}

impl Rewriter<'_> {
    /// Replaces each character that is not ASCII and has `flag`.
    #[inline]
    fn replace_each(&mut self, flag: u16, with: impl Fn(char, &mut String)) {
        while let Some((at, c)) = find(self.text, self.done, flag) {
            with(c, self.replace(at, at + c.len_utf8()));
        }
    }
}

impl NormalizerStep {
    pub fn replace(from: &str, to: &str) -> Self {
        NormalizerStep::Replace(Box::new(Finder::new(from).into_owned()), to.to_owned())
    }

    /// Writes the result to `out`, or returns false if that would be `text` again.
    fn apply(&self, text: &str, out: &mut String) -> bool {
        let mut edit = Rewriter::new(text, out);
        match self {
            NormalizerStep::Clean => clean(&mut edit),
            NormalizerStep::PadIdeographs => {
                edit.replace_each(unicode::IDEOGRAPH, |c, out| out.extend([' ', c, ' ']));
            }
            NormalizerStep::Remove(flag) => edit.replace_each(*flag, |_, _| ()),
            NormalizerStep::Lowercase => {
                edit.replace_each(unicode::CAPITAL, unicode::push_lowercase);
                if !edit.finish() {
                    out.push_str(text);
                }
                out.make_ascii_lowercase();
                return true;
            }
            NormalizerStep::Form(form) => form.apply(&mut edit),
            NormalizerStep::Replace(from, to) => {
                for at in from.find_iter(text.as_bytes()) {
                    edit.replace(at, at + from.needle().len()).push_str(to);
                }
            }
            NormalizerStep::ReplaceSpaces(to) => loop {
                let rest = &text.as_bytes()[edit.done..];
                let second = edit.done + passing(rest, |a, b| (a != b' ') | (b != b' '));
                if second == text.len() {
                    break;
                }
                let end = text.len() - text[second..].trim_start_matches(' ').len();
                edit.replace(second - 1, end).push_str(to);
            },
            NormalizerStep::SqueezeWhitespace => squeeze_whitespace(&mut edit),
            NormalizerStep::Prepend(prefix) => {
                out.extend([prefix, text]);
                return !text.is_empty();
            }
            NormalizerStep::Strip { left, right } => {
                let kept = if *left { text.trim_start() } else { text };
                out.push_str(if *right { kept.trim_end() } else { kept });
                return true;
            }
            NormalizerStep::Precompiled(map) => map.apply_by_graphemes(&mut edit),
            NormalizerStep::SentencePiece(rules) => {
                rules.apply(text, out);
                return true;
            }
        }
        edit.finish()
    }
}

fn clean(edit: &mut Rewriter) {
    let (text, mut at) = (edit.text, 0);
    loop {
        at += passing(&text.as_bytes()[at..], |_, byte| super::is_plain(byte));
        let Some(c) = text[at..].chars().next() else { return };
        let end = at + c.len_utf8();
        if unicode::is(c, unicode::CONTROL) {
            edit.replace(at, end);
        } else if c.is_whitespace() {
            edit.replace(at, end).push(' ');
        }
        at = end;
    }
}

fn squeeze_whitespace(edit: &mut Rewriter) {
    let (text, mut at) = (edit.text, 0);
    // A byte passes unless it could start whitespace that must change. All but two of the spaces
    // beyond ASCII start with 0xE1 to 0xE3.
    let stays = |before: u8, byte: u8| {
        let is_other =
            (byte.wrapping_sub(b'\t') > 4) & (byte.wrapping_sub(0xE1) > 2) & (byte != 0xC2);
        is_other & ((before != b' ') | (byte != b' '))
    };
    loop {
        at += passing(&text.as_bytes()[at..], stays);
        let Some(c) = text[at..].chars().next() else { return };
        let end = text.len() - text[at..].trim_start().len();
        if end > at {
            edit.replace(at - usize::from(text[..at].ends_with(' ')), end).push(' ');
        }
        at = end.max(at + c.len_utf8());
    }
}

impl Form {
    /// Normalizes each run of characters that could change, with the one that it could join.
    fn apply(self, edit: &mut Rewriter) {
        let flag = match self {
            Form::Nfc => unicode::NOT_NFC,
            Form::Nfd => unicode::NOT_NFD,
            Form::Nfkc => unicode::NOT_NFKC,
            Form::Nfkd => unicode::NOT_NFKD,
        };
        let text = edit.text;
        while let Some((at, _)) = find(text, edit.done, flag) {
            let start = text.floor_char_boundary(at.saturating_sub(1));
            let end = text[at..].find(|c| !unicode::is(c, flag)).map_or(text.len(), |len| at + len);
            let (run, out) = (&text[start..end], edit.replace(start, end));
            match self {
                Form::Nfc => out.extend(run.nfc().map(|(c, _)| c)),
                Form::Nfd => out.extend(run.nfd().map(|(c, _)| c)),
                Form::Nfkc => out.extend(run.nfkc().map(|(c, _)| c)),
                Form::Nfkd => out.extend(run.nfkd().map(|(c, _)| c)),
            }
        }
    }
}
