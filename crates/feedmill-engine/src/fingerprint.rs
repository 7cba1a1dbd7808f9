//! What a state remembers of its pipeline, and what to say when that has changed.

use std::collections::BTreeMap;

use feedmill_core::random::hash;
use feedmill_core::wording::{count, thousands};
use feedmill_core::{Error, Result};
use feedmill_op::source::PathSample;
use feedmill_op::{RecordedSteps, Upgrade, without_secrets};
use serde::{Deserialize, Serialize};

use crate::cursor::Hex;

/// A step whose text is longer than this is stored cut, with a hash of the whole.
const LONGEST_STEP: usize = 120;

/// The version of a state's format, which covers the order of the data and the draws too. Version 2
/// has a checksum, an order of its own beside version 1's, and other defaults, which [`Upgrade`] lists.
pub const VERSION: u64 = 2;

/// A source of a mixture, as a state remembers it. One without weight is idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartPrint {
    pub weight: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A hash of its first record.
    pub head: Hex,
    pub counts: Vec<u64>,
    #[serde(default, skip_serializing_if = "PathSample::is_empty")]
    pub paths: PathSample,
    pub pipeline: Fingerprint,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The version of the state that first held it, whose defaults its steps leave out. An idle
    /// source's outlives that state.
    #[serde(default = "first_version")]
    version: u64,
    pub steps: Vec<String>,
    tokenizers: Vec<Hex>,
    files: Files,
    /// The commit of each data set that is read from the hub.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    commits: BTreeMap<String, String>,
    /// How much of the source is read, which a `take`, a `skip` or a `cache` may have narrowed.
    extent: Hex,
    /// The sources of a mixture, which has no files of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartPrint>,
    /// The steps in full, and how version 1 would have recorded them.
    #[serde(skip)]
    source: (Vec<String>, Upgrade),
}

fn first_version() -> u64 {
    1
}

/// `step`, or its start with a hash of the whole if it is long.
fn shortened(step: &str) -> String {
    match step.len() {
        ..=LONGEST_STEP => step.into(),
        _ => format!(
            "{}… #{:x}",
            &step[..step.floor_char_boundary(LONGEST_STEP / 2)],
            hash(step.as_bytes())
        ),
    }
}

/// `step` as a state holds it. A hash stands for the secrets of its URLs.
pub fn recorded(step: &str) -> String {
    match without_secrets(step) {
        shown if shown == step => shortened(step),
        shown => shortened(&format!("{shown} #{:x}", hash(step.as_bytes()))),
    }
}

/// Sums over the files, which stay small for any number, yet can name a single file that differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Files {
    count: u64,
    bytes: u64,
    /// The sum of the names' hashes.
    names: Hex,
    /// The sum of each size times its name's hash.
    sizes: Hex,
}

/// How a pipeline differs from its state's, within what `strict=False` allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    /// Only how many epochs or batches there are.
    Length,
    /// The rows are the same, but they are batched differently.
    Batches,
    Rows,
}

/// How far a pipeline may differ from its state's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leeway {
    None,
    /// In the arguments of its steps.
    Arguments,
    /// Also in its steps, apart from those that a cursor depends on.
    Steps,
}

/// The steps that a cursor depends on.
const STREAM_STEPS: [&str; 8] =
    ["read", "from_records", "mix", "stages", "cache", "shuffle", "take", "skip"];

fn name(step: &str) -> &str {
    step.split('(').next().unwrap_or(step)
}

impl Fingerprint {
    /// The fingerprint of a mixture, whose `first` step is recorded without its pipelines.
    pub fn of_mix(
        mut steps: RecordedSteps,
        first: String,
        parts: impl Iterator<Item = PartPrint>,
    ) -> Fingerprint {
        steps.steps[0] = first;
        steps.commits.clear();
        Fingerprint { parts: parts.collect(), ..Fingerprint::new(steps, &[], 0) }
    }

    pub fn new(
        RecordedSteps { steps, tokenizers, commits, upgrade, .. }: RecordedSteps,
        listing: &[(String, u64)],
        extent: u64,
    ) -> Fingerprint {
        let sum = |term: fn(u64, u64) -> u64| {
            let terms = listing.iter().map(|(name, size)| term(hash(name.as_bytes()), *size));
            terms.fold(0, u64::wrapping_add)
        };
        Fingerprint {
            version: VERSION,
            steps: steps.iter().map(|step| recorded(step)).collect(),
            source: (steps, upgrade),
            extent: Hex(extent),
            parts: Vec::new(),
            commits,
            tokenizers: tokenizers.into_iter().map(Hex).collect(),
            files: Files {
                count: listing.len() as u64,
                bytes: sum(|_, size| size),
                names: Hex(sum(|name, _| name)),
                sizes: Hex(sum(u64::wrapping_mul)),
            },
        }
    }

    /// A hash that is the same wherever the files lie.
    pub fn digest(&self) -> u64 {
        let own = (&self.steps, &self.tokenizers, &self.files, &self.commits, self.extent);
        let part = |it: &PartPrint| (it.weight, it.head, it.pipeline.digest());
        let parts: Vec<_> = self.parts.iter().map(part).collect();
        hash(&serde_json::to_vec(&(own, parts)).unwrap_or_default())
    }

    /// `saved` as this version would have recorded it, and warnings of the new defaults in force.
    pub fn upgraded(&self, saved: &Fingerprint) -> Result<(Fingerprint, Vec<String>)> {
        let (mut saved, mut warnings) = (saved.clone(), Vec::new());
        let (steps, upgrade) = &self.source;
        if saved.version > 1 {
            return Ok((saved, warnings));
        }
        upgrade.check()?;
        for (step, was) in steps.iter().zip(&mut saved.steps) {
            let mut spellings = upgrade.former_spellings(step).into_iter();
            if let Some((_, due)) = spellings.find(|(text, _)| shortened(text) == *was) {
                *was = recorded(step);
                warnings.extend(due);
            }
        }
        Ok((saved, warnings))
    }

    /// `error`, about the state that holds this, with advice if it has none and an upgrade may be why.
    pub fn with_upgrade_hint(&self, error: Error) -> Error {
        if error.help().is_some() || !self.is_of_first_version() {
            return error;
        }
        error.hint(
            "an earlier Feedmill saved this state; if only Feedmill has changed, its changelog says \
             how to go on",
        )
    }

    pub fn is_of_first_version(&self) -> bool {
        self.version == 1
    }

    /// Whether both read the same part of the same files.
    pub fn has_data_of(&self, other: &Fingerprint) -> bool {
        (&self.files, self.extent) == (&other.files, other.extent)
    }

    pub fn has_step(&self, wanted: &str) -> bool {
        self.steps.iter().any(|step| name(step) == wanted)
    }

    /// Whether the files are those of `saved`, but for one that has come or gone.
    pub fn differs_by_one_file(&self, saved: &Fingerprint) -> bool {
        let (is, was) = (&self.files, &saved.files);
        let (name, size) = (is.names.0.wrapping_sub(was.names.0), is.bytes.abs_diff(was.bytes));
        is.count.abs_diff(was.count) == 1
            && is.sizes.0.wrapping_sub(was.sizes.0) == name.wrapping_mul(size)
    }

    /// The error for a data set on the hub that is at another commit than in `saved`, if one is.
    pub fn moved_from(&self, saved: &Fingerprint) -> Option<Error> {
        saved.commits.iter().find_map(|(name, was)| {
            let is = self.commits.get(name).filter(|is| *is != was)?;
            let cause = format!("the data set `{name}` has moved from commit {was} to {is}");
            Some(Error::state(cause).with_help(format!("read `hf://datasets/{name}@{was}`")))
        })
    }

    /// Checks that a run with this fingerprint, on the files that `listing` gives, can go on from
    /// a state with the `saved` one.
    pub fn compare(
        &self,
        saved: &Fingerprint,
        listing: impl FnOnce() -> Vec<(String, u64)>,
        leeway: Leeway,
    ) -> Result<Change> {
        let strict = leeway == Leeway::None;
        if let Some(moved) = self.moved_from(saved).filter(|_| strict || self.files != saved.files)
        {
            return Err(moved);
        }
        if self.files != saved.files && self.parts.is_empty() == saved.parts.is_empty() {
            let change = self.files.change_from(&saved.files, &listing());
            return Err(Error::state(format!("the files have changed: {change}")));
        }
        let names = |print: &'_ Fingerprint, all: bool| -> Vec<String> {
            let names = print.steps.iter().map(|step| name(step));
            names.filter(|name| all || STREAM_STEPS.contains(name)).map(String::from).collect()
        };
        if names(self, true) != names(saved, true) {
            let can_go_on =
                names(self, false) == names(saved, false) && self.extent == saved.extent;
            if can_go_on && leeway == Leeway::Steps {
                return Ok(Change::Rows);
            }
            let (was, is) = (saved.steps.join(" | "), self.steps.join(" | "));
            let help = match leeway {
                Leeway::None => {
                    "`strict=False` goes on from the same place in the data with the new steps"
                }
                _ => {
                    "a source that has a name in `mix(names=)` keeps its place when its steps change"
                }
            };
            let error =
                Error::state(format!("the steps have changed: they were `{was}`, and are `{is}`"));
            return Err(error.with_help(can_go_on.then(|| help.to_owned())));
        }
        let differing = self.steps.iter().zip(&saved.steps).position(|(is, was)| is != was);
        let cause = match differing {
            _ if self.tokenizers != saved.tokenizers => {
                "the image processor, the dictionary or the tokenizer has changed".into()
            }
            Some(at) => format!(
                "a step has changed: it was `{}`, and is `{}`",
                saved.steps[at], self.steps[at]
            ),
            None if self.extent != saved.extent => {
                "the records that reach the stream have changed".into()
            }
            None => return Ok(Change::None),
        };
        if self.extent != saved.extent {
            return Err(
                Error::state(cause).hint("the cursors of a state hold only for the same records")
            );
        } else if strict {
            let help =
                "`strict=False` goes on from the same place in the data with the new settings";
            return Err(Error::state(cause).hint(help));
        }
        let batch = self.steps.iter().rposition(|step| step.starts_with("batch("));
        let change = |at: usize| match name(&self.steps[at]) {
            _ if self.steps[at] == saved.steps[at] => Change::None,
            "repeat" | "take" | "stages" => Change::Length,
            "mix" if !self.parts.is_empty() => Change::Length,
            // A budget of tokens orders the rows of a group.
            "batch" if [self, saved].iter().any(|it| it.steps[at].contains("tokens=")) => {
                Change::Rows
            }
            _ if batch.is_some_and(|batch| at >= batch) => Change::Batches,
            _ => Change::Rows,
        };
        let of_tokenizer =
            if self.tokenizers == saved.tokenizers { Change::None } else { Change::Rows };
        Ok((0..self.steps.len()).map(change).fold(of_tokenizer, Change::max))
    }
}

impl Files {
    fn change_from(&self, saved: &Files, listing: &[(String, u64)]) -> String {
        let find = |test: &dyn Fn(u64) -> bool| {
            listing.iter().find(|(name, _)| test(hash(name.as_bytes())))
        };
        let growth = self.bytes.wrapping_sub(saved.bytes);
        let (names, sizes) =
            (self.names.0.wrapping_sub(saved.names.0), self.sizes.0.wrapping_sub(saved.sizes.0));
        if let Some((name, _)) = find(&|name| name == names) {
            format!("`{name}` is new")
        } else if let Some((name, size)) =
            find(&|name| names == 0 && name.wrapping_mul(growth) == sizes)
        {
            format!(
                "`{name}` had {}, and has {}",
                count(size.wrapping_sub(growth), "byte"),
                thousands(*size)
            )
        } else if self.count != saved.count {
            format!(
                "there were {}, and there are {}",
                count(saved.count, "file"),
                thousands(self.count)
            )
        } else if names != 0 {
            "their names differ".into()
        } else {
            format!(
                "their sizes differ, with {} then and {} now",
                count(saved.bytes, "byte"),
                thousands(self.bytes)
            )
        }
    }
}
