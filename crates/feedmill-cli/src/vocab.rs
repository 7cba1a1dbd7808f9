//! `feedmill vocab`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use feedmill::dictionary::{Coverage, PendingFile, Selection, SpecialIds, from_corpus};
use feedmill::{OnError, Options};
use feedmill_core::wording::{count, thousands};
use indicatif::ProgressBar;

use crate::run::tell_notice;
use crate::{Common, Failure, Recipe, tell};

#[derive(Args)]
pub struct Vocab {
    #[command(flatten)]
    recipe: Recipe,
    /// The most ids, counting those for unknown (0), BOS (1) and EOS (2)
    #[arg(long, value_name = "N")]
    size: usize,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The field that holds the text
    #[arg(long, default_value = "text")]
    key: String,
    #[command(flatten)]
    common: Common,
    /// What a bad record does: raise or skip
    #[arg(long, default_value = "raise")]
    errors: OnError,
}

impl Vocab {
    pub fn execute(self) -> Result<(), Failure> {
        let Vocab { recipe, size, out, key, common, errors } = self;
        let pipeline = recipe.pipeline()?;
        // A bad path should show before the count, and an interrupted count should leave no file.
        drop(PendingFile::new(&out)?);
        let selection = Selection { key: key.into(), size, special: SpecialIds::USUAL };
        let options = Options { errors, ..common.options() };
        let progress = ProgressBar::new_spinner().with_message("counting words");
        progress.enable_steady_tick(Duration::from_millis(100));
        let notify = |notice| progress.suspend(|| tell_notice(notice));
        let counted = from_corpus(&pipeline, selection, options, notify);
        progress.finish_and_clear();
        let (dictionary, Coverage { records, skipped, words, distinct, known }) = counted?;
        PendingFile::new(&out)?.save(&dictionary)?;

        let kept = count(dictionary.tokens().len() as u64, "word");
        let (size, share) =
            (thousands(dictionary.size() as u64), 100.0 * known as f64 / words as f64);
        tell(format_args!(
            "{}: {size} ids, for {kept} of {} different",
            out.display(),
            thousands(distinct)
        ));
        tell(format_args!(
            "  {share:.2}% coverage of {} in {}",
            count(words, "word"),
            count(records, "record")
        ));
        if skipped > 0 {
            tell(format_args!("  {} skipped as bad", thousands(skipped)));
        }
        Ok(())
    }
}
