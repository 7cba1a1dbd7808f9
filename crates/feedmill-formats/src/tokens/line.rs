//! All the ids of a source as one line, with the start and end tokens that its documents lack. Any
//! stretch of it can be read, with no table to build first.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::Result;
use feedmill_storage::fetch_all;

use super::file::TokenFile;
use super::index::Index;
use super::open::TokenFiles;

/// How many of a file's first documents show whether it has start and end tokens.
const JUDGED_DOCUMENTS: u64 = 64;

/// Of those, it is the ones that end within so many tokens. A few others, from all over the file, count too.
const JUDGED_TOKENS: u64 = 1 << 15;

/// The ids that go around each document.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wrapping {
    /// Those before it.
    pub start: Vec<i32>,
    /// Those after it.
    pub end: Vec<i32>,
    /// Whether a document that has them already gets no second ones.
    pub if_missing: bool,
}

impl Wrapping {
    /// Whether a document gets the start ids, and whether it gets the end ids. It has these `first` and
    /// `last` ids.
    pub fn adds(&self, first: &[i32], last: &[i32]) -> [bool; 2] {
        let Wrapping { start, end, if_missing } = self;
        [(start, first.starts_with(start)), (end, last.ends_with(end))]
            .map(|(ids, has)| !(ids.is_empty() || has && *if_missing))
    }

    /// How many ids at each end of a document [`Wrapping::adds`] needs to see.
    pub fn reach(&self) -> usize {
        self.start.len().max(self.end.len())
    }
}

/// A run of one document's tokens in a [`TokenBuffer`].
#[derive(Clone, Copy)]
pub struct LinePiece {
    /// Where it ends in the buffer.
    pub end: usize,
    /// The file's index in its source.
    pub file: u32,
    /// Whether `at` is the document's number, from 1. If not, it is the run's offset in bytes.
    pub numbered: bool,
    /// The number or the offset.
    pub at: u64,
}

/// What has been read of a line.
#[derive(Default)]
pub struct TokenBuffer {
    /// The ids.
    pub ids: Vec<i32>,
    /// If it is not `None`, whether each of them has a loss.
    pub mask: Option<Vec<bool>>,
    /// The runs that they consist of.
    pub pieces: Vec<LinePiece>,
    /// The stored bytes that they came from.
    pub bytes: u64,
    stored: Vec<u8>,
    documents: Vec<(u64, Range<u64>)>,
}

impl TokenBuffer {
    /// No ids yet, with room for so many `tokens`, and a mask if they are `masked`.
    pub fn new(tokens: usize, masked: bool) -> TokenBuffer {
        let mask = masked.then(|| Vec::with_capacity(tokens));
        TokenBuffer { ids: Vec::with_capacity(tokens), mask, ..TokenBuffer::default() }
    }
}

/// The ids of all files, end to end.
pub struct TokenLine {
    files: Arc<TokenFiles>,
    wrapping: Wrapping,
    /// What each file's documents get, as [`Wrapping::adds`] says it.
    added: Vec<[bool; 2]>,
    /// Where each file starts on the line, and the last one ends.
    starts: Vec<u64>,
}

impl TokenLine {
    /// The line of `files`, or else why there is none: where a token falls on it would then depend on
    /// all the documents before.
    pub fn new(files: &Arc<TokenFiles>, wrapping: &Wrapping) -> Result<Result<TokenLine, String>> {
        let judge = |file: &TokenFile| match file.index() {
            Some(index) => judge_indexed(file, index, wrapping),
            None => Ok(judge_bare(file, files.separator(file), wrapping)),
        };
        let judged = fetch_all(files.files[0].object().is_remote(), &files.files, judge)?;
        let (files, wrapping) = (Arc::clone(files), wrapping.clone());
        let mut line = TokenLine { files, wrapping, added: Vec::new(), starts: vec![0] };
        for (at, added) in judged.into_iter().enumerate() {
            let file = &line.files.files[at];
            match added {
                Ok(added) => line.added.push(added),
                Err(why) => return Ok(Err(format!("in {}, {why}", file.path().display()))),
            }
            let [start, end] = line.added_to(at);
            let added =
                (start.len() + end.len()) as u64 * file.index().map_or(0, |it| it.documents);
            line.starts.push(line.starts[at] + file.tokens + added);
        }
        Ok(Ok(line))
    }

    /// The files.
    pub fn files(&self) -> &TokenFiles {
        &self.files
    }

    /// The number of tokens.
    pub fn tokens(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The ids that are put before and after each document of the `file`th file.
    fn added_to(&self, file: usize) -> [&[i32]; 2] {
        let ([start, end], Wrapping { start: before, end: after, .. }) =
            (self.added[file], &self.wrapping);
        [if start { before } else { &[] }, if end { after } else { &[] }]
    }

    /// Appends the tokens in `range` of the line.
    pub fn read(&self, range: Range<u64>, out: &mut TokenBuffer) -> Result<()> {
        let first = self.starts[1..].partition_point(|&end| end <= range.start);
        for at in (first..self.added.len()).take_while(|&at| self.starts[at] < range.end) {
            let (start, end) = (self.starts[at], self.starts[at + 1]);
            let own = range.start.saturating_sub(start)..range.end.min(end) - start;
            match self.files.files[at].index() {
                _ if own.is_empty() => {}
                Some(index) => self.read_indexed(at, index, own, out)?,
                None => self.read_bare(at, own, out)?,
            }
        }
        Ok(())
    }

    fn read_indexed(
        &self,
        at: usize,
        index: &Index,
        range: Range<u64>,
        out: &mut TokenBuffer,
    ) -> Result<()> {
        let (file, [start, end]) = (&self.files.files[at], self.added_to(at));
        let (before, added) = (start.len() as u64, (start.len() + end.len()) as u64);
        let TokenBuffer { ids, mask, pieces, bytes, stored, documents } = out;
        documents.clear();
        index.visit(added, range.clone(), |number, tokens| documents.push((number, tokens)))?;
        // What lies in `range` of so many places from `first` on, counted from there.
        let within = |first: u64, places: u64| {
            let clamp = |place: u64| place.saturating_sub(first).min(places);
            clamp(range.start)..clamp(range.end)
        };
        let own = |(number, tokens): &(u64, Range<u64>)| {
            let part = within(tokens.start + added * number + before, tokens.end - tokens.start);
            tokens.start + part.start..tokens.start + part.end
        };
        let (Some(first), Some(last)) = (documents.first(), documents.last()) else {
            return Ok(());
        };
        let (read, size, length) = (own(first).start..own(last).end, file.dtype.size(), ids.len());
        let stored = file.read(read.start..read.end.max(read.start), stored)?;
        // A start or end token has the loss of its neighbour, which may lie outside the range.
        let near = read.start.saturating_sub(1)..file.tokens.min(read.end + 1);
        let losses = mask.as_ref().map(|_| file.loss_mask(near.clone())).transpose()?;
        for document @ (number, tokens) in &*documents {
            let (part, place) = (own(document), tokens.start + added * number);
            let of =
                |token: u64| ((token.saturating_sub(read.start) * size) as usize).min(stored.len());
            let around = [(start, place), (end, place + before + (tokens.end - tokens.start))];
            let [start, end] = around.map(|(ids, first)| {
                let part = within(first, ids.len() as u64);
                &ids[part.start as usize..part.end as usize]
            });
            let done = ids.len();
            ids.extend_from_slice(start);
            file.dtype.widen(&stored[of(part.start)..of(part.end)], ids);
            ids.extend_from_slice(end);
            if let Some((mask, losses)) = mask.as_mut().zip(losses.as_ref()) {
                let loss =
                    |token: u64| losses.get(token.wrapping_sub(near.start) as usize) == Some(&true);
                mask.extend(start.iter().map(|_| loss(tokens.start)));
                mask.extend(part.map(loss));
                mask.extend(end.iter().map(|_| loss(tokens.end.wrapping_sub(1))));
            }
            if ids.len() > done {
                pieces.push(LinePiece {
                    end: ids.len(),
                    file: at as u32,
                    numbered: true,
                    at: number + 1,
                });
            }
        }
        *bytes += stored.len() as u64;
        match (ids.len() - length) as u64 == range.end - range.start {
            true => Ok(()),
            false => Err(super::index::disagrees(&index.file.object, "its pages are out of order")),
        }
    }

    fn read_bare(&self, at: usize, range: Range<u64>, out: &mut TokenBuffer) -> Result<()> {
        let (file, done) = (&self.files.files[at], out.ids.len());
        let stored = file.read(range.clone(), &mut out.stored)?;
        file.dtype.widen(stored, &mut out.ids);
        out.bytes += stored.len() as u64;
        if let Some(mask) = &mut out.mask {
            mask.extend(file.loss_mask(range.clone())?);
        }
        let (ids, mut start) = (&out.ids[done..], 0);
        let mut close = |end: usize| {
            if end > start {
                let offset = (range.start + start as u64) * file.dtype.size();
                out.pieces.push(LinePiece {
                    end: done + end,
                    file: at as u32,
                    numbered: false,
                    at: offset,
                });
                start = end;
            }
        };
        if let Some((separator, opens)) = self.files.separator(file) {
            // Whole blocks are compared at once, and few hold a separator.
            for (block, first) in ids.chunks(64).zip((0..).step_by(64)) {
                if block.iter().fold(false, |found, &id| found | (id == separator)) {
                    let places = block.iter().zip(first..).filter(|(id, _)| **id == separator);
                    places.for_each(|(_, at)| close(at + usize::from(!opens)));
                }
            }
        }
        close(ids.len());
        Ok(())
    }
}

/// What a file's documents get, or else why they cannot all get the same.
type Judgement = Result<[bool; 2], &'static str>;

fn judge_indexed(file: &TokenFile, index: &Index, wrapping: &Wrapping) -> Result<Judgement> {
    if !wrapping.if_missing || wrapping.reach() == 0 {
        return Ok(Ok(wrapping.adds(&[], &[])));
    }
    let starts = index.read(0..index.documents.min(JUDGED_DOCUMENTS))?;
    let starts = &starts[..starts.partition_point(|&at| at <= JUDGED_TOKENS)];
    let ids = file.ids(0..starts[starts.len() - 1])?;
    let documents = starts.windows(2).map(|pair| &ids[pair[0] as usize..pair[1] as usize]);
    let mut verdicts: Vec<_> =
        documents.filter(|ids| !ids.is_empty()).map(|ids| wrapping.adds(ids, ids)).collect();
    let (reach, places) = (wrapping.reach() as u64, if file.object().is_remote() { 1 } else { 16 });
    for place in (0..=places).filter(|_| index.documents >= starts.len() as u64) {
        let number = (index.documents - 1) * place / places;
        if let [start, end] = index.read(number..number + 1)?[..]
            && start < end
        {
            let reach = reach.min(end - start);
            verdicts.push(
                wrapping.adds(&file.ids(start..start + reach)?, &file.ids(end - reach..end)?),
            );
        }
    }
    let mut verdicts = verdicts.into_iter();
    let first = verdicts.next().unwrap_or(wrapping.adds(&[], &[]));
    Ok(match verdicts.all(|other| other == first) {
        true => Ok(first),
        false => Err("only some documents have their start or end token"),
    })
}

fn judge_bare(file: &TokenFile, separator: Option<(i32, bool)>, wrapping: &Wrapping) -> Judgement {
    // The file may start within a document, so the one to go by lies beside its first separator.
    let is_separator = |id: &i32| separator.is_some_and(|(separator, _)| *id == separator);
    let (head, own) = (&file.head[..], separator.as_slice().first().map(|it| [it.0]));
    let own = own.as_ref().map_or(&[][..], |own| own);
    let found = head.iter().skip(1).position(is_separator).map(|at| at + 1);
    let adds = match separator {
        Some((_, true)) => wrapping.adds(own, &head[..found.unwrap_or(0)]),
        _ => wrapping.adds(
            found.and_then(|at| head.get(at + 1..)).filter(|it| !it.is_empty()).unwrap_or(head),
            own,
        ),
    };
    match adds {
        [false, false] => Ok(adds),
        _ if file.tokens == 0 => Ok([false, false]),
        [true, _] => Err("the documents lack their start token, and no index says where they are"),
        _ => Err("the documents lack their end token, and no index says where they are"),
    }
}
