//! `read`, which finds the files and the reader for their format.

mod formats;

use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_core::Result;
use feedmill_core::text::Encoding;
use feedmill_io::storage::{self, Object};
use feedmill_io::write::Written;
use feedmill_io::{Format, Framing, Reading, Survey, Tfds};
use feedmill_page::Format as Ocr;

use self::formats::{ColumnTypes, Delimiter};
use crate::op::{Action, Build, Builder, FolderPath, OneOrMany, Paths, choices, declare};
use crate::source::{Arrays, Blocks, Images, PageFiles, PagePlaces, Source, coco, folders};

/// What `format=` can name.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A format that one file's name or first bytes can show.
    Files(Format),
    Pages(PageFiles),
    Coco,
    Tfds,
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
    "\"csv\"" => Kind::Files(Format::Csv),
    "\"tsv\"" => Kind::Files(Format::Tsv),
    "\"tfrecord\"" => Kind::Files(Format::TfRecord),
    "\"array_record\"" => Kind::Files(Format::ArrayRecord),
    "\"webdataset\"" => Kind::Files(Format::WebDataset),
    "\"tfds\"" => Kind::Tfds,
    "\"coco\"" => Kind::Coco,
});

declare! {
    /// Reads files as they are, in sorted order.
    ///
    /// It opens JSON lines, plain text, CSV and TSV, Parquet, Arrow, TFRecord, ArrayRecord,
    /// WebDataset, image folders, COCO captions, OCR pages, `.npy`, and the folders that TFDS and
    /// Hugging Face `datasets` prepare. It is an error if nothing matches, or if the files are of
    /// mixed formats.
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
        /// The folder that holds the images of OCR pages or of COCO captions. Without it, they are
        /// where the manifest says, or else nearby.
        images_path: Option<FolderPath> = "None",
        /// The start of the S3 keys that `images_path` stands for.
        images_prefix: String = "\"\"",
        /// The split of a data set's folder. For TFDS it may be sliced, as in `train[:90%]+test`.
        split: Option<String> = "None",
        /// The names of the columns of CSV or TSV that has no header.
        columns: Option<OneOrMany> = "None",
        /// What separates the cells of CSV. By default the header shows it.
        delimiter: Option<Delimiter> = "None",
        /// Whether `"` quotes a cell of CSV or TSV. If not, it is plain text.
        quotes: bool = "True",
        /// The encoding of text that has no byte-order mark, by Python's name or the web's. By
        /// default it is UTF-8.
        encoding: Option<Encoding> = "None",
        /// The features of a `tf.Example` that are lists even where they hold one value. By
        /// default the first records show them.
        lists: Option<OneOrMany> = "None",
        /// A line that ends a document of plain text, such as `<|endoftext|>`.
        separator: Option<String> = "None",
        /// The types of CSV columns by name, as in `{"version": "str"}`. By default the first rows
        /// show them.
        types: Option<ColumnTypes> = "None",
    }
}

impl Build for Read {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let mut objects = storage::list(&self.paths.0)?;
        let commits: BTreeMap<_, _> = objects.iter().filter_map(Object::commit).collect();
        builder.commits.extend(commits.into_iter().map(|(name, at)| (name.into(), at.into())));
        objects.iter().filter_map(Object::alarm).take(1).for_each(|it| builder.report.listen(it));
        let written = Written::find(&mut objects)?;
        builder.ids.read(&written, &objects);
        if self.format.is_none()
            && let Some(arrays) = Arrays::find(&objects, &written)?
        {
            return Ok(Action::Source(Arc::new(arrays)));
        }
        self.source(objects, builder).map(Action::Source)
    }
}

impl Read {
    /// The source for what was listed. A folder that says what it holds is recognised first.
    fn source(&self, mut objects: Vec<Object>, builder: &mut Builder) -> Result<Arc<dyn Source>> {
        let reading = &Reading {
            encoding: self.encoding.unwrap_or_default(),
            lists: self.lists.as_ref().map_or(Vec::new(), |lists| lists.0.clone()),
            limits: builder.limits,
        };
        let is = |kind, shown: bool| self.format.map_or(shown, |format| format == kind);
        let places = self.page_places();
        if is(Kind::Tfds, Tfds::is_in(&objects)) {
            places.check_unused().and_then(|()| self.check_arguments(Kind::Tfds))?;
            return Ok(match Tfds::open(&objects, self.split.as_deref(), reading)? {
                Tfds::TfRecord(files) => Arc::new(files),
                Tfds::ArrayRecord(shards, reader) => {
                    Arc::new(Blocks::of_runs(shards, Arc::new(reader)))
                }
            });
        }
        if let Some(split) = &self.split {
            objects = folders::pick_split(objects, split)?;
        } else if self.paths.0.len() == 1 && !self.paths.0[0].contains('{') {
            folders::mixed_splits(&objects).into_iter().for_each(|it| builder.report.warn(it));
        }
        if is(Kind::Coco, self.format.is_none() && coco::is_shown(&objects, reading)?) {
            self.check_arguments(Kind::Coco)?;
            return Ok(Arc::new(
                coco::open(&objects, places.images_path, reading)?.within(&reading.limits),
            ));
        }
        let pages = match self.format {
            Some(Kind::Pages(files)) => Some(files),
            None if self.document.is_none() => places.recognise(&objects, reading)?,
            _ => None,
        };
        if let Some(files) = pages {
            self.check_arguments(Kind::Pages(files))?;
            return Ok(Arc::new(places.open(objects, files, reading)?));
        }
        places.check_unused()?;
        if is(Kind::Files(Format::Images), true) && Images::are_listed(&objects) {
            let open = |list| {
                self.files(Survey::new(vec![list], None, reading)?, reading, &mut builder.report)
            };
            return Ok(Arc::new(Images::listed(objects, open)?.within(&reading.limits)));
        }
        let format = if let Some(Kind::Files(format)) = self.format { Some(format) } else { None };
        let survey = Survey::new(folders::saved_arrow(objects)?, format, reading)?;
        self.files(survey, reading, &mut builder.report)
    }

    fn page_places(&self) -> PagePlaces<'_> {
        PagePlaces {
            textract_path: self.textract_path.as_ref().map(|path| path.0.as_str()),
            textract_prefix: &self.textract_prefix,
            images_path: self.images_path.as_ref().map(|path| path.0.as_str()),
            images_prefix: &self.images_prefix,
        }
    }
}
