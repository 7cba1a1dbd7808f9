//! Writes a local file so that it appears whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// How the name of a local file starts while it is being written. Readers pass over hidden files.
pub const UNFINISHED: &str = ".feedmill-";

/// Writes under a hidden name and renames, syncing both. Unless `replace`, an existing file is kept.
pub fn write_whole(path: &Path, content: &[u8], replace: bool) -> io::Result<()> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    fs::create_dir_all(folder)?;
    let prefix = format!("{UNFINISHED}{}.", name.display());
    // The file is opened here, so that it has the usual permissions and is not private.
    let mut file = tempfile::Builder::new()
        .prefix(&prefix)
        .make_in(folder, |path| fs::File::create_new(path))?;
    file.as_file_mut().write_all(content)?;
    file.as_file().sync_all()?;
    match if replace { file.persist(path) } else { file.persist_noclobber(path) } {
        Err(failed) if replace || failed.error.kind() != ErrorKind::AlreadyExists => {
            return Err(failed.error);
        }
        _ => {}
    }
    // Some network file systems cannot sync a folder, and need not.
    let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
