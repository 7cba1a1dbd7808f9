//! `read`, which finds the files and the reader for their format.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_core::{Error, Result};
use feedmill_io::storage::{self, Object};
use feedmill_io::write::Written;
use feedmill_io::{Arrow, Files, Format, Framing, Parquet, Survey};
use feedmill_page::Format as Ocr;

use crate::op::{Action, Build, Builder, FolderPath, Paths, choices, declare};
use crate::source::{Arrays, Blocks, Images, PageFiles, PagePlaces, Source};

/// What `format=` can name.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A format that one file's name or first bytes can show.
    Files(Format),
    Pages(PageFiles),
}

choices!(Kind {
    "\"jsonl\"" => Kind::Files(Format::JsonLines),
    "\"text\"" => Kind::Files(Format::Text),
    "\"images\"" => Kind::Files(Format::Images),
    "\"parquet\"" => Kind::Files(Format::Parquet),
    "\"arrow\"" => Kind::Files(Format::Arrow),
    "\"textract\"" => Kind::Pages(PageFiles::Ocr(Ocr::Textract)),
    "\"hocr\"" => Kind::Pages(PageFiles::Ocr(Ocr::Hocr)),
    "\"alto\"" => Kind::Pages(PageFiles::Ocr(Ocr::Alto)),
    "\"tesseract\"" => Kind::Pages(PageFiles::Ocr(Ocr::Tesseract)),
    "\"sagemaker\"" => Kind::Pages(PageFiles::Manifests),
});

choices!(Framing {
    "\"line\"" => Framing::Line,
    "\"block\"" => Framing::Block,
    "\"file\"" => Framing::File,
});

declare! {
    /// Reads files as they are, in sorted order: JSON lines, plain text or images.
    ///
    /// A JSON line gives its own fields, and plain text gives the field `text`. It is an error if
    /// nothing matches, or if the files are of mixed formats.
    ///
    /// Example: `read("corpus/part-{0..1}.jsonl")`
    Read as "read" {
        /// Files, folders, globs or brace ranges.
        paths: Paths,
        /// By default it follows from each file's name and first bytes.
        format: Option<Kind> = "None",
        /// What a document of plain text is: a line (the default), a block of lines between blank
        /// ones as in BERT's corpus layout, or a whole file.
        document: Option<Framing> = "None",
        /// The folder that holds a SageMaker manifest's Textract results. Without it, each
        /// reference is read from where it points.
        textract_path: Option<FolderPath> = "None",
        /// The start of the S3 keys that `textract_path` stands for.
        textract_prefix: String = "\"\"",
        /// The folder that holds the pages' images. Without it, they are where the manifest says,
        /// or else beside the OCR files.
        images_path: Option<FolderPath> = "None",
        /// The start of the S3 keys that `images_path` stands for.
        images_prefix: String = "\"\"",
    }
}

impl Build for Read {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let mut objects = storage::list(&self.paths.0)?;
        let commits: BTreeMap<_, _> = objects.iter().filter_map(Object::commit).collect();
        builder.commits.extend(commits.into_iter().map(|(name, at)| (name.into(), at.into())));
        let written = Written::find(&mut objects)?;
        builder.ids.read(&written, &objects);
        if self.format.is_none()
            && let Some(arrays) = Arrays::find(&objects, &written)?
        {
            return Ok(Action::Source(Arc::new(arrays)));
        }
        self.source(objects).map(Action::Source)
    }
}

impl Read {
    /// The source for what was listed. A folder that says what it holds is recognised first.
    fn source(&self, objects: Vec<Object>) -> Result<Arc<dyn Source>> {
        let places = self.page_places();
        let pages = match self.format {
            Some(Kind::Pages(files)) => Some(files),
            None if self.document.is_none() => places.recognise(&objects)?,
            _ => None,
        };
        if let Some(files) = pages {
            return Ok(Arc::new(places.open(objects, files)?));
        }
        places.check_unused()?;
        let may_be = |kind| self.format.is_none_or(|format| format == kind);
        if may_be(Kind::Files(Format::Images)) && Images::are_listed(&objects) {
            let open = |list| self.files(Survey::new(vec![list], None)?);
            return Ok(Arc::new(Images::listed(objects, open)?));
        }
        let format = if let Some(Kind::Files(format)) = self.format { Some(format) } else { None };
        self.files(Survey::new(objects, format)?)
    }

    fn page_places(&self) -> PagePlaces<'_> {
        PagePlaces {
            textract_path: self.textract_path.as_ref().map(|path| path.0.as_str()),
            textract_prefix: &self.textract_prefix,
            images_path: self.images_path.as_ref().map(|path| path.0.as_str()),
            images_prefix: &self.images_prefix,
        }
    }

    /// The source for files of one format.
    fn files(&self, survey: Survey) -> Result<Arc<dyn Source>> {
        if self.document.is_some() && survey.format != Format::Text {
            let format = survey.format.name();
            let error =
                Error::recipe(format!("`document` is for plain text, but this is {format}"));
            return Err(error.hint("`format=\"text\"` reads the files as plain text"));
        }
        Ok(match survey.format {
            Format::Images => Arc::new(Images::in_classes(survey.objects)?),
            Format::Parquet => Arc::new(Blocks::new(survey.objects, Arc::<Parquet>::default())?),
            Format::Arrow => Arc::new(Blocks::new(survey.objects, Arc::<Arrow>::default())?),
            _ => Arc::new(Files::new(survey, self.document.unwrap_or(Framing::Line))?),
        })
    }
}
