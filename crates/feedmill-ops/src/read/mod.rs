//! `read`, which finds the files and the reader for their format.

mod formats;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::text::Encoding;
use feedmill_core::{DType, Error, Result};
use feedmill_formats::data_files::{
    Captions, Classes, DataFiles, FileChoice, Partitions, ReadOptions,
};
use feedmill_formats::tokens::{IdType, TokenFiles, TokenOptions, without_format};
use feedmill_formats::write::{ShardFormat, Written};
use feedmill_formats::{Format, Framing, Reading, Survey, Tfds, is_fatal};
use feedmill_op::source::Source;
use feedmill_op::{
    Action, Builder, FolderPath, FromArg, Literal, OneOrMany, Paths, builds, choices, declare,
    from_arg,
};
use feedmill_page::OcrFormat;
use feedmill_storage::Object;

use self::formats::{ColumnTypes, Delimiter};
use crate::sources::{Arrays, Blocks, Images, PageFiles, PagePlaces, Partitioned, Tokens, coco};

/// What `format=` can name.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A format that one file's name or first bytes can show.
    Files(Format),
    Pages(PageFiles),
    Coco,
    Tfds,
    Megatron,
    Tokens,
}

choices!(Kind {
    "jsonl" => Kind::Files(Format::JsonLines),
    "text" => Kind::Files(Format::Text),
    "images" => Kind::Files(Format::Images),
    "parquet" => Kind::Files(Format::Parquet),
    "arrow" => Kind::Files(Format::Arrow),
    "textract" => Kind::Pages(PageFiles::Ocr(OcrFormat::Textract)),
    "hocr" => Kind::Pages(PageFiles::Ocr(OcrFormat::Hocr)),
    "alto" => Kind::Pages(PageFiles::Ocr(OcrFormat::Alto)),
    "tesseract" => Kind::Pages(PageFiles::Ocr(OcrFormat::Tesseract)),
    "sagemaker" => Kind::Pages(PageFiles::Manifests),
    "csv" => Kind::Files(Format::Csv),
    "tsv" => Kind::Files(Format::Tsv),
    "tfrecord" => Kind::Files(Format::TfRecord),
    "array_record" => Kind::Files(Format::ArrayRecord),
    "webdataset" => Kind::Files(Format::WebDataset),
    "tfds" => Kind::Tfds,
    "coco" => Kind::Coco,
    "megatron" => Kind::Megatron,
    "tokens" => Kind::Tokens,
});

/// The type of bare ids.
struct StoredIdType(IdType);

from_arg!(StoredIdType, "a type of whole numbers, such as \"uint16\"", "str | type", |value| {
    IdType::new(DType::from_name(value.as_str()?)?).map(StoredIdType)
});

/// The names of classes, in label order.
struct ClassList(Vec<String>);

from_arg!(ClassList, "a list of class names", "Sequence[str]", |value| {
    value.items()?.iter().map(String::from_arg).collect::<Option<_>>().map(ClassList)
});

declare! {
    /// Reads files as they are, in sorted order.
    ///
    /// It opens JSON lines, plain text, CSV and TSV, Parquet, Arrow, TFRecord, ArrayRecord,
    /// WebDataset, image folders, COCO captions, OCR pages, `.npy`, token files, and the folders that
    /// TFDS and Hugging Face `datasets` prepare. It is an error if nothing matches, or if a folder or a
    /// glob holds several splits or formats and none is chosen.
    ///
    /// Example: `read("corpus/part-{0..1}.jsonl")`
    Read as "read" {
        /// Files, folders, globs or brace ranges.
        paths: Paths,
        /// The files' format, which also picks its files from mixed ones. By default it follows
        /// from each file's name and first bytes.
        format: Option<Kind> = "None",
        /// What a document of plain text is: a line, a block of lines between blank ones as in
        /// BERT's corpus layout, or a whole file. By default it is a file of source code or
        /// Markdown, an article of WikiExtractor's output, and else a line.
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
        /// The split to read, as Hugging Face `datasets` finds them, or `"all"` for all together.
        /// For TFDS it may be sliced, as in `train[:90%]+test`.
        split: Option<String> = "None",
        /// The names of the columns of CSV or TSV that has no header.
        columns: Option<OneOrMany> = "None",
        /// What separates the cells of CSV. By default the header shows it.
        delimiter: Option<Delimiter> = "None",
        /// Whether `"` quotes a cell of CSV or TSV. If not, it is plain text.
        quotes: bool = "True",
        /// The encoding of text that has no byte-order mark, by a label of the Encoding Standard.
        /// By default it is UTF-8.
        encoding: Option<Encoding> = "None",
        /// The features of a `tf.Example` that are lists even where they hold one value. By
        /// default the first records show them.
        lists: Option<OneOrMany> = "None",
        /// A line that ends a document of plain text, such as `<|endoftext|>`.
        separator: Option<String> = "None",
        /// The types of CSV columns by name, as in `{"version": "str"}`: `"str"`, `"int"`,
        /// `"float"` or `"bool"`. By default the first rows show them.
        types: Option<ColumnTypes> = "None",
        /// A config of the data set's card. By default it is the card's default config.
        config: Option<String> = "None",
        /// The names of the images' class folders in label order, or `[]` for no labels. By default
        /// they are sorted over all splits.
        classes: Option<ClassList> = "None",
        /// For `format="tokens"`, the type of ids that have no header, such as "uint16".
        dtype: Option<StoredIdType> = "None",
        /// For `format="tokens"`, the id that ends a document. By default it is the task's end token.
        eos: Option<i32> = "None",
    }
}

builds!(Read, |mut op, builder| {
    let mut data = DataFiles::find(&op.paths.0, op.choice())?;
    op.follow(&data.options)?;
    data.passed_over.drain(..).for_each(|note| builder.report.pass_over(note));
    let objects = &mut data.objects;
    let commits: BTreeMap<_, _> = objects.iter().filter_map(Object::commit).collect();
    let commits = commits.into_iter().map(|(name, at)| (name.into(), at.into()));
    builder.recorded.commits.extend(commits);
    if let Some(slot) = objects.iter().find_map(Object::warning_slot) {
        builder.report.listen(slot);
    }
    let written = Written::find(objects)?;
    builder.recorded.paths.extend(objects);
    builder.recorded.stamps.extend(objects);
    builder.ids.read(&written, objects);
    let (source, partitions): (Arc<dyn Source>, _) = match op.token_files(&data, &written)? {
        Some(files) => (Arc::new(Tokens::new(files, builder.limits)), None),
        None => {
            let (partitions, first) = (Partitions::of(&data)?, data.objects[0].path.clone());
            let source = op.records(data, &written, builder);
            (source.map_err(|error| with_advice_on_ids(error, &first))?, partitions)
        }
    };
    if op.classes.as_ref().is_some_and(|classes| classes.0 != source.classes()) {
        let cause = "`classes` is for images in class folders, which these files are not";
        return Err(Error::recipe(cause));
    }
    Ok(Action::Source(match partitions {
        Some(partitions) => Arc::new(Partitioned::new(source, partitions)),
        None => source,
    }))
});

/// `error`, with advice on token files if it says that the `first` file makes no sense.
fn with_advice_on_ids(error: Error, first: &Path) -> Error {
    let is_unread = error.place().is_some_and(|place| place.path == first) && !is_fatal(&error);
    let is_array =
        first.extension().is_some_and(|it| it == "npy") && !error.cause().contains("is no `.npy`");
    match without_format(first).filter(|_| is_unread && !is_array && !error.cause().contains("LFS"))
    {
        Some(help) => Error::data("the file's format is not recognised").in_file(first).hint(help),
        None => error,
    }
}

impl Read {
    /// The token files among `data`, if that is what they are.
    fn token_files(&self, data: &DataFiles, written: &[Written]) -> Result<Option<TokenFiles>> {
        let options = TokenOptions {
            are_megatron: self.format == Some(Kind::Megatron),
            are_bare: self.format == Some(Kind::Tokens),
            dtype: self.dtype.as_ref().map(|dtype| dtype.0),
            eos: self.eos,
        };
        if !options.are_bare && (options.dtype.is_some() || options.eos.is_some()) {
            return Err(Error::recipe("`dtype` and `eos` are for bare token ids")
                .hint("add `format=\"tokens\"`"));
        } else if self.format.is_some() && !self.choice().are_tokens
            || written.iter().any(|set| set.manifest.format == ShardFormat::Npy)
        {
            return Ok(None);
        }
        let files = TokenFiles::open(&data.objects, options)?;
        if files.is_some() {
            self.page_places().check_unused().and_then(|()| self.check_arguments(Kind::Tokens))?;
        }
        Ok(files)
    }

    /// The source for any other files, of which some may belong to the `written` data sets.
    fn records(
        &self,
        data: DataFiles,
        written: &[Written],
        builder: &mut Builder,
    ) -> Result<Arc<dyn Source>> {
        let arrays = if self.format.is_none_or(|it| it == Kind::Tokens) {
            Arrays::find(&data.objects, written)?
        } else {
            None
        };
        match arrays {
            Some(arrays) => Ok(Arc::new(arrays)),
            None => self.source(data, builder),
        }
    }

    fn choice(&self) -> FileChoice<'_> {
        FileChoice {
            split: self.split.as_deref(),
            config: self.config.as_deref(),
            format: if let Some(Kind::Files(format)) = self.format { Some(format) } else { None },
            may_be_tfds: self.format.is_none_or(|format| format == Kind::Tfds),
            are_tokens: matches!(self.format, Some(Kind::Megatron | Kind::Tokens)),
            classes: self.classes.as_ref().map_or(&[], |classes| &classes.0),
        }
    }

    /// Fills in the arguments that a card sets and the user did not.
    fn follow(&mut self, card: &ReadOptions) -> Result<()> {
        fn fill<T: FromArg>(
            argument: &mut Option<T>,
            name: &str,
            text: Option<&String>,
        ) -> Result<()> {
            if let Some(text) = text.filter(|_| argument.is_none()) {
                let unknown =
                    || Error::data(format!("the card's `{text}` is no `{name}` that `read` knows"));
                *argument = Some(T::from_arg(&Literal::Str(text.clone())).ok_or_else(unknown)?);
            }
            Ok(())
        }
        fill(&mut self.delimiter, "delimiter", card.delimiter.as_ref())?;
        fill(&mut self.encoding, "encoding", card.encoding.as_ref())?;
        fill(&mut self.document, "document", card.document.as_ref())?;
        let names =
            |names: &Vec<String>| OneOrMany(names.iter().map(|it| it.as_str().into()).collect());
        self.columns = self.columns.take().or(card.columns.as_ref().map(names));
        self.quotes &= !card.has_no_quotes;
        Ok(())
    }

    /// The source for the files. A folder that says what it holds is recognised first.
    fn source(&self, mut data: DataFiles, builder: &mut Builder) -> Result<Arc<dyn Source>> {
        let reading = &Reading {
            encoding: self.encoding.unwrap_or_default(),
            lists: self.lists.as_ref().map_or(Vec::new(), |lists| lists.0.clone()),
            limits: builder.limits,
        };
        let is = |kind, shown: bool| self.format.map_or(shown, |format| format == kind);
        let (places, objects) = (self.page_places(), &data.objects);
        if is(Kind::Tfds, Tfds::is_in(objects)) {
            places.check_unused().and_then(|()| self.check_arguments(Kind::Tfds))?;
            return Ok(match Tfds::open(objects, self.split.as_deref(), reading)? {
                Tfds::TfRecord(files) => Arc::new(*files),
                Tfds::ArrayRecord(shards, reader) => {
                    Arc::new(Blocks::of_runs(shards, Arc::new(reader)))
                }
            });
        }
        if is(Kind::Coco, self.format.is_none() && coco::is_shown(objects, reading)?) {
            self.check_arguments(Kind::Coco)?;
            return Ok(Arc::new(coco::open(objects, places.images_path, reading)?));
        }
        let pages = match self.format {
            Some(Kind::Pages(files)) => Some(files),
            None if self.document.is_none() && self.separator.is_none() => {
                places.recognise(objects, reading)?
            }
            _ => None,
        };
        if let Some(files) = pages {
            self.check_arguments(Kind::Pages(files))?;
            crate::pages::note_scaled_boxes(&mut builder.schema);
            return Ok(Arc::new(places.open(data.objects, files, reading)?));
        }
        places.check_unused()?;
        let may_be_images = is(Kind::Files(Format::Images), true);
        if may_be_images && Images::are_listed(objects) {
            let open = |list| self.files(Survey::new(vec![list], None, reading)?, reading, builder);
            let (images, unlisted) =
                Images::listed(data.objects, &data.other_splits, reading, open)?;
            unlisted.into_iter().for_each(|note| builder.report.pass_over(note));
            return Ok(Arc::new(images));
        }
        let mut objects = std::mem::take(&mut data.objects);
        let captions =
            if may_be_images { Captions::take(&mut objects) } else { Captions::default() };
        let survey = Survey::new(objects, self.choice().format, reading)?;
        builder.schema.has_filled_structs =
            matches!(survey.format, Format::Parquet | Format::Arrow);
        if survey.format != Format::Images {
            return self.files(survey, reading, builder);
        }
        // Captions are text, which may have an encoding.
        if captions.is_empty() || self.encoding.is_none() {
            self.check_arguments(Kind::Files(Format::Images))?;
        }
        let given = self.classes.as_ref().map(|classes| &classes.0[..]);
        let classes = Classes::of(&survey.objects, &data, given)?;
        if let Some(own) = classes.own_if_renumbered().filter(|_| given.is_none()) {
            let own =
                Literal::List(own.into_iter().map(|name| Literal::Str(name.into())).collect());
            builder.recorded.upgrade.require(format!("read(..., classes={own})"));
        }
        Ok(Arc::new(Images::in_folders(survey, classes, captions, reading)))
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
