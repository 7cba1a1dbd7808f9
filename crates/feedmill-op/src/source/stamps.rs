//! What shows that a file has been written again, where its name and size do not.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use feedmill_core::random::{Key, hash};
use feedmill_formats::data_files::common_ancestor;
use feedmill_storage::Object;

/// The stamps of all files that a pipeline reads.
#[derive(Clone, Debug, Default)]
pub struct FileStamps {
    /// The local file that was written last, and when.
    pub newest: Option<(SystemTime, PathBuf)>,
    /// The sum of the hashes of the local files' times, and of the versions that servers give theirs.
    pub versions: u64,
    /// The deepest folder that holds all the files of its `read`.
    pub folder: PathBuf,
    /// For each step that opens the files which records name, the folder that those lie in.
    pub roots: Vec<PathBuf>,
}

impl FileStamps {
    /// Adds `files`.
    pub fn extend(&mut self, files: &[Object]) {
        let newest = files.iter().filter_map(|file| Some((file.written()?, &file.path))).max();
        let versions = files.iter().filter_map(Object::version).map(|it| hash(it.as_bytes()));
        let times = files.iter().filter_map(|file| file.written()?.duration_since(UNIX_EPOCH).ok());
        let versions = versions.chain(times.map(|time| hash(&time.as_nanos().to_le_bytes())));
        self.absorb(&FileStamps {
            newest: newest.map(|(time, path)| (time, path.clone())),
            versions: versions.fold(0, u64::wrapping_add),
            ..FileStamps::default()
        });
        if let Some((first, last)) = files.first().zip(files.last()) {
            self.folder = first.absolute(common_ancestor([first.folder(), last.folder()]));
        }
    }

    /// Adds another source's files.
    pub fn absorb(&mut self, other: &FileStamps) {
        self.newest = self.newest.take().max(other.newest.clone());
        self.versions = self.versions.wrapping_add(other.versions);
        self.roots.extend_from_slice(&other.roots);
    }

    /// One number for the size and the version of a file, or for its absence.
    pub fn of_one(file: Option<&Object>) -> u64 {
        let Some(file) = file else { return 0 };
        let time = file.written().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let nanoseconds = time.map_or(0, |time| time.as_nanos() as u64);
        Key(file.size).with(nanoseconds).named(file.version().unwrap_or_default()).0
    }
}

/// By a step's root and a path below it, the [stamp](FileStamps::of_one) of a file.
pub type StampsByPath = BTreeMap<(Arc<Path>, PathBuf), u64>;

/// Collects the files that steps look for by the paths in records.
#[derive(Clone, Default)]
pub struct OpenedFiles(Arc<Mutex<StampsByPath>>);

impl OpenedFiles {
    /// Notes that a step with this `root` has found `file` at `place`.
    pub fn note(&self, root: &Arc<Path>, place: &Path, file: Option<&Object>) {
        let path = (Arc::clone(root), place.strip_prefix(root).unwrap_or(place).into());
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry(path).or_insert(FileStamps::of_one(file));
    }

    /// Takes out what has been noted so far.
    pub fn take(&self) -> StampsByPath {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
