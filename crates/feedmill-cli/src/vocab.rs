//! `feedmill vocab`.

use std::path::PathBuf;

use clap::Args;
use feedmill::dictionary::{Coverage, PendingFile, Selection, SpecialIds, from_corpus};
use feedmill::{OnError, Options};
use feedmill_core::wording::{count, thousands};

use crate::status::{tell, tell_notice, with_spinner};
use crate::{CommonArgs, Failure, RecipeArgs};

#[derive(Args)]
pub struct VocabArgs {
    #[command(flatten)]
    recipe: RecipeArgs,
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
    common: CommonArgs,
    /// What a bad record does: raise or skip
    #[arg(long, default_value = "raise")]
    errors: OnError,
}

impl VocabArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let VocabArgs { recipe, size, out, key, common, errors } = self;
        let pipeline = recipe.pipeline()?;
        // A bad path should show before the count, and an interrupted count should leave no file.
        drop(PendingFile::new(&out)?);
        let selection = Selection { key: key.into(), size, special: SpecialIds::USUAL };
        let options = Options { errors, ..common.options() };
        let counted = with_spinner(Some("counting words"), |progress| {
            let notify = |notice| progress.suspend(|| tell_notice(notice));
            from_corpus(&pipeline, selection, options, notify)
        });
        let (dictionary, Coverage { records, skipped, words, distinct, known }) = counted?;
        PendingFile::new(&out)?.save(&dictionary)?;

        let kept = count(dictionary.tokens().len() as u64, "word");
        let (size, distinct) = (thousands(dictionary.size() as u64), thousands(distinct));
        tell(format_args!("{}: {size} ids, for {kept} of {distinct} different", out.display()));
        let share = 100.0 * known as f64 / words as f64;
        let (words, records) = (count(words, "word"), count(records, "record"));
        tell(format_args!("  {share:.2}% coverage of {words} in {records}"));
        if skipped > 0 {
            tell(format_args!("  {} skipped as bad", thousands(skipped)));
        }
        Ok(())
    }
}
