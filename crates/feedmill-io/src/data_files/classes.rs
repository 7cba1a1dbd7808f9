//! The classes of images in folders. They are numbered over all splits, so that a label means the
//! same in training and in validation.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result};

use super::partitions::is_partition;
use super::split_names::{Splits, is_plain, words};
use super::{DataFiles, below, common_ancestor, is_image, list, side_files};
use crate::storage::{Object, fetch_all};

/// The names of the classes in label order, and the label of each folder's images.
#[derive(Default)]
pub struct Classes {
    /// It is empty if the images have no labels.
    pub names: Vec<String>,
    labels: HashMap<PathBuf, usize>,
}

fn folder_of(object: &Object) -> &Path {
    object.path.parent().unwrap_or(Path::new(""))
}

/// Each folder of `objects` that holds an image, with one of its images.
fn image_folders(objects: &[Object], are_all_images: bool) -> Vec<(&Path, &Object)> {
    let runs = objects.chunk_by(|a, b| folder_of(a).as_os_str() == folder_of(b).as_os_str());
    let images = runs.filter_map(|run| run.iter().find(|it| are_all_images || is_image(&it.path)));
    images.map(|image| (folder_of(image), image)).collect()
}

impl Classes {
    /// The classes of `images`, which are from `data`: those that are `given`, or else the folders' names.
    ///
    /// # Errors
    /// Some images are in a class's folder and others are not.
    pub fn of(images: &[Object], data: &DataFiles, given: Option<&[String]>) -> Result<Classes> {
        let are_unnamed = !images.iter().any(|object| is_image(&object.path));
        let own = image_folders(images, are_unnamed);
        if let Some(given) = given {
            return Classes::given(&own, given, &data.root);
        }
        let others = image_folders(&data.other_splits, false);
        let folders: Vec<_> = own.iter().chain(&others).map(|(folder, _)| *folder).collect();
        let nested = own.iter().find(|(folder, _)| data.is_whole && *folder != data.root);
        let siblings =
            nested.map_or(Ok(Vec::new()), |(_, image)| sibling_splits(&data.root, image))?;
        let paths = class_paths(&folders, &data.root, !others.is_empty());
        // A folder around all images is no class, unless other splits show that it is one of several.
        let shared = common_ancestor(paths.iter().map(PathBuf::as_path));
        let mut names = BTreeSet::new();
        let mut depth = shared.iter().count();
        if let Some((_, image)) = own.first() {
            let own_paths = || paths.iter().filter_map(|path| path.iter().nth(depth)?.to_str());
            names = classes_beside(image, &siblings, shared, &own_paths().collect())?;
            if names.is_empty() && own_paths().next().is_none() && depth > 0 {
                let known = shared.file_name().and_then(|name| name.to_str()).into_iter().collect();
                names =
                    classes_beside(image, &siblings, shared.parent().unwrap_or(shared), &known)?;
                depth -= usize::from(!names.is_empty());
            }
        }
        let class =
            |path: &PathBuf| path.iter().nth(depth).map(|name| name.to_string_lossy().into_owned());
        names.extend(paths.iter().filter_map(class));
        let names: Vec<_> = names.into_iter().collect();
        let label = |path| names.binary_search(&class(path)?).ok();
        let labels: Vec<_> = paths[..own.len()].iter().map(label).collect();
        if let Some(at) =
            labels.iter().position(Option::is_none).filter(|_| labels.iter().any(Option::is_some))
        {
            let error = Error::data("this image is in no class folder, while others are");
            return Err(error
                .in_file(&own[at].1.path)
                .hint("move it into one; `classes=[]` reads all images without labels"));
        }
        let labels =
            own.iter().zip(labels).filter_map(|((folder, _), label)| Some((folder.into(), label?)));
        Ok(Classes { labels: labels.collect(), names })
    }

    fn given(folders: &[(&Path, &Object)], names: &[String], root: &Path) -> Result<Classes> {
        let places: HashMap<_, _> =
            names.iter().enumerate().map(|(at, name)| (&**name, at)).collect();
        if let Some((_, twice)) =
            names.iter().enumerate().find(|(at, name)| places[&***name] != *at)
        {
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

/// Each of `folders` below `root`, without the folders that are partitions or stand for its split.
fn class_paths(folders: &[&Path], root: &Path, has_other_splits: bool) -> Vec<PathBuf> {
    let paths: Vec<_> =
        folders.iter().map(|folder| below(root, folder).to_string_lossy()).collect();
    let splits: Vec<_> = paths.iter().map(|path| Splits::in_folders(path).map(|it| it.1)).collect();
    // `train` beside `bus` is a class. It is a split if every image is in one, or if one was picked.
    let are_splits = has_other_splits || splits.iter().all(Option::is_some);
    let strip = |(path, split): (&std::borrow::Cow<str>, &Option<&str>)| {
        let mut names: Vec<_> = path.split('/').collect();
        // A folder such as `bullet_train`, with nothing but images in it, is a class.
        if let Some(at) = names.iter().position(|name| Some(*name) == *split)
            && are_splits
            && (has_other_splits || is_plain(names[at]) || at + 1 < names.len())
        {
            names.remove(at);
        }
        names.into_iter().filter(|name| !is_partition(name)).collect()
    };
    paths.iter().zip(&splits).map(strip).collect()
}

/// If one split's folder was named, as `val` is, the folders of the other splits beside it.
fn sibling_splits(root: &Path, image: &Object) -> Result<Vec<PathBuf>> {
    let root = image.absolute(root);
    let name = root.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let (Some(parent), 1) = (root.parent(), Splits::in_name(name).count()) else {
        return Ok(Vec::new());
    };
    // `pets_val` goes with `pets_train`, and not with `cars_train`.
    let rest = |name: &str| -> Vec<String> {
        words(name).filter(|word| Splits::of_word(word).count() == 0).map(String::from).collect()
    };
    let is_sibling = |other: &&str| {
        let splits = Splits::in_name(other);
        splits.count() == 1 && splits != Splits::in_name(name) && rest(other) == rest(name)
    };
    let names = image.names_in(parent, "", true).map_err(cannot_look)?;
    let folders = names.iter().filter_map(|name| name.strip_suffix('/')).filter(is_sibling);
    Ok(folders.map(|name| parent.join(name)).collect())
}

/// The names of the folders with images in `inside` of each of `splits`, apart from the `known`.
fn classes_beside(
    image: &Object,
    splits: &[PathBuf],
    inside: &Path,
    known: &BTreeSet<&str>,
) -> Result<BTreeSet<String>> {
    let mut folders = Vec::new();
    for split in splits {
        let names = image.names_in(&split.join(inside), "", true).map_err(cannot_look)?;
        let is_class = |name: &&str| {
            !known.contains(name)
                && !side_files::is_never_data(name)
                && !name.starts_with("__")
                && !is_partition(name)
        };
        let names = names.iter().filter_map(|name| name.strip_suffix('/')).filter(is_class);
        folders.extend(names.map(|name| (name.to_owned(), split.join(inside).join(name))));
    }
    let has_images = fetch_all(image.is_remote(), &folders, |(_, folder)| {
        let is_found = image
            .names_in(folder, "", false)?
            .iter()
            .any(|name| is_image(Path::new(name)) && !side_files::is_never_data(name));
        // A listing fails for a folder that is empty.
        let all = || list(&[folder.to_string_lossy().into()]).unwrap_or_default();
        Ok(is_found || all().iter().any(|object| is_image(&object.path)))
    });
    let found = folders.into_iter().zip(has_images.map_err(cannot_look)?);
    Ok(found.filter(|(_, has_images)| *has_images).map(|((name, _), _)| name).collect())
}

fn cannot_look(error: Error) -> Error {
    error.hint("the classes of the other splits are looked for here; `classes=` gives them instead")
}
