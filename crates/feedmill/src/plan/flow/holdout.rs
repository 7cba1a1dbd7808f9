//! Refuses a `holdout` by an image that steps have changed, since its side would depend on them.

use feedmill_core::{Name, Result};

use crate::op::{Action, RecordOp};
use crate::ops::{SplitKey, splits_by};
use crate::plan::Node;

pub(super) fn check(nodes: &[Node]) -> Result<()> {
    // Each image that a step has made, and whether draws had a part in it.
    let mut made: Vec<(&Name, bool)> = Vec::new();
    for node in nodes {
        if let Some(op) = node.image_op() {
            let is_drawn = op.traits().random || made.contains(&(&op.keys.input, true));
            made.push((&op.keys.output, is_drawn));
        } else if let Action::Record(op) = &node.action {
            let is_unsafe = |(field, is_drawn): &&(&Name, bool)| match splits_by(&**op, field) {
                Some(SplitKey::Default) => true,
                Some(SplitKey::Named) => *is_drawn,
                None => false,
            };
            if let Some((field, _)) = made.iter().find(is_unsafe) {
                let cause = format!(
                    "`{field}` is decoded or changed before this step, so a record could fall on \
                     both sides"
                );
                return Err(node.refuse(cause, "put `holdout` straight after `read`"));
            }
        }
    }
    Ok(())
}
