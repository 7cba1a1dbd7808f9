//! What shows that a file has been written again, where its name and size do not.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use feedmill_core::random::hash;
use feedmill_storage::Object;

/// The stamps of all files that a pipeline reads.
#[derive(Clone, Debug, Default)]
pub struct FileStamps {
    /// The local file that was written last, and when.
    pub newest: Option<(SystemTime, PathBuf)>,
    /// The sum of the hashes of the local files' times, and of the versions that servers give theirs.
    pub versions: u64,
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
        });
    }

    /// Adds another source's files.
    pub fn absorb(&mut self, other: &FileStamps) {
        self.newest = self.newest.take().max(other.newest.clone());
        self.versions = self.versions.wrapping_add(other.versions);
    }
}
