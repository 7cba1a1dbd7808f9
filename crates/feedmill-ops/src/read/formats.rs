//! The reader for files of one format, and the arguments of `read` that belong to a format.

use std::sync::Arc;

use feedmill_core::{Error, Name, Result};
use feedmill_formats::{
    ArrayRecord, ColumnType, CsvOptions, Documents, Files, Format, Reading, Separator, Survey,
    table_reader,
};
use feedmill_op::source::Source;
use feedmill_op::{Builder, Literal, from_arg};

use super::{Kind, Read};
use crate::sources::Blocks;

/// What separates the cells of a row.
pub(super) struct Delimiter(u8);

from_arg!(Delimiter, "one ASCII character, and no quote or newline", "str", |value| {
    match value.as_str()?.as_bytes() {
        &[byte] if !b"\"\r\n".contains(&byte) => Some(Delimiter(byte)),
        _ => None,
    }
});

/// The types of CSV columns, by name.
pub(super) struct ColumnTypes(Vec<(Name, ColumnType)>);

from_arg!(
    ColumnTypes,
    "a dict that gives columns the type \"str\", \"int\", \"float\" or \"bool\"",
    "Mapping[str, str | type]",
    |value| {
        let Literal::Dict(items) = value else { return None };
        let pair = |(name, kind): &(Literal, Literal)| {
            Some((name.as_str()?.into(), ColumnType::named(kind.as_str()?)?))
        };
        items.iter().map(pair).collect::<Option<_>>().map(ColumnTypes)
    }
);

impl Read {
    /// The source for files of one format.
    pub(super) fn files(
        &self,
        survey: Survey,
        reading: &Reading,
        builder: &mut Builder,
    ) -> Result<Arc<dyn Source>> {
        self.check_arguments(Kind::Files(survey.format))?;
        Ok(match survey.format {
            Format::Parquet | Format::Arrow => {
                let reader = table_reader(survey.format, reading.limits)?;
                Arc::new(Blocks::new(survey.objects, reader)?)
            }
            Format::ArrayRecord => {
                let reader = Arc::new(ArrayRecord::new(&survey.objects, reading)?);
                Arc::new(Blocks::new(survey.objects, reader)?)
            }
            _ => {
                let csv = CsvOptions {
                    delimiter: self.delimiter.as_ref().map(|delimiter| delimiter.0),
                    quotes: self.quotes,
                    columns: self.columns.as_ref().map(|columns| columns.0.clone()),
                    types: self.types.as_ref().map_or(Vec::new(), |types| types.0.clone()),
                };
                let files = Files::new(survey, self.documents()?, &csv)?;
                for warning in files.warnings() {
                    builder.report.warn(warning);
                }
                if self.document.is_none() && self.separator.is_none() && files.differs_from_lines()
                {
                    builder.recorded.upgrade.require("read(..., document=\"line\")".into());
                }
                Arc::new(files)
            }
        })
    }

    /// What the arguments say that a document of plain text is.
    fn documents(&self) -> Result<Documents> {
        match (self.document, &self.separator) {
            (None, None) => Ok(Documents::Shown),
            (Some(framing), None) => Ok(Documents::Framed(framing)),
            (None, Some(line)) => Separator::new(line).map(Documents::Separated).ok_or_else(|| {
                Error::recipe("`separator` must be one short line that is not blank")
                    .hint("for documents between blank lines, pass `document=\"block\"` instead")
            }),
            (Some(_), Some(_)) => {
                Err(Error::recipe("`document` and `separator` both say where a document ends")
                    .hint("leave out `document`"))
            }
        }
    }

    /// Refuses an argument that the files, which are of `kind`, have no use for.
    pub(super) fn check_arguments(&self, kind: Kind) -> Result<()> {
        let text = (kind == Kind::Files(Format::Text), "plain text", "text");
        let csv = (matches!(kind, Kind::Files(Format::Csv | Format::Tsv)), "CSV and TSV", "csv");
        let examples =
            matches!(kind, Kind::Tfds | Kind::Files(Format::TfRecord | Format::ArrayRecord));
        let is_binary = matches!(
            kind,
            Kind::Tokens | Kind::Files(Format::Images | Format::Parquet | Format::Arrow)
        );
        let arguments = [
            ("encoding", self.encoding.is_some(), (!examples && !is_binary, "text", "text")),
            ("lists", self.lists.is_some(), (examples, "TFRecord and ArrayRecord", "tfrecord")),
            ("document", self.document.is_some(), text),
            ("separator", self.separator.is_some(), text),
            ("types", self.types.is_some(), csv),
            ("columns", self.columns.is_some(), csv),
            ("delimiter", self.delimiter.is_some(), csv),
            ("quotes", !self.quotes, csv),
        ];
        match arguments.into_iter().find(|&(_, given, (applies, ..))| given && !applies) {
            Some((name, _, (_, what, format))) => {
                // Only plain text may be of another format than it seems.
                let help = match (kind, name) {
                    (Kind::Files(Format::Text), _) => {
                        format!("`format=\"{format}\"` reads them as such")
                    }
                    (_, "columns") => "leave it out; `keep` selects fields".into(),
                    _ => "leave it out".into(),
                };
                Err(Error::recipe(format!("`{name}` is for {what}, which these files are not"))
                    .with_help(help))
            }
            None => Ok(()),
        }
    }
}
