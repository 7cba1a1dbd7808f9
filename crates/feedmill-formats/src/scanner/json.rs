//! Finds the objects of JSON that is not one to a line: in an array, indented, or run together.
//!
//! Only brackets and strings are followed here, and the parser checks the rest. Damage to those
//! ends the file, since the objects inside a record would pass for records.

use std::io::Read;

use feedmill_core::Error;
use feedmill_core::text::BOM;

use super::Scanner;
use crate::piece::Entry;

/// Where a scan is in the file's outermost structure.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum OuterState {
    #[default]
    Start,
    /// Among objects that nothing encloses.
    Loose,
    BeforeItem,
    AfterItem,
    Closed,
}

/// A walk to the end of one value, which may come in parts.
#[derive(Default)]
struct ValueEndFinder {
    depth: usize,
    quoted: bool,
    escaped: bool,
}

impl ValueEndFinder {
    /// Where in its next `bytes` the value ends, if it does.
    fn end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) {
                at += 1;
                continue;
            } else if self.quoted {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..])?;
            }
            match (bytes[at], self.depth) {
                (b'\\', _) => self.escaped = self.quoted,
                (b'"', _) => self.quoted = !self.quoted,
                (b'{' | b'[', _) => self.depth += 1,
                (b',' | b'}' | b']', 0) => return Some(at),
                (b'}' | b']', 1) => return Some(at + 1),
                (b'}' | b']', _) => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
        None
    }
}

/// Whether the file that starts with `head` holds objects that are not one to a line.
///
/// JSON lines with a bad first line must not count, or their good lines would be lost.
pub(crate) fn spans_lines(head: &[u8]) -> bool {
    let text = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
    let (line, below) = text.split_at(memchr::memchr(b'\n', text).unwrap_or(text.len()));
    let mut walk = ValueEndFinder::default();
    let after = walk.end(line).map(|end| (line[end..].trim_ascii(), &text[end..]));
    let starts = |text: &[u8], byte| text.trim_ascii_start().first() == Some(&byte);
    match (text, after) {
        ([b'[', ..], Some((_, rest))) if !rest.trim_ascii().is_empty() => false,
        ([b'[', inside @ ..], _) => starts(inside, b'{') || starts(inside, b']'),
        ([b'{', ..], Some(([b'{', ..], _))) => true,
        ([b'{', ..], Some(([b',', ..], rest))) => starts(&rest.trim_ascii_start()[1..], b'{'),
        ([b'{', ..], None) if !walk.quoted && !below.trim_ascii().is_empty() => {
            !starts(below, b'{') || line.trim_ascii_end().ends_with(b"[")
        }
        _ => false,
    }
}

/// Whether `head` is enough for [`spans_lines`], which must see past a first line or object.
pub(crate) fn shows_layout(head: &[u8]) -> bool {
    let text = head.strip_prefix(BOM).unwrap_or(head).trim_ascii();
    !text.starts_with(b"{") || text.contains(&b'\n') || spans_lines(head)
}

impl<R: Read> Scanner<R> {
    pub(super) fn next_value(&mut self) -> Option<Entry> {
        self.find_value()?;
        let (mut walk, mut from) = (ValueEndFinder::default(), self.at);
        let end = loop {
            if let Some(end) = walk.end(&self.buffer[from..]) {
                break from + end;
            }
            let Some(more) = self.extend() else { return self.cut_short("a record") };
            from = more;
        };
        let start = std::mem::replace(&mut self.at, end);
        Some(self.numbered(start..end, None))
    }

    /// Moves to the first byte of the next record.
    fn find_value(&mut self) -> Option<()> {
        if self.offset() == 0 && self.holds(BOM.len()) && self.buffer.starts_with(BOM) {
            self.at = BOM.len();
        }
        loop {
            self.begin();
            if !self.holds(self.at + 1) {
                let is_open = matches!(self.outer, OuterState::BeforeItem | OuterState::AfterItem);
                return if is_open { self.cut_short("its array") } else { None };
            }
            self.outer = match (self.outer, self.buffer[self.at]) {
                (outer, b' ' | b'\t' | b'\r' | b'\n') => outer,
                (OuterState::Start, b'[') | (OuterState::AfterItem, b',') => OuterState::BeforeItem,
                (OuterState::BeforeItem | OuterState::AfterItem, b']') => OuterState::Closed,
                (OuterState::Loose, b',') => OuterState::Loose,
                (OuterState::Start | OuterState::Loose, b'{') => {
                    self.outer = OuterState::Loose;
                    return Some(());
                }
                (OuterState::BeforeItem, byte) if !b",}".contains(&byte) => {
                    self.outer = OuterState::AfterItem;
                    return Some(());
                }
                (outer, byte) => {
                    let due = match outer {
                        OuterState::AfterItem => "`,` or `]`",
                        OuterState::Closed => "nothing after the array",
                        _ => "an object",
                    };
                    let (at, found) = (self.offset() + 1, byte.escape_ascii());
                    let cause = format!("expected {due} at byte {at}, found `{found}`");
                    self.give_up(Error::data(cause));
                    return None;
                }
            };
            self.at += 1;
        }
    }

    fn cut_short<T>(&mut self, inside: &str) -> Option<T> {
        if self.failure.is_none() {
            let cause = format!("the JSON ends inside {inside}");
            self.give_up(Error::data(cause).hint("it is truncated, or lacks a bracket or a quote"));
        }
        None
    }
}
