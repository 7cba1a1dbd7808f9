//! What the commands write to standard error: progress, notices and counts.

use std::io::{self, Write};
use std::time::Duration;

use feedmill::{Error, Notice, OnError, Tally};
use feedmill_core::wording::{printable_lines, thousands};
use indicatif::ProgressBar;

/// How often progress is redrawn.
pub const TICK: Duration = Duration::from_millis(100);

/// Runs `work` beside a spinner, which starts with `message`. Without one, the spinner is hidden.
pub fn with_spinner<T>(message: Option<&str>, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let progress = match message {
        Some(message) => ProgressBar::new_spinner().with_message(message.to_owned()),
        None => ProgressBar::hidden(),
    };
    progress.enable_steady_tick(TICK);
    let result = work(&progress);
    progress.finish_and_clear();
    result
}

/// Writes a line to standard error, which may be closed.
pub fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable_lines(&line.to_string()));
}

/// Adds the way round a bad record, unless the error has its own.
pub fn offer_skipping(error: Error, errors: OnError) -> Error {
    match (error.help(), error.place().and_then(|place| place.position)) {
        (None, Some(_)) if errors == OnError::Raise => error
            .hint("`feedmill check` lists every bad record; `--errors skip` drops and counts them"),
        _ => error,
    }
}

pub fn tell_notice(notice: Notice) {
    match notice {
        Notice::Warning(warning) => tell(format_args!("warning: {warning}")),
        Notice::Skipped(error) => tell(format_args!("skipped: {}", error.headline())),
    }
}

/// Writes a line on the tokens and one on the records that were left out, unless it would be empty.
pub fn tell_details(tally: &Tally) {
    let share = |part: u64, whole: u64, what: &str| {
        (part > 0).then(|| format!("{:.2}% {what}", 100.0 * part as f64 / whole.max(1) as f64))
    };
    let number = |part: u64, what: &str| (part > 0).then(|| format!("{} {what}", thousands(part)));
    let tokens = [
        number(tally.tokens, "tokens"),
        share(tally.padding, tally.tokens + tally.padding, "padding"),
        share(tally.unknown_tokens, tally.text_tokens, "unknown"),
        share(tally.unused_tokens, tally.text_tokens, "in no pair"),
        number(tally.trained_tokens, "trained"),
        number(tally.truncated_tokens, "truncated"),
        share(tally.true_pairs, tally.pairs, "of pairs in order"),
    ];
    let records = [
        number(tally.filtered, "filtered out"),
        number(tally.skipped, "skipped as bad"),
        number(tally.overlong, "too long"),
        number(tally.empty, "empty"),
        number(tally.replaced_surrogates, "lone surrogates replaced"),
    ];
    for parts in [&tokens[..], &records] {
        let line = parts.iter().flatten().cloned().collect::<Vec<_>>().join(", ");
        if !line.is_empty() {
            tell(format_args!("  {line}"));
        }
    }
}
