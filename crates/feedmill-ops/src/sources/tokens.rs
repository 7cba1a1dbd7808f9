//! Token files as a source, with a record for each document.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::random::hash;
use feedmill_core::{Fields, Limits, Place, Result};
use feedmill_formats::tokens::{TokenFile, TokenFiles};
use feedmill_formats::{Entry, Piece};
use feedmill_op::Tally;
use feedmill_op::source::{Layout, Origin, RawEntry, Row, Source, describe, listing};
use feedmill_storage::fetch_all;

use super::line::{line_starts, within_files};
use crate::tokens::SENTENCE_ENDS;

/// About how many bytes a document has, where no index tells.
const USUAL_DOCUMENT_BYTES: u64 = 4096;

pub(crate) struct Tokens {
    files: Arc<TokenFiles>,
    /// Where each file starts on the line, and the last one ends.
    starts: Vec<u64>,
    /// Whether the records have a loss mask, and whether they have sentences.
    extras: [bool; 2],
    limits: Limits,
}

impl Tokens {
    pub fn new(files: TokenFiles, limits: Limits) -> Tokens {
        let starts = line_starts(files.files.iter().map(TokenFile::extent));
        let extras = [files.have_masks(), files.have_sentences()];
        Tokens { files: Arc::new(files), starts, extras, limits }
    }

    fn length(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }
}

impl Source for Tokens {
    fn layout(&self) -> Layout {
        Layout::Line(0..self.length())
    }

    fn is_remote(&self) -> bool {
        self.files.files[0].object().is_remote()
    }

    fn waits_to_decode(&self) -> bool {
        self.is_remote() && self.extras.contains(&true)
    }

    fn token_files(&self, wanted: &Fields) -> Result<Option<Arc<TokenFiles>>> {
        let needs_sentences = self.extras[1] && wanted.contains(&SENTENCE_ENDS);
        Ok((!needs_sentences).then(|| Arc::clone(&self.files)))
    }

    fn end_documents_with(&self, id: i32) {
        self.files.end_documents_with(id);
    }

    fn mean_record_bytes(&self) -> Option<u64> {
        Some(self.files.documents().map_or(USUAL_DOCUMENT_BYTES, |all| self.length() / all.max(1)))
    }

    fn stand_in(&self) -> Result<Option<Piece>> {
        self.files.first_ids()
    }

    fn holds_only_ids(&self) -> bool {
        true
    }

    fn read(&self, ranges: &[Range<u64>], _: &Fields) -> Result<Vec<Piece>> {
        fetch_all(self.is_remote(), &within_files(&self.starts, ranges), |(file, range)| {
            self.files.read_documents(*file, range, &self.limits)
        })
    }

    fn position(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.starts[piece.file] + entry.offset
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, _: &mut Tally) -> Result<Row> {
        Ok(Row::read(self.files.decode(piece, entry, wanted, self.extras)?, piece, entry))
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        hash(&piece.data[entry.bytes.clone()])
    }

    fn locate(&self, Origin { file, numbered, at }: Origin) -> Place {
        let file = &self.files.files[file as usize];
        Place { path: file.object().path.clone(), position: Some(file.position(numbered, at)) }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        listing(self.files.files.iter().map(TokenFile::object))
    }

    fn file_count(&self) -> usize {
        self.files.files.len()
    }

    fn describe(&self) -> String {
        describe(self.files.files.iter().map(TokenFile::object), "token ids")
    }
}
