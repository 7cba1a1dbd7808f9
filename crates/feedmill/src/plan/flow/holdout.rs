//! Refuses a `holdout` by an image that draws have changed, whose side would change each epoch.

use feedmill_core::{Name, Result};

use crate::op::{Action, RecordOp};
use crate::ops::splits_by;
use crate::plan::Node;

pub(super) fn check(nodes: &[Node]) -> Result<()> {
    let mut drawn: Vec<&Name> = Vec::new();
    for node in nodes {
        if let Some(op) = node.image_op() {
            if op.traits().random || drawn.contains(&&op.keys.input) {
                drawn.push(&op.keys.output);
            }
        } else if let Action::Record(op) = &node.action
            && let Some(field) = drawn.iter().find(|field| splits_by(&**op, field))
        {
            let cause = format!(
                "`{field}` is cropped or changed at random before this step, so a record would \
                 fall on both sides"
            );
            return Err(node.refuse(cause, "put `holdout` straight after `read`"));
        }
    }
    Ok(())
}
