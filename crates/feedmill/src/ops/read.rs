//! `read`, which finds the files and the reader for their format.

use std::sync::Arc;

use feedmill_core::{Error, Result};
use feedmill_io::{Files, Format, Framing, storage};

use crate::op::{Action, Build, Builder, Paths, choices, declare};

choices!(Format {
    "\"jsonl\"" => Format::JsonLines,
    "\"text\"" => Format::Text,
});

choices!(Framing {
    "\"line\"" => Framing::Line,
    "\"block\"" => Framing::Block,
    "\"file\"" => Framing::File,
});

declare! {
    /// Reads files as they are, in sorted order: JSON lines or plain text, also in gzip or zstd.
    ///
    /// A JSON line gives its own fields, and plain text gives the field `text`. It is an error if
    /// nothing matches, or if the files are of mixed formats.
    ///
    /// Example: `read("corpus/part-{0..1}.jsonl")`
    Read as "read" {
        /// Files, folders, globs or brace ranges.
        paths: Paths,
        /// By default it follows from each file's name and first bytes.
        format: Option<Format> = "None",
        /// What a document of plain text is: a line (the default), a block of lines between blank
        /// ones as in BERT's corpus layout, or a whole file.
        document: Option<Framing> = "None",
    }
}

impl Build for Read {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let objects = storage::list(&self.paths.0)?;
        let files = Files::new(objects, self.format, self.document.unwrap_or(Framing::Line))?;
        if self.document.is_some() && files.format() != Format::Text {
            let error = Error::recipe("`document` is for plain text, but these are JSON lines");
            return Err(error.hint("`format=\"text\"` reads them as plain text"));
        }
        Ok(Action::Source(Arc::new(files)))
    }
}
