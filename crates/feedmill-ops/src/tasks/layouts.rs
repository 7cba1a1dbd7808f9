//! The steps by which `causal_lm` gives its rows the form of another trainer than Transformers.

use feedmill_core::{Error, Result};
use feedmill_op::{Action, choices};
use feedmill_text::pack::Packing;

use super::{IdType, TaskSteps};
use crate::family::{Isolate, isolation_steps};
use crate::trainer_rows::MEGATRON_IDS;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Hf,
    Shifted,
    Megatron,
    Maxtext,
}

choices!(Layout {
    "hf" => Layout::Hf,
    "shifted" => Layout::Shifted,
    "megatron" => Layout::Megatron,
    "maxtext" => Layout::Maxtext,
});

/// The arguments of `causal_lm` that decide the form of its rows.
pub(crate) struct RowForm {
    pub layout: Layout,
    pub length: usize,
    pub packing: Packing,
    pub isolate: Isolate,
    pub document_ids: bool,
    pub eos: u32,
}

impl RowForm {
    /// Whether a row is packed with one token more, which is a label and no input.
    fn is_shifted(&self) -> bool {
        matches!(self.layout, Layout::Shifted | Layout::Megatron)
    }

    /// Whether EOS is only a label. Nothing follows it in its document, so as an input it is waste.
    fn implies_end(&self) -> bool {
        (self.layout, self.packing) == (Layout::Shifted, Packing::Concat)
            && self.isolate != Isolate::No
    }

    /// What `pack` gets: its length, its end ids, and more arguments that each end with a comma.
    pub fn pack_arguments(&self) -> (usize, Vec<u32>, String) {
        let overlaps = self.is_shifted() && self.packing == Packing::Concat;
        let (length, more) = (self.length + usize::from(self.is_shifted()), "overlap=1, ");
        match self.implies_end() {
            true => (length, Vec::new(), format!("{more}last=[{}], ", self.eos)),
            false => (length, vec![self.eos], if overlaps { more.into() } else { String::new() }),
        }
    }

    /// Whether the first token of each document is to have the label -100.
    pub fn hides_first_labels(&self) -> bool {
        self.isolate != Isolate::No && !self.implies_end()
    }

    /// Adds the steps after `causal_labels`, and ends the task.
    pub fn finish(&self, mut task: TaskSteps, dtype: IdType) -> Result<Action> {
        let has_own_keys = matches!(self.layout, Layout::Megatron | Layout::Maxtext);
        if has_own_keys && !task.fill.is_empty() {
            return Err(Error::recipe("this layout's rows all have the same length")
                .hint("leave `pad` and `tokens` out of `batch`"));
        } else if has_own_keys && self.document_ids {
            return Err(Error::recipe("`document_ids` is for the layouts \"hf\" and \"shifted\""));
        }
        match self.layout {
            Layout::Hf => task.bound(self.isolate, true, self.document_ids)?,
            Layout::Shifted => self.shift(&mut task)?,
            Layout::Megatron => self.megatron(&mut task),
            Layout::Maxtext => {
                let special = task.model.tokenizer().special();
                let pad = special.pad.or(special.unk).unwrap_or(0);
                task.steps.push(format!("maxtext_row({}, pad_id={pad})", self.length));
                return crate::preset(&task.steps);
            }
        }
        task.finish(dtype)
    }

    fn shift(&self, task: &mut TaskSteps) -> Result<()> {
        let (length, pad, fill) = (self.length, task.pad.unwrap_or(self.eos), task.fill);
        let end = if self.implies_end() { format!(", end={}", self.eos) } else { String::new() };
        task.steps.push(format!("shift_labels({length}, pad_id={pad}{fill}{end})"));
        // A caller who names the keys has a loop of their own, which Transformers' code says nothing of.
        let named: &[&str] = match self.isolate {
            Isolate::No | Isolate::Yes => &[],
            Isolate::Positions => &["number_positions"],
            Isolate::Flash => &["number_positions", "flash_bounds"],
            Isolate::Mask => &["number_positions", "document_mask(causal=True, on_batches=True)"],
        };
        task.steps.extend(named.iter().map(|&step| step.into()));
        if self.isolate == Isolate::Yes {
            task.steps.extend(isolation_steps(task.model, self.isolate, true, length)?);
        }
        task.fields.extend((self.isolate != Isolate::No).then(|| "position_ids".into()));
        if self.document_ids {
            task.steps.push("number_documents".into());
            task.fields.push("document_ids".into());
        }
        task.steps.push("drop(\"document_lengths\", \"mask\", \"lengths\")".into());
        Ok(())
    }

    fn megatron(&self, task: &mut TaskSteps) {
        let more = match self.isolate {
            Isolate::No => "",
            Isolate::Positions | Isolate::Mask => ", reset_positions=True",
            Isolate::Yes | Isolate::Flash => ", bounds=True",
        };
        task.steps.push(format!("megatron_row({}{more})", self.length));
        if self.isolate == Isolate::Mask {
            task.steps.push("document_mask(causal=True, on_batches=True, boolean=True)".into());
        }
        task.fields = MEGATRON_IDS.into();
    }
}
