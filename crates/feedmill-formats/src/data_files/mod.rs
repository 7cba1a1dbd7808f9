//! Which files are data: one rule for disks, buckets and the hub, and for every reader.
//!
//! A file that the user names is data. What a folder or a glob holds goes through these steps:
//!
//! 1. `tables` refuses a table whose log, and not its folder, says which files count.
//! 2. `card` keeps the files of one config of a data set's card.
//! 3. `saved` and `side_files` leave out what writers and people put beside data. The indexes and masks
//!    of `token_files` go where their ids go.
//! 4. `kinds` keeps the files of the format that was asked for.
//! 5. `splits` keeps those of one split.
//!
//! `partitions`, `classes` and `captions` then find the fields that lie outside a record's file.

mod captions;
mod card;
mod card_globs;
mod classes;
mod keywords;
mod kinds;
mod partitions;
mod saved;
mod side_files;
mod split_globs;
mod split_names;
mod splits;
mod tables;
mod token_files;

use std::ops::Range;
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result, wording};
use feedmill_storage::{self as storage, Match, Object, Reach};

pub use self::captions::Captions;
pub use self::card::ReadOptions;
pub use self::classes::Classes;
use self::kinds::FileKind;
pub use self::kinds::{is_image, is_metadata};
pub use self::partitions::Partitions;
use crate::format::Format;
use crate::tfds::Tfds;

/// The arguments of `read` that choose among files.
#[derive(Clone, Copy, Default)]
pub struct FileChoice<'a> {
    /// A split's name, or `all`.
    pub split: Option<&'a str>,
    /// The name of a config in the data set's card.
    pub config: Option<&'a str>,
    /// The format to pick from mixed files.
    pub format: Option<Format>,
    /// Whether the files may be a TFDS data set, which says itself what its splits hold.
    pub may_be_tfds: bool,
    /// Whether the user has said that they are token files.
    pub are_tokens: bool,
    /// Folders by these names are classes of images, and so no splits.
    pub classes: &'a [String],
}

/// The files that are data.
#[derive(Default)]
pub struct DataFiles {
    /// The files to read: at least one, once each, in sorted order.
    pub objects: Vec<Object>,
    /// The files of the splits that were not chosen.
    pub other_splits: Vec<Object>,
    /// Files that could be data, and why they are not read.
    pub passed_over: Vec<Error>,
    /// How the data set's card says that its files are read.
    pub options: ReadOptions,
    /// The deepest folder that all patterns spell out.
    root: PathBuf,
    /// If there is one pattern, a glob for what it takes from the root.
    glob: Option<String>,
}

/// A file that a pattern has matched.
#[derive(Clone)]
struct MatchedFile {
    object: Object,
    /// The file's path below the pattern's root, with slashes.
    name: String,
    kind: FileKind,
}

impl MatchedFile {
    fn new(root: &Path, object: Object) -> MatchedFile {
        let name = below(root, &object.path).to_string_lossy();
        let name = if cfg!(windows) { name.replace('\\', "/") } else { name.into_owned() };
        MatchedFile { kind: FileKind::of(&object), name, object }
    }

    /// The file's folder below the root, which is empty or ends with a slash.
    fn folder(&self) -> &str {
        &self.name[..self.name.rfind('/').map_or(0, |at| at + 1)]
    }

    fn is_image(&self) -> bool {
        self.kind == FileKind::Data(Format::Images)
    }

    fn base_name(&self) -> &str {
        &self.name[self.folder().len()..]
    }
}

/// Every file that `patterns` name but hidden files and markers, once each, in sorted order.
///
/// # Errors
/// A pattern names no file.
pub fn list(patterns: &[String]) -> Result<Vec<Object>> {
    let matches = storage::matches(patterns, side_files::is_never_data)?;
    storage::sort_unique(matches.into_iter().flat_map(|found| found.objects).collect())
}

impl DataFiles {
    /// The data among the files that `patterns` (files, folders, globs, braces) name.
    ///
    /// # Errors
    /// There is none, or `choice` leaves open which split or config is meant.
    pub fn find(patterns: &[String], choice: FileChoice) -> Result<DataFiles> {
        let matches = token_files::matches(patterns)?;
        tables::refuse(&matches)?;
        let root = common_ancestor(matches.iter().map(|found| &*found.root)).to_owned();
        let glob = match &matches[..] {
            [Match { reach: Reach::Folder, .. }] => Some("**".into()),
            [Match { reach: Reach::Glob(rest), .. }] => Some(rest.clone()),
            _ => None,
        };
        let mut data = DataFiles { root, glob, ..DataFiles::default() };
        if choice.may_be_tfds && choice.config.is_none() && matches.iter().any(is_tfds) {
            data.objects = matches.into_iter().flat_map(|found| found.objects).collect();
        } else {
            splits::check_name(choice.split)?;
            let (mut absence, mut companions) = (None, Vec::new());
            for found in matches {
                absence = absence.or(data.add(found, choice, &mut companions)?);
            }
            token_files::add_companions(&mut data.objects, companions);
            if let Some(error) = absence.filter(|_| data.objects.is_empty()) {
                return Err(error);
            }
        }
        data.objects = storage::sort_unique(data.objects)?;
        Ok(data)
    }

    /// Adds the data of one pattern. If it lacks the chosen split, returns the error for that,
    /// which counts only if the other patterns lack it too.
    fn add(
        &mut self,
        found: Match,
        choice: FileChoice,
        companions: &mut Vec<Object>,
    ) -> Result<Option<Error>> {
        let card = card::Card::find(&found)?;
        let Match { root, reach, objects, .. } = found;
        let mut files: Vec<_> = objects.into_iter().map(|it| MatchedFile::new(&root, it)).collect();
        let config = match (&card, &reach) {
            (Some(card), Reach::Glob(_)) => {
                card_globs::choose(card, &files, (&root, &reach), choice)?
            }
            _ => card::choose(card.as_ref(), choice.config, &root)?,
        };
        let has_card = config.is_some() || card.is_some() && reach == Reach::Folder;
        if reach == Reach::File && choice.split.is_none() {
            self.objects.extend(files.into_iter().map(|file| file.object));
            return Ok(None);
        }
        let mut declared = None;
        if let Some(config) = config {
            let options = config.options()?;
            if !self.objects.is_empty() && options != self.options {
                let cause =
                    "this data set's card reads its files otherwise than the others are read";
                let error = Error::data(cause).in_file(root);
                return Err(error.hint("read it apart, and `mix` the two"));
            }
            self.options = options;
            (files, declared) = config.files(files)?;
        }
        if reach != Reach::File {
            let context = side_files::MatchContext {
                reach: &reach,
                is_data_set: has_card || choice.split.is_some_and(|it| it != splits::ALL),
                has_card,
                are_declared: declared.is_some(),
                format: choice.format,
            };
            files = saved::without_caches(files)?;
            companions.extend(token_files::take_companions(&mut files, choice.are_tokens));
            files = side_files::leave_out(files, &context, &mut self.passed_over);
            kinds::pick(&mut files, choice.format);
        }
        if files.is_empty() {
            let error = Error::data("there is no data here, only files that are kept beside data");
            let help = "a file that is named outright is read";
            return Err(error.in_file(or_here(&root)).hint(help));
        }
        let top = self.root.clone();
        self.add_split(files, &splits::PatternPlace { root: &root, top: &top, declared }, choice)
    }
}

/// Whether a pattern holds a TFDS data set, or names the description of one among its shards.
fn is_tfds(found: &Match) -> bool {
    match &found.objects[..] {
        [only] => found.reach == Reach::File && only.path.ends_with("dataset_info.json"),
        objects => Tfds::is_in(objects),
    }
}

/// Says why files are not read, by the first of their `paths`. There may be none.
pub fn passed_over<'a>(paths: impl IntoIterator<Item = &'a Path>, why: &str) -> Option<Error> {
    let paths: Vec<_> = paths.into_iter().collect();
    let cause = match paths.len().checked_sub(1)? {
        0 => why.into(),
        more => format!("{why} (and so with {})", wording::count(more as u64, "more file")),
    };
    Some(Error::data(cause).in_file(paths.iter().min()?))
}

/// The deepest folder that is or holds each of `folders`.
pub fn common_ancestor<'a>(folders: impl IntoIterator<Item = &'a Path>) -> &'a Path {
    let shared = |folder: &'a Path, other: &'a Path| {
        folder.ancestors().find(|above| other.starts_with(above)).unwrap_or(Path::new(""))
    };
    folders.into_iter().reduce(shared).unwrap_or(Path::new(""))
}

/// The part of `path` below `root`. A glob's matches may lack the `./` that its root starts with.
fn below<'a>(root: &Path, path: &'a Path) -> &'a Path {
    let bare = root.strip_prefix(".").unwrap_or(root);
    path.strip_prefix(root).or_else(|_| path.strip_prefix(bare)).unwrap_or(path)
}

/// A folder as a message shows it.
fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// The places of the `files`, which are sorted by name, whose names begin with `start`.
fn starting_with(files: &[MatchedFile], start: &str) -> Range<usize> {
    let first = files.partition_point(|file| *file.name < *start);
    first..first + files[first..].partition_point(|file| file.name.starts_with(start))
}
