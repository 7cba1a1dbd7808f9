//! Token files as records, a document each.
//!
//! A file's documents lie on a line of about one place a byte. A document belongs to the range that
//! holds its start, so that lanes can share a file as they share one of text.

use std::ops::Range;

use feedmill_core::{Fields, Limits, Name, Record, Result};

use super::file::TokenFile;
use super::index::{Index, IndexKind};
use super::open::TokenFiles;
use crate::piece::{Entry, Piece};

const INPUT_IDS: Name = Name::new_inline("input_ids");
const SENTENCE_ENDS: Name = Name::new_inline("sentence_ends");

/// Without an index, ids that have no separator among them are cut at each multiple of this many.
const LONGEST_RUN: u64 = 1 << 20;

/// How many ids are read at first in a search for a separator.
const FIRST_SEARCH: u64 = 4096;

impl TokenFile {
    /// The length of the line that its documents lie on.
    pub fn extent(&self) -> u64 {
        (self.tokens + self.index().map_or(0, |index| index.documents)) * self.dtype.size()
    }

    /// The token that a piece's `entry` starts with, counted from 0.
    fn first_token(&self, entry: &Entry) -> u64 {
        entry.offset / self.dtype.size() - entry.line.saturating_sub(1)
    }

    /// What a message calls the place of a record, from its number or else its offset.
    pub fn position(&self, numbered: bool, at: u64) -> (&'static str, u64) {
        if numbered { ("record", at) } else { ("token", at / self.dtype.size() + 1) }
    }

    /// Adds to `piece` the documents of the `index` that start in `range`, which counts ids.
    fn read_indexed(
        &self,
        index: &Index,
        range: Range<u64>,
        limits: &Limits,
        piece: &mut Piece,
    ) -> Result<()> {
        let (size, mut own) = (self.dtype.size(), Vec::new());
        index.visit(1, range.clone(), |number, tokens| {
            own.extend((tokens.start + number >= range.start).then_some((number, tokens)));
        })?;
        let fits = |tokens: &Range<u64>| (tokens.end - tokens.start) * size <= limits.record_bytes;
        for run in own.chunk_by(|a, b| fits(&a.1) && fits(&b.1)) {
            let (first, before) = (run[0].1.start, piece.data.len());
            let last = if fits(&run[0].1) { run[run.len() - 1].1.end } else { first };
            let mut bytes = Vec::new();
            self.read(first..last, &mut bytes)?;
            if before == 0 {
                piece.data = bytes
            } else {
                piece.data.extend(bytes)
            }
            for (number, tokens) in run {
                let byte = |token: u64| before + ((token.min(last) - first) * size) as usize;
                let (offset, bytes) =
                    ((tokens.start + number) * size, byte(tokens.start)..byte(tokens.end));
                piece.faults.extend((!fits(tokens)).then(|| (offset, limits.large_record())));
                piece.entries.push(Entry { offset, line: number + 1, bytes });
            }
        }
        Ok(())
    }

    /// The tokens in `range` that follow `separator`, or that are it if it `opens` a document.
    fn separated(&self, range: Range<u64>, separator: Option<(i32, bool)>) -> Result<Vec<u64>> {
        let Some((separator, opens)) = separator else { return Ok(Vec::new()) };
        let back = u64::from(!opens);
        let first = range.start.saturating_sub(back);
        let ids = self.ids(first..range.end.saturating_sub(back))?.into_iter().zip(first + back..);
        Ok(ids.filter(|(id, _)| *id == separator).map(|(_, at)| at).collect())
    }

    /// Whether a run without a separator is cut at `token`, which is a multiple of [`LONGEST_RUN`].
    fn is_cut_at(&self, token: u64, separator: Option<(i32, bool)>) -> Result<bool> {
        let (mut end, mut step, start) = (token, FIRST_SEARCH, token.saturating_sub(LONGEST_RUN));
        while end > start {
            let from = end.saturating_sub(step).max(start);
            if !self.separated(from + 1..end + 1, separator)?.is_empty() {
                return Ok(false);
            }
            (end, step) = (from, 4 * step);
        }
        Ok(true)
    }

    /// The tokens in `range` at which a document starts, in a file without an index.
    fn starts(&self, range: Range<u64>, separator: Option<(i32, bool)>) -> Result<Vec<u64>> {
        let mut starts = self.separated(range.clone(), separator)?;
        for token in
            (range.start.next_multiple_of(LONGEST_RUN)..range.end).step_by(LONGEST_RUN as usize)
        {
            starts.extend(self.is_cut_at(token, separator)?.then_some(token));
        }
        starts.sort_unstable();
        starts.dedup();
        Ok(starts)
    }

    /// As [`TokenFile::read_indexed`], for a file without an index.
    fn read_bare(
        &self,
        range: Range<u64>,
        separator: Option<(i32, bool)>,
        piece: &mut Piece,
    ) -> Result<()> {
        let mut starts = self.starts(range.clone(), separator)?;
        // A separator at the very start ends no document.
        starts.retain(|&at| at > 0 || separator != self.head.first().map(|&id| (id, false)));
        let Some(&first) = starts.first() else { return Ok(()) };
        let (mut from, mut step) = (range.end, FIRST_SEARCH);
        let last = loop {
            let to = self.tokens.min(from + step);
            match self.starts(from..to, separator)?.first() {
                Some(&next) => break next,
                None if to == self.tokens => break to,
                None => (from, step) = (to, (4 * step).min(LONGEST_RUN / 4)),
            }
        };
        starts.push(last);
        self.read(first..last, &mut piece.data)?;
        let (size, byte) =
            (self.dtype.size(), |token: u64| ((token - first) * self.dtype.size()) as usize);
        let entry = |pair: &[u64]| Entry {
            offset: pair[0] * size,
            line: 0,
            bytes: byte(pair[0])..byte(pair[1]),
        };
        piece.entries = starts.windows(2).map(entry).collect();
        Ok(())
    }
}

impl TokenFiles {
    /// The field that holds a stored loss mask.
    pub const LOSS_MASK: Name = Name::new_inline("loss_mask");

    /// The documents that start in `range` of the line of the `file`th file.
    pub fn read_documents(
        &self,
        file: usize,
        range: &Range<u64>,
        limits: &Limits,
    ) -> Result<Piece> {
        let (own, mut piece) = (&self.files[file], Piece { file, ..Piece::default() });
        let range = range.start.div_ceil(own.dtype.size())..range.end.div_ceil(own.dtype.size());
        match own.index() {
            _ if range.is_empty() => {}
            Some(index) => own.read_indexed(index, range, limits, &mut piece)?,
            None => own.read_bare(range, self.separator(own), &mut piece)?,
        }
        Ok(piece)
    }

    /// The start of the first document, if no index bounds the cost of finding its end.
    pub fn first_ids(&self) -> Result<Option<Piece>> {
        let (file, mut data) = (&self.files[0], Vec::new());
        if file.index().is_some() || file.head.is_empty() {
            return Ok(None);
        }
        let head = file.head.len() as u64;
        let end = file.separated(2.min(head)..head, self.separator(file))?.first().copied();
        let bytes = 0..file.read(0..end.unwrap_or(head), &mut data)?.len();
        Ok(Some(Piece {
            data,
            entries: vec![Entry { offset: 0, line: 0, bytes }],
            ..Piece::default()
        }))
    }

    /// Whether any file has documents of several sentences.
    pub fn have_sentences(&self) -> bool {
        let kinds = self.files.iter().filter_map(|file| Some(&file.index()?.kind));
        kinds.into_iter().any(|kind| matches!(kind, IndexKind::Megatron(index) if index.is_split))
    }

    /// The `wanted` fields of one document. It gets `loss_mask` if the source is `masked`, and
    /// `sentence_ends` if it is `split`, so that the records of all its files are alike.
    pub fn decode(
        &self,
        piece: &Piece,
        entry: &Entry,
        wanted: &Fields,
        [masked, split]: [bool; 2],
    ) -> Result<Record> {
        let (file, mut ids) = (&self.files[piece.file], Vec::new());
        file.dtype.widen(piece.bytes(entry)?, &mut ids);
        let tokens = file.first_token(entry)..file.first_token(entry) + ids.len() as u64;
        let mut record = Record::of(INPUT_IDS, ids);
        if masked && wanted.contains(&Self::LOSS_MASK) {
            record.set(Self::LOSS_MASK, file.loss_mask(tokens)?);
        }
        if split
            && wanted.contains(&SENTENCE_ENDS)
            && let Some(Index { kind: IndexKind::Megatron(index), file, .. }) = file.index()
        {
            record.set(SENTENCE_ENDS, index.sentence_ends(file, entry.line - 1)?);
        }
        Ok(record)
    }
}
