//! Refuses image steps after `channels_first`, which would take the channels for the height.

use feedmill_core::{Name, Result};

use crate::op::{Action, Stage};
use crate::plan::Node;

pub(super) fn check(nodes: &[Node]) -> Result<()> {
    // The fields that are known to have their channels first.
    let mut turned: Vec<&Name> = Vec::new();
    for node in nodes {
        let Some(op) = node.image_op() else {
            match &node.action {
                Action::Record(op) => turned.retain(|name| op.passes(name)),
                Action::Group(_) | Action::OnBatches(_) => turned.clear(),
                _ => {}
            }
            continue;
        };
        let (input, output) = (&op.keys.input, &op.keys.output);
        let is_turned = turned.contains(&input);
        if is_turned && matches!(op.stage, Stage::Pixels | Stage::Layout) {
            let cause = format!("this step takes channels last, but `{input}` has them first");
            let help = "put it before `channels_first`; `feedmill explain` prints a task's steps";
            return Err(node.refuse(cause, help));
        }
        turned.retain(|name| *name != output);
        if is_turned || op.stage == Stage::Layout {
            turned.push(output);
        }
    }
    Ok(())
}
