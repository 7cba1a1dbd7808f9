//! The names of the files that belong to a token file.

use std::path::{Path, PathBuf};

/// What open-instruct calls its ids for OLMo, and their loss masks.
const OLMO_NAMES: (&str, &str) = ("token_ids", "labels_mask");

/// `path` with `ending` added.
pub(super) fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Where the loss mask of OLMo's ids at `path` would be.
pub(super) fn olmo_mask(path: &Path) -> Option<PathBuf> {
    let (start, end) = path.file_name()?.to_str()?.split_once(OLMO_NAMES.0)?;
    Some(path.with_file_name([start, OLMO_NAMES.1, end].concat()))
}

/// The token file that `path` would be the index, the mask or the description of.
pub fn data_file_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let data = if let Some(stem) = name.strip_suffix(".idx") {
        format!("{stem}.bin")
    } else if let Some((stem, "index" | "loss" | "metadata")) = name.rsplit_once(".ds.") {
        format!("{stem}.ds")
    } else if let Some(stem) = name.strip_suffix(".csv.gz") {
        format!("{stem}.npy")
    } else {
        let (start, end) = name.split_once(OLMO_NAMES.1).filter(|_| name.ends_with(".npy"))?;
        [start, OLMO_NAMES.0, end].concat()
    };
    Some(path.with_file_name(data))
}

/// Whether `path` belongs to a token file that `is_there`. Beside `.npy` files that may be arrays of
/// another kind, it does only if they `are_tokens`.
pub fn is_companion(path: &Path, are_tokens: bool, is_there: impl Fn(&Path) -> bool) -> bool {
    let is_sure = |data: &Path| are_tokens || data.extension().is_some_and(|it| it != "npy");
    data_file_of(path).is_some_and(|data| is_sure(&data) && is_there(&data))
}
