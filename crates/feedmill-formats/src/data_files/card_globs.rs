//! Which config of a card a glob is of. Configs often hold the same rows, as a sample does.

use std::cmp::Reverse;
use std::path::Path;

use feedmill_core::{Error, Result, wording};
use feedmill_storage::Reach;

use super::card::{self, Card, CardConfig};
use super::side_files::{self, MatchContext};
use super::{FileChoice, MatchedFile, kinds, or_here};

/// The `config` that reads all of a glob's files, unless the card has one of that name.
const ALL: &str = "all";

/// The config that was asked for, or else one that has all the `files` of the glob in `root`.
///
/// # Errors
/// Some of the files are a config's, and none has them all.
pub(super) fn choose<'a>(
    card: &'a Card,
    files: &[MatchedFile],
    (root, reach): (&Path, &Reach),
    choice: FileChoice,
) -> Result<Option<CardConfig<'a>>> {
    let configs = card.configs()?;
    let has_own_all = configs.iter().any(|config| config.name == ALL);
    if choice.config == Some(ALL) && !has_own_all {
        return Ok(None);
    } else if choice.config.is_some() || configs.is_empty() {
        return card::choose(Some(card), choice.config, root);
    }
    let format = choice.format;
    let context =
        MatchContext { reach, is_data_set: true, has_card: true, are_declared: false, format };
    let mut files = side_files::leave_out(files.into(), &context, &mut Vec::new());
    kinds::pick(&mut files, format);
    files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let counted = configs.into_iter().map(|config| (config.count_among(&files), config));
    let mut configs: Vec<_> = counted.filter(|(count, _)| *count > 0).collect();
    configs.sort_by_key(|(count, config)| Reverse((*count == files.len(), config.is_default())));
    if configs.first().is_none_or(|(count, _)| *count == files.len()) {
        return Ok(configs.into_iter().next().map(|(_, config)| config));
    }
    let names = wording::list(configs.iter().map(|(_, config)| &*config.name), "and");
    let cause = format!(
        "the glob's files in `{}` are not all of one config, so rows may come twice: some are of {names}",
        or_here(root).display()
    );
    let together = if has_own_all { "a list of the files" } else { "`config=\"all\"`" };
    let help = format!(
        "`config={:?}` keeps those of one; {together} reads them together",
        configs[0].1.name
    );
    Err(Error::recipe(cause).with_help(help))
}
