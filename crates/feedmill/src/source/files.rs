//! Files as a source.

use std::ops::Range;
use std::path::Path;

use feedmill_core::random::hash;
use feedmill_core::{Fields, Place, Result, wording};
use feedmill_io::{Compression, Entry, Files, Format, Framing, Piece, Stream};

use super::{Layout, Origin, Part, Row, Source};
use crate::tally::Tally;

impl Source for Files {
    /// One compressed file makes streams of all, so that an epoch has a single order.
    fn layout(&self) -> Layout {
        let files = self.files();
        if files.iter().all(|file| file.compression == Compression::None) {
            return Layout::Line(0..files.last().map_or(0, |last| last.start + last.extent()));
        }
        let whole = |file| Part { file, records: 0..u64::MAX, weight: files[file].extent() };
        Layout::Streams((0..files.len()).map(whole).collect())
    }

    fn unit_bytes(&self) -> u64 {
        1
    }

    fn counts_records(&self) -> bool {
        false
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for range in ranges {
            pieces.extend(Files::read(self, range.clone())?);
        }
        Ok(pieces)
    }

    fn position(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.files()[piece.file].start + entry.offset
    }

    fn stream(&self, file: usize, stored_bytes: u64) -> Result<Stream> {
        Files::stream(self, file, stored_bytes)
    }

    fn decode(
        &self,
        piece: &Piece,
        entry: &Entry,
        wanted: &Fields,
        tally: &mut Tally,
    ) -> Result<Row> {
        let (record, replaced) = self.format().decode(&piece.data[entry.bytes.clone()], wanted)?;
        tally.replaced += replaced;
        Ok(Row::read(record, piece, entry))
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        hash(&piece.data[entry.bytes.clone()])
    }

    fn locate(&self, Origin { file, numbered, at }: Origin) -> Place {
        let line = if numbered { Ok(at) } else { self.line_at(file as usize, at) };
        let position = Some(line.map_or(("byte", at + 1), |line| ("line", line)));
        Place { path: self.files()[file as usize].object.path.clone(), position }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        let files = self.files();
        // The files are sorted, so the first and the last share what all share.
        let shared = |folder: &&Path| files[files.len() - 1].object.path.starts_with(folder);
        let folder = files[0].object.path.ancestors().skip(1).find(shared).unwrap_or(Path::new(""));
        let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into();
        files.iter().map(|file| (name(&file.object.path), file.object.size)).collect()
    }

    fn describe(&self) -> String {
        let files = self.files();
        let format = match (self.format(), self.framing()) {
            (Format::JsonLines, _) => "JSON lines",
            (Format::Text, Framing::Line) => "text, a document a line",
            (Format::Text, Framing::Block) => "text, a document a block",
            (Format::Text, Framing::File) => "text, a document a file",
        };
        let which = match files {
            [only] => only.object.path.display().to_string(),
            _ => wording::count(files.len() as u64, "file"),
        };
        let bytes = wording::count(files.iter().map(|file| file.object.size).sum(), "byte");
        format!("{which} ({format}; {bytes})")
    }
}
