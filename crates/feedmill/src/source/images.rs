//! Image files as a source, one a record: in class folders, or as a metadata file lists them.
//!
//! A unit is a file, so a shuffle permutes all of them. A local file is read only when its record
//! is decoded, straight into the value, and not at all if no step uses `image`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use feedmill_core::random::{Key, hash};
use feedmill_core::{Error, Fields, Limits, Place, Record, Result, Value, wording};
use feedmill_io::storage::{Object, fetch_all};
use feedmill_io::{Entry, Format, Piece, fatal};

use super::memory::digest_record;
use super::{Layout, Origin, Row, Source, common_folder, name_in, scan};
use crate::tally::Tally;

/// Folders by these names hold splits, and no classes.
pub(super) const SPLITS: [&str; 7] =
    ["train", "training", "val", "valid", "validation", "test", "testing"];

pub(crate) struct Images {
    /// Each record's file, or why it has none.
    files: Vec<Result<Object>>,
    notes: Notes,
    /// The folder that names are given from.
    root: PathBuf,
    mean_size: u64,
    remote: bool,
    limits: Limits,
}

/// Where the fields beside `image` come from.
enum Notes {
    /// The sorted names of the folders in the root, if the images are in such.
    Classes(Vec<String>),
    /// Each record's own, and the files that gave them.
    Listed(Vec<Result<Record>>, Vec<Object>),
}

impl Images {
    /// Whether these are images and the metadata files that list them.
    pub fn are_listed(objects: &[Object]) -> bool {
        objects.iter().any(is_metadata) && objects.iter().any(is_image)
    }

    /// The images, each labelled by the folder of the root that it is in.
    pub fn in_classes(objects: Vec<Object>) -> Result<Images> {
        let root = common_folder(&objects).to_owned();
        let classes: BTreeSet<_> = objects.iter().filter_map(|o| class(&root, o)).collect();
        if let Some(stray) = objects.iter().find(|object| class(&root, object).is_none())
            && !classes.is_empty()
        {
            let error = Error::data("this image is in no class folder, while others are");
            return Err(error.in_file(&stray.path).hint("move it into one, or name the folders"));
        }
        let classes: Vec<_> = classes.into_iter().map(String::from).collect();
        if !classes.is_empty() && classes.iter().all(|name| SPLITS.contains(&name.as_str())) {
            let names = wording::list(classes.iter().map(String::as_str), "and");
            let error = Error::data(format!("the folders {names} are splits, not classes"));
            return Err(error.in_file(root).hint("pick one with `split=`, or name its folder"));
        }
        Ok(Images::new(objects.into_iter().map(Ok).collect(), Notes::Classes(classes), root))
    }

    /// The images that the metadata files among `objects` list. `open` reads one of those.
    pub fn listed(
        objects: Vec<Object>,
        mut open: impl FnMut(Object) -> Result<Arc<dyn Source>>,
    ) -> Result<Images> {
        let root = common_folder(&objects).to_owned();
        let (lists, images): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_metadata);
        let known: HashMap<_, _> = images.iter().map(|image| (&*image.path, image)).collect();
        let (mut files, mut records) = (Vec::new(), Vec::new());
        for list in &lists {
            let source = open(list.clone())?;
            scan::<()>(&*source, &source.layout(), &Fields::ALL, |piece, _| {
                for entry in &piece.entries {
                    let located = |error: Error| error.at(source.locate(Origin::of(piece, entry)));
                    let row = source.decode(piece, entry, &Fields::ALL, &mut Tally::default());
                    let record = row.and_then(|row| Ok((file_name(&row.record)?, row.record)));
                    let (name, record) = match record.map_err(located) {
                        Ok((name, record)) => (Ok(name), Ok(record)),
                        Err(error) => (Err(error.clone()), Err(error)),
                    };
                    files.push(match name {
                        Ok(name) => find(list, &name, &known)?.map_err(located),
                        Err(error) => Err(error),
                    });
                    records.push(record);
                }
                piece.broken.clone().map_or(Ok(ControlFlow::Continue(())), Err)
            })?;
        }
        check_described(&images, &lists, &files)?;
        Ok(Images::new(files, Notes::Listed(records, lists), root))
    }

    /// Images with the `records` that `list` gives them.
    pub fn described(files: Vec<Result<Object>>, records: Vec<Record>, list: Object) -> Images {
        let root = common_folder(files.iter().flatten().chain([&list])).to_owned();
        Images::new(files, Notes::Listed(records.into_iter().map(Ok).collect(), vec![list]), root)
    }

    /// Makes a bad record of each file that is too large to be read.
    pub fn within(mut self, limits: &Limits) -> Images {
        self.limits = *limits;
        self
    }

    fn new(files: Vec<Result<Object>>, notes: Notes, root: PathBuf) -> Images {
        let bytes: u64 = files.iter().flatten().map(|file| file.size).sum();
        let mean_size = (bytes / files.len().max(1) as u64).max(1024);
        let remote = files.iter().flatten().next().is_some_and(Object::is_remote);
        Images { files, notes, root, mean_size, remote, limits: Limits::DEFAULT }
    }

    fn fields(&self, index: usize, wanted: &Fields) -> Result<Record> {
        let classes = match &self.notes {
            Notes::Classes(classes) => classes,
            Notes::Listed(records, _) => {
                let fields = records[index].as_ref().map_err(Error::clone)?.iter();
                let fields = fields.filter(|(name, _)| wanted.contains(name));
                return Ok(fields.map(|(name, value)| (name.clone(), value.clone())).collect());
            }
        };
        let (file, mut record) = (self.file(index)?, Record::with_capacity(4));
        if let Some(class) = class(&self.root, file) {
            record.set("label", classes.partition_point(|other| **other < *class) as i64);
            record.set("class_name", &*class);
        }
        record.set("file_name", name_in(&self.root, file));
        record.retain(|name| wanted.contains(name));
        Ok(record)
    }

    fn file(&self, index: usize) -> Result<&Object> {
        self.files[index].as_ref().map_err(Error::clone)
    }
}

/// Refuses `images` in a folder that none of the `lists` is for, which would be left out unsaid.
fn check_described(images: &[Object], lists: &[Object], listed: &[Result<Object>]) -> Result<()> {
    let folders: HashSet<&Path> = lists.iter().filter_map(|list| list.path.parent()).collect();
    let listed: HashSet<&Path> = listed.iter().flatten().map(|file| file.path.as_path()).collect();
    for image in images.iter().filter(|image| !listed.contains(image.path.as_path())) {
        if is_image(image) && !image.path.ancestors().any(|folder| folders.contains(folder)) {
            let error = Error::data("this image's folder has no metadata file, while another has");
            return Err(error.in_file(&image.path).hint("name one folder, or pass `split=`"));
        }
    }
    Ok(())
}

fn is_image(object: &Object) -> bool {
    Format::from_name(&object.path) == Some(Format::Images)
}

fn is_metadata(object: &Object) -> bool {
    let names = ["metadata.jsonl", "metadata.csv", "metadata.tsv", "metadata.parquet"];
    object
        .path
        .file_name()
        .is_some_and(|name| names.iter().any(|other| name.eq_ignore_ascii_case(other)))
}

/// The folder of `root` that a file is in.
fn class<'a>(root: &Path, object: &'a Object) -> Option<std::borrow::Cow<'a, str>> {
    Some(object.path.strip_prefix(root).ok()?.parent()?.iter().next()?.to_string_lossy())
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
    // A data set from elsewhere must not be able to name any file on this machine.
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

    fn read(&self, ranges: &[Range<u64>], wanted: &Fields) -> Result<Vec<Piece>> {
        let fetches = self.remote && wanted.contains("image");
        let indexes: Vec<_> = ranges.iter().cloned().flatten().map(|at| at as usize).collect();
        fetch_all(fetches, &indexes, |&index| {
            let file = self.files[index]
                .as_ref()
                .ok()
                .filter(|file| file.size <= self.limits.record_bytes);
            let bytes = 0..file.map_or(0, |file| file.size as usize);
            let data = file.filter(|_| fetches).map_or(Ok(Vec::new()), Object::read_all)?;
            let entries = vec![Entry { offset: 0, line: 1, bytes }];
            Ok(Piece { file: index, data, entries, ..Piece::default() })
        })
    }

    fn position(&self, piece: &Piece, _: &Entry) -> u64 {
        piece.file as u64
    }

    fn decode(&self, piece: &Piece, entry: &Entry, wanted: &Fields, _: &mut Tally) -> Result<Row> {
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
        match &self.notes {
            Notes::Classes(_) => key.0,
            Notes::Listed(records, _) => {
                key.with(records[piece.file].as_ref().map_or(0, digest_record)).0
            }
        }
    }

    fn locate(&self, origin: Origin) -> Place {
        match &self.files[origin.file as usize] {
            Ok(file) => Place { path: file.path.clone(), position: Some(("record", 1)) },
            Err(error) => {
                error.place().cloned().unwrap_or(Place { path: self.root.clone(), position: None })
            }
        }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        let named = |file: &Object| (name_in(&self.root, file), file.size);
        let lists = if let Notes::Listed(_, lists) = &self.notes { &lists[..] } else { &[] };
        let missing = |_| ("a missing image".into(), 0);
        let images = self.files.iter().map(|file| file.as_ref().map_or_else(missing, named));
        images.chain(lists.iter().map(named)).collect()
    }

    fn file_count(&self) -> usize {
        self.files.len() + if let Notes::Listed(_, lists) = &self.notes { lists.len() } else { 0 }
    }

    fn describe(&self) -> String {
        let notes = match &self.notes {
            Notes::Classes(classes) if classes.is_empty() => "no labels".into(),
            Notes::Classes(classes) => wording::count(classes.len() as u64, "class folder"),
            Notes::Listed(_, lists) => format!("listed in {}", lists[0].path.display()),
        };
        let bytes = wording::count(self.files.iter().flatten().map(|file| file.size).sum(), "byte");
        format!("{} ({notes}; {bytes})", wording::count(self.files.len() as u64, "image"))
    }
}
