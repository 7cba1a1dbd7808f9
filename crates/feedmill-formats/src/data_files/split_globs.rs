//! Finds the other splits of a glob that names one, as `*/test` does.

use std::path::Path;

use feedmill_core::Result;
use feedmill_storage::{Object, or_nothing};
use glob::Pattern;

use super::split_names::{Splits, words};
use super::{below, list};

/// The files that `glob` would match in `root` if it named another split. One that it matches is `file`.
pub(super) fn other_splits(root: &Path, glob: &str, file: &Object) -> Result<Vec<Object>> {
    let mut names: Vec<_> = glob.split('/').map(String::from).collect();
    let widened = names.iter().enumerate().find_map(|(at, name)| Some((at, widen(name)?)));
    let Some((at, (own, wide))) = widened else { return Ok(Vec::new()) };
    let is_other = |name: &str| {
        let splits = Splits::in_name(&name.to_lowercase());
        splits.count() == 1 && splits != own
    };
    let mut choices = vec![wide.clone()];
    // The root may hold much else, which is not to be searched.
    if at == 0 {
        let (all, wide) = (file.names_in(root, true)?, Pattern::new(&wide).unwrap_or_default());
        let folders = all.iter().filter_map(|name| name.strip_suffix('/'));
        choices = folders.filter(|it| is_other(it) && wide.matches(it)).map(String::from).collect();
    }
    let mut found = Vec::new();
    for choice in choices {
        names[at] = choice;
        found.extend(or_nothing(list(&[root.join(names.join("/")).to_string_lossy().into()]))?);
    }
    found.retain(|it| below(root, &it.path).iter().any(|name| is_other(&name.to_string_lossy())));
    Ok(found)
}

/// If one `name` of a glob stands for a split: that split, and the name with a star for its word.
fn widen(name: &str) -> Option<(Splits, String)> {
    let plain = name.to_ascii_lowercase().replace(['*', '?'], " ");
    let splits = Splits::in_name(&plain);
    let word = words(&plain).find(|word| splits.count() == 1 && Splits::of_word(word) == splits)?;
    let start = plain.find(word)?;
    let (before, after) = (&name[..start], &name[start + word.len()..]);
    Some((splits, format!("{}*{}", before.trim_end_matches('*'), after.trim_start_matches('*'))))
}
