//! Reads the steps of a state of version 1, which left out arguments whose defaults have changed.
//!
//! There, `causal_lm` means what `causal_lm(isolate="positions")` means today. So a step of today's
//! pipeline matches such a state's if it does so without those arguments.

use feedmill_core::{Error, Result};

/// An argument that version 1 did not have, or had another default for.
struct Former {
    op: &'static str,
    param: &'static str,
    /// The values that a step without it may stand for; any, if there are none.
    values: &'static [&'static str],
    /// What the new default changes, if the run can go on under it.
    difference: Option<&'static str>,
}

impl Former {
    const fn new(op: &'static str, param: &'static str, values: &'static [&'static str]) -> Former {
        Former { op, param, values, difference: None }
    }

    const fn differs(self, difference: &'static str) -> Former {
        Former { difference: Some(difference), ..self }
    }
}

/// Any value will do for `read`, since a state also checks the files and the open window's records.
const FORMER: &[Former] = &[
    Former::new("causal_lm", "isolate", &["\"positions\""]).differs(
        "the ids go on as they were, but the batches now have `attention_mask` in place of \
         `position_ids`, and a label on each document's first token; `isolate=True` keeps \
         documents apart",
    ),
    Former::new("causal_lm", "eos", &[]),
    Former::new("image_text", "exif", &["False"])
        .differs("the records go on as they were, but images are now turned upright by their EXIF"),
    Former::new("holdout", "key", &["\"text\"", "\"image\""]),
    Former::new("layoutlm", "boxes", &["\"thousandths\""]),
    Former::new("mix", "stop", &["\"first\""]),
    Former::new("pack", "carry", &[]),
    Former::new("shuffle", "resample", &["True"]),
    Former::new("read", "split", &["\"all\""]),
    Former::new("read", "config", &[]),
    Former::new("read", "format", &[]),
    Former::new("read", "document", &[]),
    Former::new("read", "classes", &[]),
    Former::new("read", "types", &[]),
];

/// What it takes to compare one pipeline with a state of version 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upgrade {
    /// The arguments, as the steps spell them, that such a state leaves out; each with a warning if
    /// it is a new default.
    omitted: Vec<(String, Option<String>)>,
    /// The calls that would go on from such a state, where the pipeline's own cannot.
    required: Vec<String>,
}

impl Upgrade {
    /// Takes note of one argument of a step. Returns whether a state must spell it out even where it
    /// is the default, to set it apart from the former one.
    pub fn note(&mut self, op: &str, (param, value): (&str, &str), is_default: bool) -> bool {
        let Some(former) = FORMER.iter().find(|former| (former.op, former.param) == (op, param))
        else {
            return false;
        };
        let warning = match former.difference {
            Some(difference) if is_default => Some(format!(
                "this state was saved when `{op}` had another default: {difference}; \
                 `{op}({param}={})` gives the batches of the saved run",
                former.values[0]
            )),
            _ if !is_default && (former.values.is_empty() || former.values.contains(&value)) => {
                None
            }
            _ => return false,
        };
        let omitted = (format!("{param}={value}"), warning);
        if !self.omitted.contains(&omitted) {
            self.omitted.push(omitted);
        }
        true
    }

    /// Says that on this data a default gives other records or ids than it did in version 1, and that
    /// `call`, such as `holdout(key="text")`, gives the former ones.
    pub fn require(&mut self, call: String) {
        self.required.push(call);
    }

    /// Takes on what a pipeline inside this one needs.
    pub fn absorb(&mut self, other: &Upgrade) {
        let new: Vec<_> = other.omitted.iter().filter(|it| !self.omitted.contains(it)).collect();
        self.omitted.extend(new.into_iter().cloned());
    }

    /// Refuses a state of version 1, if the pipeline cannot go on from one.
    pub fn check(&self) -> Result<()> {
        let Some(call) = self.required.first() else { return Ok(()) };
        Err(Error::state("this state was saved under a default that gave other records or ids")
            .with_help(format!("`{call}` goes on with the saved run; leave that out of new runs")))
    }

    /// Each way in which version 1 may have recorded `step`, with the warnings that it is due.
    pub fn former_spellings(&self, step: &str) -> Vec<(String, Vec<String>)> {
        let mut spellings = vec![(step.to_owned(), Vec::new())];
        for (argument, warning) in self.omitted.iter().filter(|it| step.contains(&it.0)) {
            for (text, mut warnings) in spellings.clone() {
                warnings.extend(warning.clone());
                spellings.push((without(&text, argument), warnings));
            }
        }
        spellings
    }
}

fn without(step: &str, argument: &str) -> String {
    step.replace(&format!("({argument})"), "")
        .replace(&format!("({argument}, "), "(")
        .replace(&format!(", {argument}, "), ", ")
        .replace(&format!(", {argument})"), ")")
}
