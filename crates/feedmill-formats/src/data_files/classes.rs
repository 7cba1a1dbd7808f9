//! The classes of images in folders. They are numbered over all splits, so that a label means the
//! same in training and in validation.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result};
use feedmill_storage::{Object, fetch_all, or_nothing};
use glob::{MatchOptions, Pattern};

use super::partitions::is_partition;
use super::split_globs::other_splits;
use super::split_names::{Splits, is_bare_split, words};
use super::{DataFiles, below, common_ancestor, is_image, list, side_files};

/// What a split without labels calls the one folder of its images, as Tiny ImageNet's `val` does.
const NO_CLASS: &str = "images";

/// The names of the classes in label order, and the label of each folder's images.
#[derive(Default)]
pub struct Classes {
    /// The names of the classes, or none if the images have no labels.
    pub names: Vec<String>,
    labels: HashMap<PathBuf, usize>,
}

/// Each folder of `objects` that holds an image, with one of its images.
fn image_folders(objects: &[Object], are_all_images: bool) -> Vec<(&Path, &Object)> {
    let runs = objects.chunk_by(|a, b| a.folder().as_os_str() == b.folder().as_os_str());
    let images = runs.filter_map(|run| run.iter().find(|it| are_all_images || is_image(&it.path)));
    images.map(|image| (image.folder(), image)).collect()
}

impl Classes {
    /// The classes of `images`, which are from `data`: those `given`, or else the folders' names.
    ///
    /// # Errors
    /// Some images are in a class's folder and others are not.
    pub fn of(images: &[Object], data: &DataFiles, given: Option<&[String]>) -> Result<Classes> {
        let are_unnamed = !images.iter().any(|object| is_image(&object.path));
        let own = image_folders(images, are_unnamed);
        if let Some(given) = given {
            return Classes::given(&own, given, &data.root);
        }
        let nested = own.iter().find(|(folder, _)| *folder != data.root).map(|(_, image)| *image);
        let (mut siblings, mut unmatched) = (None, Vec::new());
        if let Some((image, glob)) = nested.zip(data.glob.as_deref()) {
            siblings = Some(Siblings::of(&data.root, glob, image)?);
            unmatched = other_splits(&data.root, glob, image).map_err(cannot_look)?;
        }
        let others = [&data.other_splits, &unmatched].map(|files| image_folders(files, false));
        let (paths, others) = class_paths(&own, &others.concat(), &data.root);
        let class_at =
            |path: &Path, depth| Some(path.iter().nth(depth)?.to_string_lossy().into_owned());
        // The names of the folders in `parent`, over all splits.
        let names_in = |parent: &Path| -> Result<BTreeSet<String>> {
            let depth = parent.iter().count();
            let own: BTreeSet<_> = paths.iter().filter_map(|path| class_at(path, depth)).collect();
            let mut names =
                siblings.as_ref().map_or(Ok(BTreeSet::new()), |it| it.classes(parent, &own))?;
            names.extend(others.iter().filter_map(|path| class_at(path, depth)));
            names.retain(|name| name != NO_CLASS);
            names.extend(own);
            Ok(names)
        };
        let mut parent = common_ancestor(paths.iter().map(PathBuf::as_path));
        let mut names = names_in(parent)?;
        // The one folder of all images is a class if other splits have more beside it.
        if let Some(above) = parent.parent()
            && paths.iter().all(|path| path == parent)
            && !parent.ends_with(NO_CLASS)
            && let beside = names_in(above)?
            && beside.len() > 1
        {
            (parent, names) = (above, beside);
        }
        let class = |path: &PathBuf| class_at(path, parent.iter().count());
        let names: Vec<_> = names.into_iter().collect();
        let label = |path| names.binary_search(&class(path)?).ok();
        let labels: Vec<_> = paths.iter().map(label).collect();
        let has_labels = labels.iter().any(Option::is_some);
        if let Some(at) = labels.iter().position(Option::is_none).filter(|_| has_labels) {
            let error = Error::data("this image is in no class folder, while others are");
            let help = "move it into one; `classes=[]` reads all images without labels";
            return Err(error.in_file(&own[at].1.path).hint(help));
        }
        let labels =
            own.iter().zip(labels).filter_map(|((folder, _), label)| Some((folder.into(), label?)));
        Ok(Classes { labels: labels.collect(), names })
    }

    fn given(folders: &[(&Path, &Object)], names: &[String], root: &Path) -> Result<Classes> {
        let places: HashMap<_, _> =
            names.iter().enumerate().map(|(at, name)| (&**name, at)).collect();
        let is_repeated = |&(at, name): &(usize, &String)| places[name.as_str()] != at;
        if let Some((_, twice)) = names.iter().enumerate().find(is_repeated) {
            return Err(Error::recipe(format!("`classes` has `{twice}` twice")));
        }
        let mut labels = HashMap::new();
        for (folder, image) in folders.iter().filter(|_| !names.is_empty()) {
            let label_of = |name: &std::ffi::OsStr| places.get(name.to_str()?).copied();
            let label = below(root, folder).iter().rev().chain(root.file_name()).find_map(label_of);
            let unknown = || {
                let error = Error::data("this image is in no folder that `classes` names")
                    .in_file(&image.path);
                error.hint("add its folder's name to `classes`, or name only the folders to read")
            };
            labels.insert(folder.into(), label.ok_or_else(unknown)?);
        }
        Ok(Classes { names: names.into(), labels })
    }

    /// The classes that have images here, if other splits' classes change their labels.
    pub fn own_if_renumbered(&self) -> Option<Vec<&str>> {
        let own: BTreeSet<_> = self.labels.values().copied().collect();
        let has_gaps = own.last().is_some_and(|&last| last >= own.len());
        has_gaps.then(|| own.into_iter().map(|label| self.names[label].as_str()).collect())
    }

    /// The label of the image at `path`.
    pub fn label(&self, path: &Path) -> Option<usize> {
        self.labels.get(path.parent()?).copied()
    }
}

/// The `own` folders and those of `others` splits, below `root` and without the folders that are
/// partitions or stand for a split.
fn class_paths(
    own: &[(&Path, &Object)],
    others: &[(&Path, &Object)],
    root: &Path,
) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let parse = |(folder, _): &(&Path, &Object)| {
        let names = below(root, folder).iter().map(|name| name.to_string_lossy().into_owned());
        let names: Vec<_> = names.collect();
        let split = names.iter().position(|name| Splits::in_name(name).count() == 1);
        FolderPath { names, split }
    };
    let own: Vec<_> = own.iter().map(parse).collect();
    // `train` beside `bus` is a class. It is a split if it was picked as one, or if each image is in
    // such a folder, or if there are several with classes in them.
    let nests = |path: &FolderPath| path.split.filter(|at| at + 1 < path.names.len());
    let is_split = |path: &FolderPath| {
        let is_bare = |at: usize| is_bare_split(&path.names[at]);
        path.split.is_some_and(|at| !others.is_empty() || is_bare(at) || nests(path).is_some())
    };
    let nesting = own.iter().filter_map(|path| nests(path).map(|at| (at, &path.names[at])));
    let nesting: BTreeSet<_> = nesting.filter(|(_, name)| is_bare_split(name)).collect();
    let depth = nesting.first().map(|(at, _)| *at).filter(|_| nesting.len() > 1);
    let are_splits = depth.is_some() || own.iter().all(is_split);
    let strip = |FolderPath { names, split }: FolderPath| -> PathBuf {
        let split = split.or(depth).filter(|_| are_splits);
        let is_kept = |(at, name): &(usize, String)| Some(*at) != split && !is_partition(name);
        names.into_iter().enumerate().filter(is_kept).map(|(_, name)| name).collect()
    };
    // A folder at the top that a card or `split=` has picked is a split, whatever its name.
    let is_top = |path: &FolderPath| path.names.len() == 1 && path.names == own[0].names;
    let is_top_split = !are_splits && own.iter().all(is_top);
    let counts = |path: &FolderPath| !is_top_split && (!are_splits || path.split.is_some());
    let others = others.iter().map(parse).filter(counts).map(strip).collect();
    (own.into_iter().map(strip).collect(), others)
}

/// The path of a folder below the root.
struct FolderPath {
    names: Vec<String>,
    /// The index of the first name that stands for one split.
    split: Option<usize>,
}

/// The folders of the other splits, beside one that was named as `pets/val` is.
struct Siblings<'a> {
    folders: Vec<PathBuf>,
    /// What the user's pattern would take from the top of each.
    top: Pattern,
    /// A file in the same storage.
    image: &'a Object,
}

impl<'a> Siblings<'a> {
    fn of(root: &Path, glob: &str, image: &'a Object) -> Result<Siblings<'a>> {
        let top = Pattern::new(glob.split('/').next().unwrap_or(glob)).unwrap_or_default();
        let root = image.absolute(root);
        // An archive is often unpacked into a folder of its own name: `seg_test/seg_test`.
        let root = root.parent().filter(|it| it.file_name() == root.file_name()).unwrap_or(&root);
        let name = root.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (Some(parent), 1) = (root.parent(), Splits::in_name(&name).count()) else {
            return Ok(Siblings { folders: Vec::new(), top, image });
        };
        // `pets_val` goes with `pets_train`, and not with `cars_train`.
        let rest = |name: &str| -> Vec<String> {
            let others = words(name).filter(|word| Splits::of_word(word).count() == 0);
            others.map(String::from).collect()
        };
        let is_sibling = |other: &&str| {
            let other = other.to_lowercase();
            let splits = Splits::in_name(&other);
            splits.count() == 1 && splits != Splits::in_name(&name) && rest(&other) == rest(&name)
        };
        let unwrapped = |name: &str| {
            let folder = parent.join(name);
            let is_wrapper = folders_in(image, &folder)? == [name];
            Ok(if is_wrapper { folder.join(name) } else { folder })
        };
        let names = folders_in(image, parent)?;
        let folders = names.iter().map(String::as_str).filter(is_sibling);
        Ok(Siblings { folders: folders.map(unwrapped).collect::<Result<_>>()?, top, image })
    }

    /// The names of the folders with images in `parent` of each, apart from the `known`.
    fn classes(&self, parent: &Path, known: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let is_seen = |name: &str| !side_files::is_never_data(name) && !name.starts_with("__");
        let (mut folders, is_top) = (Vec::new(), parent.as_os_str().is_empty());
        // A glob on a disk ignores case.
        let options =
            MatchOptions { case_sensitive: self.image.is_remote(), ..MatchOptions::new() };
        for parent in self.folders.iter().map(|split| split.join(parent)) {
            let mut names = folders_in(self.image, &parent)?;
            names.retain(|name| !known.contains(name) && is_seen(name) && !is_partition(name));
            names.retain(|name| !is_top || self.top.matches_with(name, options));
            folders.extend(names.iter().map(|name| (name.clone(), parent.join(name))));
        }
        let have_images = fetch_all(self.image.is_remote(), &folders, |(_, folder)| {
            let first = self.image.names_in(folder, false)?;
            // A listing fails for a folder that is empty.
            let all = || or_nothing(list(&[folder.to_string_lossy().into()]));
            Ok(first.iter().any(|name| is_seen(name) && is_image(Path::new(name)))
                || all()?.iter().any(|object| is_image(&object.path)))
        });
        let found = folders.into_iter().zip(have_images.map_err(cannot_look)?);
        Ok(found.filter(|(_, has_images)| *has_images).map(|((name, _), _)| name).collect())
    }
}

/// The names of the folders in `parent`, in the storage that holds `file`.
fn folders_in(file: &Object, parent: &Path) -> Result<Vec<String>> {
    let names = file.names_in(parent, true).map_err(cannot_look)?;
    Ok(names.iter().filter_map(|name| name.strip_suffix('/')).map(String::from).collect())
}

fn cannot_look(error: Error) -> Error {
    error.hint("the classes of the other splits are looked for here; `classes=` gives them instead")
}
