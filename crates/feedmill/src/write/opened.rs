//! Notices a change to the files that a cache's steps have opened by the paths in its records.
//!
//! Each shard comes with a list of them. A path counts from its step's root, so the data may move.

use feedmill_core::random::hash;
use feedmill_core::{Error, Result};
use feedmill_engine::cursor::Hex;
use feedmill_op::source::{FileStamps, StampsByPath};
use feedmill_storage::{fetch_all, find, hide_secrets, is_url, watching};

use super::Writer;
use super::stamp::out_of_date;

/// What the names of the lists start with.
pub const LISTS: &str = "_feedmill.opened-";

/// The index of a root, a path below it, and the file's stamp.
type OpenedFile = (usize, String, Hex);

impl Writer {
    /// Stores a list of the `opened` files.
    pub(super) fn list_opened(&self, opened: &StampsByPath) -> Result<()> {
        let mut list = Vec::<OpenedFile>::new();
        for (index, root) in self.roots.iter().enumerate() {
            let own = opened.iter().filter(|((of_file, _), _)| **of_file == **root);
            list.extend(
                own.map(|((_, path), stamp)| (index, path.to_string_lossy().into(), Hex(*stamp))),
            );
        }
        if list.is_empty() {
            return Ok(());
        }
        let content = serde_json::to_vec(&list).expect("it holds only text and numbers");
        // Two writers of one lane may have read ahead by different amounts, so neither replaces the other's.
        self.folder.put(&format!("{LISTS}{:016x}", hash(&content)), content)
    }

    /// Refuses the cache unless each of those files is as it was.
    pub(crate) fn check_opened(&self) -> Result<()> {
        if self.roots.is_empty() {
            return Ok(());
        }
        watching(self.options.interrupt.clone(), || {
            self.folder.entries(LISTS)?.iter().try_for_each(|(name, _)| self.check_list(name))
        })
    }

    fn check_list(&self, name: &str) -> Result<()> {
        let damaged = || {
            let error = Error::data("the file is damaged").in_file(self.folder.path().join(name));
            error.hint("delete the folder, and it is written again")
        };
        let content = self.folder.get(name)?.unwrap_or_default();
        let list: Vec<OpenedFile> = serde_json::from_slice(&content).map_err(|_| damaged())?;
        let is_remote = self.roots.iter().any(|root| root.to_str().is_some_and(is_url));
        let check = |(root, path, stamp): &OpenedFile| {
            let place = self.roots.get(*root).ok_or_else(damaged)?.join(path);
            if FileStamps::of_one(find(&place)?.as_ref()) == stamp.0 {
                return Ok(());
            }
            let change = format!("`{}` has changed since", hide_secrets(&place.to_string_lossy()));
            Err(out_of_date(&change).in_file(self.folder.path()))
        };
        fetch_all(is_remote, &list, check).map(drop)
    }
}
