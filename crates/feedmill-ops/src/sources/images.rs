//! Image files as a source, one a record: in class folders, or as a metadata file lists them.
//!
//! A unit is a file, so a shuffle permutes all of them. A local file is read only when its record
//! is decoded, straight into the value, and not at all if no step uses `image`.

use std::collections::{HashMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use feedmill_core::random::{Key, hash};
use feedmill_core::{Error, Fields, Limits, Place, Record, Result, Value, text, wording};
use feedmill_formats::data_files::{self, Captions, Classes, is_image, is_metadata};
use feedmill_formats::{Entry, Piece, Reading, Survey, fatal};
use feedmill_op::Tally;
use feedmill_op::source::{
    Layout, Origin, RawEntry, Row, Source, common_folder, digest_record, name_in, scan,
};
use feedmill_storage::{Object, fetch_all};

pub(crate) struct Images {
    /// Each record's file, or why it has none.
    files: Vec<Result<Object>>,
    metadata: Metadata,
    /// The folder that names are given from.
    root: PathBuf,
    mean_size: u64,
    remote: bool,
    /// A file that is too large for these is a bad record.
    limits: Limits,
}

/// Where the fields beside `image` come from.
enum Metadata {
    /// The folders' names, and text files beside the images, which are read so.
    Folders(Classes, Captions, Reading),
    /// Each record's own, and the files that gave them.
    Listed(Vec<Result<Record>>, Vec<Object>),
}

impl Images {
    /// Whether these are images and the metadata files that list them.
    pub fn are_listed(objects: &[Object]) -> bool {
        objects.iter().any(|it| is_metadata(&it.path))
            && objects.iter().any(|it| is_image(&it.path))
    }

    /// The images of a `survey`, with their `classes` and `captions`.
    pub fn in_folders(
        survey: Survey,
        classes: Classes,
        captions: Captions,
        reading: &Reading,
    ) -> Images {
        let Survey { objects, strays, .. } = survey;
        let images = objects.iter().enumerate().filter(|(at, _)| !strays.contains_key(at));
        let root = common_folder(images.map(|(_, image)| image)).to_owned();
        let file = |(at, object): (usize, Object)| match strays.get(&at) {
            Some(error) => Err(error.clone().in_file(object.path)),
            None => Ok(object),
        };
        let files = objects.into_iter().enumerate().map(file).collect();
        let metadata = Metadata::Folders(classes, captions, reading.clone());
        Images::new(files, metadata, root, reading.limits)
    }

    /// The images that the metadata files among `objects` list, less those of `other_splits`, and
    /// a note on any that they do not list. `open` reads a metadata file.
    pub fn listed(
        objects: Vec<Object>,
        other_splits: &[Object],
        reading: &Reading,
        mut open: impl FnMut(Object) -> Result<Arc<dyn Source>>,
    ) -> Result<(Images, Option<Error>)> {
        let root = common_folder(&objects).to_owned();
        let (lists, images): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|it| is_metadata(&it.path));
        let elsewhere: HashSet<_> = other_splits.iter().map(|file| &*file.path).collect();
        let known: HashMap<_, _> = images.iter().map(|image| (&*image.path, image)).collect();
        let (mut files, mut records) = (Vec::new(), Vec::new());
        for list in &lists {
            let source = open(list.clone())?;
            scan::<()>(&*source, &source.layout(), &Fields::ALL, |piece, _| {
                for entry in &piece.entries {
                    let located = |error: Error| error.at(source.locate(Origin::of(piece, entry)));
                    let row = source.decode((piece, entry), &Fields::ALL, &mut Tally::default());
                    let record = row.and_then(|row| Ok((file_name(&row.record)?, row.record)));
                    let (file, record) = match record.map_err(located) {
                        Ok((name, _)) if elsewhere.contains(&*list.path.with_file_name(&name)) => {
                            continue;
                        }
                        Ok((name, record)) => {
                            (find(list, &name, &known)?.map_err(located), Ok(record))
                        }
                        Err(error) => (Err(error.clone()), Err(error)),
                    };
                    files.push(file);
                    records.push(record);
                }
                piece.broken.clone().map_or(Ok(ControlFlow::Continue(())), Err)
            })?;
        }
        let unlisted = check_described(&images, &lists, &files)?;
        Ok((Images::new(files, Metadata::Listed(records, lists), root, reading.limits), unlisted))
    }

    /// Images with the `records` that `list` gives them.
    pub fn described(
        files: Vec<Result<Object>>,
        records: Vec<Record>,
        list: Object,
        limits: Limits,
    ) -> Images {
        let root = common_folder(files.iter().flatten().chain([&list])).to_owned();
        let metadata = Metadata::Listed(records.into_iter().map(Ok).collect(), vec![list]);
        Images::new(files, metadata, root, limits)
    }

    fn new(
        files: Vec<Result<Object>>,
        metadata: Metadata,
        root: PathBuf,
        limits: Limits,
    ) -> Images {
        let bytes: u64 = files.iter().flatten().map(|file| file.size).sum();
        let mean_size = (bytes / files.len().max(1) as u64).max(1024);
        let remote = files.iter().flatten().next().is_some_and(Object::is_remote);
        Images { files, metadata, root, mean_size, remote, limits }
    }

    fn fields(&self, index: usize, wanted: &Fields) -> Result<Record> {
        let (classes, captions, reading) = match &self.metadata {
            Metadata::Folders(classes, captions, reading) => (classes, captions, reading),
            Metadata::Listed(records, _) => {
                let fields = records[index].as_ref().map_err(Error::clone)?.iter();
                let fields = fields.filter(|(name, _)| wanted.contains(name));
                return Ok(fields.map(|(name, value)| (name.clone(), value.clone())).collect());
            }
        };
        let (file, mut record) = (self.file(index)?, Record::with_capacity(4));
        if let Some(label) = classes.label(&file.path) {
            record.set("label", label as i64);
            record.set("class_name", &*classes.names[label]);
        }
        if let Some(caption) = captions.of(file).filter(|_| wanted.contains("text")) {
            let text = read_caption(caption, reading).map_err(|it| it.in_file(&caption.path))?;
            record.set("text", text);
        }
        record.set("file_name", name_in(&self.root, file));
        record.retain(|name| wanted.contains(name));
        Ok(record)
    }

    /// The files that the fields beside `image` are read from.
    fn metadata_files(&self) -> Vec<&Object> {
        match &self.metadata {
            Metadata::Folders(_, captions, _) => {
                self.files.iter().flatten().filter_map(|it| captions.of(it)).collect()
            }
            Metadata::Listed(_, lists) => lists.iter().collect(),
        }
    }

    fn file(&self, index: usize) -> Result<&Object> {
        self.files[index].as_ref().map_err(Error::clone)
    }
}

/// A caption's text, without the line end that an editor puts after it.
fn read_caption(caption: &Object, reading: &Reading) -> Result<String> {
    if caption.size > reading.limits.record_bytes {
        return Err(reading.limits.large_record());
    }
    let bytes = reading.whole_text(caption)?;
    text::check_start(&bytes)?;
    let content = text::utf8(&bytes)?.trim_start_matches('\u{feff}');
    Ok(text::with_lf(content.trim_end_matches(['\r', '\n'])))
}

/// Refuses `images` in a folder that none of the `lists` is for. Returns a note on those that a
/// list is for, and leaves out.
fn check_described(
    images: &[Object],
    lists: &[Object],
    listed: &[Result<Object>],
) -> Result<Option<Error>> {
    let folders: HashSet<&Path> = lists.iter().filter_map(|list| list.path.parent()).collect();
    let listed: HashSet<&Path> = listed.iter().flatten().map(|file| file.path.as_path()).collect();
    let paths = images.iter().map(|image| image.path.as_path());
    let unlisted: Vec<_> = paths.filter(|path| !listed.contains(path) && is_image(path)).collect();
    match unlisted.iter().find(|path| !path.ancestors().any(|folder| folders.contains(folder))) {
        Some(path) => {
            let error = Error::data("this image's folder has no metadata file, while another has");
            Err(error.in_file(path).hint("name one of the folders"))
        }
        None => Ok(data_files::passed_over(unlisted, "no metadata file lists this image")),
    }
}

fn file_name(record: &Record) -> Result<String> {
    match record.get("file_name") {
        Some(Value::Text(name)) => Ok(name.replace('\\', "/")),
        Some(other) => {
            Err(Error::data(format!("`file_name` holds {}, not text", other.describe())))
        }
        None => Err(Error::data("the record has no `file_name` to say which image it describes")),
    }
}

/// The image that `list` calls `name`, or the error for its record.
fn find(list: &Object, name: &str, known: &HashMap<&Path, &Object>) -> Result<Result<Object>> {
    let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    let path = list.path.with_file_name(name);
    if let Some(&found) = known.get(&*path) {
        return Ok(Ok(found.clone()));
    }
    // A data set from elsewhere must not be able to name any local file.
    if !Path::new(name).components().all(inside) {
        return Ok(Err(Error::data(format!("the image `{name}` is outside the folder"))));
    }
    Ok(list.find(&path)?.ok_or_else(|| Error::data(format!("the image `{name}` is missing"))))
}

impl Source for Images {
    fn layout(&self) -> Layout {
        Layout::Line(0..self.files.len() as u64)
    }

    fn unit_bytes(&self) -> u64 {
        self.mean_size
    }

    fn counts_records(&self) -> bool {
        true
    }

    fn is_remote(&self) -> bool {
        self.remote
    }

    fn waits_to_decode(&self) -> bool {
        self.remote
            && matches!(&self.metadata, Metadata::Folders(_, captions, _) if !captions.is_empty())
    }

    fn read(&self, ranges: &[Range<u64>], wanted: &Fields) -> Result<Vec<Piece>> {
        let fetches = self.remote && wanted.contains("image");
        let indexes: Vec<_> = ranges.iter().cloned().flatten().map(|at| at as usize).collect();
        fetch_all(fetches, &indexes, |&index| {
            let fits = |file: &&Object| file.size <= self.limits.record_bytes;
            let file = self.files[index].as_ref().ok().filter(fits);
            let bytes = 0..file.map_or(0, |file| file.size as usize);
            let data = file.filter(|_| fetches).map_or(Ok(Vec::new()), Object::read_all)?;
            let entries = vec![Entry { offset: 0, line: 1, bytes }];
            Ok(Piece { file: index, data, entries, ..Piece::default() })
        })
    }

    fn position(&self, piece: &Piece, _: &Entry) -> u64 {
        piece.file as u64
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, _: &mut Tally) -> Result<Row> {
        let mut record = self.fields(piece.file, wanted)?;
        if wanted.contains("image") {
            if self.file(piece.file)?.size > self.limits.record_bytes {
                return Err(self.limits.large_record());
            }
            let bytes = match piece.data.is_empty() {
                true => self.file(piece.file)?.read_all().map_err(fatal)?,
                false => piece.data.clone(),
            };
            record.set("image", Value::Bytes(bytes));
        }
        Ok(Row::read(record, piece, entry))
    }

    fn digest(&self, piece: &Piece, _: &Entry) -> u64 {
        let name = self.file(piece.file).ok().and_then(|file| file.path.file_name());
        let key = Key(hash(name.unwrap_or_default().as_encoded_bytes()));
        match &self.metadata {
            Metadata::Folders(..) => key.0,
            Metadata::Listed(records, _) => {
                key.with(records[piece.file].as_ref().map_or(0, digest_record)).0
            }
        }
    }

    fn locate(&self, origin: Origin) -> Place {
        let place = match self.files.get(origin.file as usize) {
            Some(Ok(file)) => {
                Some(Place { path: file.path.clone(), position: Some(("record", 1)) })
            }
            Some(Err(error)) => error.place().cloned(),
            None => None,
        };
        place.unwrap_or_else(|| Place { path: self.root.clone(), position: None })
    }

    fn listing(&self) -> Vec<(String, u64)> {
        let named = |file: &Object| (name_in(&self.root, file), file.size);
        let missing = |_| ("a missing image".into(), 0);
        let images = self.files.iter().map(|file| file.as_ref().map_or_else(missing, named));
        images.chain(self.metadata_files().into_iter().map(named)).collect()
    }

    fn file_count(&self) -> usize {
        self.files.len() + self.metadata_files().len()
    }

    fn classes(&self) -> &[String] {
        if let Metadata::Folders(classes, ..) = &self.metadata { &classes.names } else { &[] }
    }

    fn describe(&self) -> String {
        let metadata = match &self.metadata {
            Metadata::Folders(classes, captions, _) => {
                let labels = match classes.names.len() {
                    0 => "no labels".into(),
                    count => wording::count(count as u64, "class folder"),
                };
                if captions.is_empty() { labels } else { labels + ", with captions" }
            }
            Metadata::Listed(_, lists) => format!("listed in {}", lists[0].path.display()),
        };
        let bytes = wording::count(self.files.iter().flatten().map(|file| file.size).sum(), "byte");
        format!("{} ({metadata}; {bytes})", wording::count(self.files.len() as u64, "image"))
    }
}
