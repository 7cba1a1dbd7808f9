//! What a check has found, as text and as JSON.

use std::fmt;
use std::time::Duration;

use feedmill_core::wording::{count, printable, thousands};
use feedmill_core::{Error, Name, Place};
use feedmill_op::Tally;
use serde_json::{Value, json};

use super::{Duplicates, FieldTypes, Lengths, SpeltOut};

/// The text names this many duplicates, and this many fields.
const SHOWN: (usize, usize) = (3, 24);

/// The result of [`check`](super::check). It prints as the command's summary.
#[derive(Clone, Debug)]
pub struct Checked {
    /// One for each source: several if the pipeline is a `mix`.
    pub sources: Vec<CheckedSource>,
    /// What would ruin a run quietly.
    pub warnings: Vec<String>,
    /// How long it took.
    pub elapsed: Duration,
}

/// What was found in one source.
#[derive(Clone, Debug)]
pub struct CheckedSource {
    /// Its files, in a few words.
    pub source: String,
    /// Its counts, of which `skipped` is the bad records.
    pub tally: Tally,
    /// The fields that the recipe uses, or all if it does not say.
    pub fields: Vec<FieldTypes>,
    /// The field whose lengths and duplicates are counted. Without one, whole records are compared.
    pub content: Option<Name>,
    /// The lengths, in each unit that applies.
    pub lengths: Vec<Lengths>,
    /// The control tokens that its texts spell out.
    pub spelt_out: SpeltOut,
    /// The exact duplicates.
    pub duplicates: Duplicates,
    /// Why it could not be read to its end, or gives no row.
    pub error: Option<Error>,
}

impl Checked {
    /// The counts of all sources together.
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.sources.iter().for_each(|source| tally += source.tally);
        tally
    }

    /// What is wrong with the data, in a line, if anything is.
    pub fn failure(&self) -> Option<Error> {
        let Tally { skipped, records, .. } = self.tally();
        let verb = if skipped == 1 { "is" } else { "are" };
        let bad = || format!("{} of {} {verb} bad", thousands(skipped), count(records, "record"));
        let error = self.sources.iter().find_map(|source| source.error.clone());
        error.or_else(|| (skipped > 0).then(|| Error::data(bad())))
    }

    /// What `--json` prints, less the list of bad records.
    pub fn to_json(&self) -> Value {
        let Tally { records, skipped, .. } = self.tally();
        let sources: Vec<_> = self.sources.iter().map(CheckedSource::to_json).collect();
        json!({
            "ok": self.failure().is_none(),
            "records": records,
            "bad_records": skipped,
            "sources": sources,
            "warnings": self.warnings,
            "seconds": self.elapsed.as_secs_f64(),
        })
    }
}

fn place_json(place: Option<&Place>) -> Value {
    let (unit, line) = place.and_then(|place| place.position).unzip();
    json!({"path": place.map(|place| place.path.to_string_lossy()), "line": line, "unit": unit})
}

/// A bad record, as `--json` lists it.
pub fn bad_record_json(error: &Error) -> Value {
    let mut entry = place_json(error.place());
    entry["step"] = json!(error.step());
    entry["cause"] = json!(error.cause());
    entry["help"] = json!(error.help());
    entry
}

impl CheckedSource {
    fn to_json(&self) -> Value {
        let field = |FieldTypes { name, types, absent }: &FieldTypes| {
            let types = types.iter().map(|kind| (kind.name, kind.records));
            let types = types.chain((*absent > 0).then_some(("absent", *absent)));
            (name.to_string(), types.collect::<Value>())
        };
        let spread = |lengths: &Lengths| {
            let Lengths { unit, min, median, p90, p99, max, mean, longest } = lengths;
            let spread = json!({
                "min": min, "median": median, "p90": p90, "p99": p99, "max": max, "mean": mean,
                "longest": place_json(Some(longest)),
            });
            (*unit, spread)
        };
        let Duplicates { records, estimated, examples } = &self.duplicates;
        let example = |(copy, first): &(Place, Place)| json!({"record": place_json(Some(copy)), "repeats": place_json(Some(first))});
        let examples: Vec<_> = examples.iter().map(example).collect();
        json!({
            "source": self.source,
            "stats": self.tally.counts().filter(|(name, _)| *name != "batches").collect::<Value>(),
            "fields": self.fields.iter().map(field).collect::<Value>(),
            "content": self.content.as_deref(),
            "lengths": self.lengths.iter().map(spread).collect::<Value>(),
            "spelt_out": {"tokens": self.spelt_out.tokens, "records": self.spelt_out.records},
            "duplicates": {"records": records, "estimated": estimated, "examples": examples},
            "error": self.error.as_ref().map(Error::headline),
        })
    }

    /// Each line of its summary, with a heading.
    fn lines(&self) -> Vec<(&str, String)> {
        let tally = &self.tally;
        let fates = [
            (tally.filtered, "filtered out"),
            (tally.empty, "empty"),
            (tally.replaced_surrogates, "lone surrogates replaced"),
        ];
        let fates = fates.into_iter().filter(|&(number, _)| number > 0);
        let fates: String = fates.map(|(n, what)| format!(", {} {what}", thousands(n))).collect();
        let (read, bad) = (thousands(tally.records), thousands(tally.skipped));
        let mut lines = vec![("records", format!("{read} read, {bad} bad{fates}"))];
        let fields = self.fields.iter().take(SHOWN.1).map(describe_field);
        let more =
            self.fields.len().checked_sub(SHOWN.1 + 1).map(|n| format!("and {} more", n + 1));
        lines.extend(fields.chain(more).map(|line| ("fields", line)));
        for Lengths { unit, min, median, p90, p99, max, longest, .. } in &self.lengths {
            let [min, median, p90, p99, max] = [min, median, p90, p99, max].map(|&n| thousands(n));
            let spread = format!("least {min}, median {median}, 90% {p90}, 99% {p99}, most {max}");
            lines.push((unit, format!("{spread} ({longest})")));
        }
        let (tokens, positions) = (tally.uncut_tokens(), tally.tokens + tally.padding);
        let kept = if tally.tokens > 0 { tally.tokens } else { tally.text_tokens };
        let shares = [
            ("unknown", tally.unknown_tokens, tally.text_tokens, "token"),
            ("truncated", tally.truncated_tokens, tokens, "token"),
            (
                "trained",
                tally.trained_tokens,
                if tally.conversations > 0 { kept } else { 0 },
                "token",
            ),
            ("too long", tally.overlong, tally.conversations, "conversation"),
            ("in no pair", tally.unused_tokens, if tally.pairs > 0 { tokens } else { 0 }, "token"),
            ("in order", tally.true_pairs, tally.pairs, "pair"),
            ("padding", tally.padding, positions, "position"),
            ("repaired", tally.repaired_boxes, tally.boxes, "word box"),
        ];
        for (heading, part, whole, noun) in shares.into_iter().filter(|share| share.2 > 0) {
            lines.push((heading, format!("{} of {}", share(part, whole), count(whole, noun))));
        }
        if tally.dropped_reasoning > 0 {
            let turns = count(tally.dropped_reasoning, "turn");
            lines.push(("reasoning", format!("the template leaves out that of {turns}")));
        }
        if tally.spelt_tokens > 0 {
            let tokens = count(tally.spelt_tokens, "control token");
            lines.push(("spelt out", format!("{tokens} in the messages, kept as text")));
        }
        if let SpeltOut { tokens, records, example: Some((token, place)) } = &self.spelt_out {
            let (tokens, records) = (count(*tokens, "control token"), count(*records, "record"));
            lines
                .push(("spelt out", format!("{tokens} in {records}, such as `{token}` ({place})")));
        }
        let Duplicates { records, estimated, examples } = &self.duplicates;
        let by = self.content.as_ref().map_or("whole records".into(), |name| format!("`{name}`"));
        let (about, total) =
            (if *estimated { "about " } else { "" }, share(*records, tally.records));
        lines.push(("duplicates", format!("{about}{total}, comparing {by}")));
        for (copy, first) in examples.iter().take(SHOWN.0) {
            lines.push(("duplicates", format!("{copy} repeats {first}")));
        }
        lines.extend(self.error.as_ref().map(|error| ("error", error.headline())));
        lines
    }
}

/// "none", or as in "1,234 (0.12%)".
fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == 0 => "none".into(),
        ..0.01 => format!("{} (under 0.01%)", thousands(part)),
        percent => format!("{} ({percent:.2}%)", thousands(part)),
    }
}

fn describe_field(FieldTypes { name, types, absent }: &FieldTypes) -> String {
    let rarer = types.iter().skip(1).map(|kind| {
        let such = if kind.records == 1 { "" } else { "such as " };
        format!("; {} in {} ({such}{})", kind.name, thousands(kind.records), kind.example)
    });
    let absent = (*absent > 0).then(|| format!("; absent from {}", thousands(*absent)));
    format!("`{name}`: {}{}", types[0].name, rarer.chain(absent).collect::<String>())
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, source) in (1..).zip(&self.sources) {
            if self.sources.len() > 1 {
                write!(f, "source {number}: ")?;
            }
            writeln!(f, "{}", printable(&source.source))?;
            let mut above = "";
            for (heading, line) in source.lines() {
                let repeated = std::mem::replace(&mut above, heading) == heading;
                writeln!(f, "  {:<12}{}", if repeated { "" } else { heading }, printable(&line))?;
            }
            writeln!(f)?;
        }
        self.warnings
            .iter()
            .try_for_each(|warning| writeln!(f, "warning: {}", printable(warning)))?;
        let (Tally { records, skipped, bytes, .. }, seconds) =
            (self.tally(), self.elapsed.as_secs_f64());
        let bad = if skipped == 0 { "none".into() } else { thousands(skipped) };
        let rate = bytes as f64 / seconds / 1e6;
        let records = count(records, "record");
        write!(f, "checked {records} in {seconds:.2} s ({rate:.1} MB/s): {bad} bad")
    }
}
