//! Recognises a source of a mixture by its files, after its data has changed.
//!
//! A file is known by its path, and after a move by its name and size.

use feedmill_core::random::{Key, hash};
use feedmill_storage::Object;
use serde::{Deserialize, Serialize};

/// So many files are sampled. Few changes to a source remove them all.
const SAMPLED: usize = 8;

/// Hashes of some of a source's files, spread evenly from the first to the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PathSample(Vec<u32>);

/// Where the files lie is no part of a pipeline: they may move, and differ from rank to rank.
impl PartialEq for PathSample {
    fn eq(&self, _: &PathSample) -> bool {
        true
    }
}

/// For each of a source's files, a hash of its path and one of its name and size.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PathHashes(Vec<[u32; 2]>);

impl PathHashes {
    /// Adds `files`, so that neither the spelling of a folder nor a file's extensions count.
    pub fn extend(&mut self, files: &[Object]) {
        for run in files.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
            let file = run[0].absolute(&run[0].path);
            let folder = hash(file.parent().unwrap_or(&file).as_os_str().as_encoded_bytes());
            let path = |file: &Object| {
                let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
                let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
                [Key(folder).with(hash(stem)), Key(hash(name)).with(file.size)]
                    .map(|key| key.0 as u32)
            };
            self.0.extend(run.iter().map(path));
        }
    }

    /// Adds another source's paths.
    pub fn absorb(&mut self, other: &PathHashes) {
        self.0.extend(&other.0);
    }

    /// The few that a state keeps.
    pub fn sample(&self) -> PathSample {
        let (all, count) = (&self.0, self.0.len().min(SAMPLED));
        let spread = |at: usize| all[at * (all.len() - 1) / (count - 1).max(1)];
        PathSample((0..count).flat_map(spread).collect())
    }

    /// Whether any of the files is in `sample`.
    pub fn overlap(&self, sample: &PathSample) -> bool {
        self.0.iter().flatten().any(|path| sample.0.contains(path))
    }
}

impl PathSample {
    /// Whether it holds no path, as for records in memory.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
