//! Spares the text ops the records between them.

use std::sync::Arc;

use super::{Batching, Node, Phase};
use crate::op::Action;
use crate::ops::text::join_sentences;

pub(super) fn fuse(phases: &mut [Phase], batching: &mut Batching) {
    let Some(Phase::Apply(ops)) = phases.last_mut() else { return };
    if !matches!(ops.last(), Some(Node { action: Action::Group(op), .. }) if op.as_cutter().is_some())
    {
        return;
    }
    let on_drafts = |node: &Node| match &node.action {
        Action::Record(op) => Arc::clone(op).on_drafts(),
        _ => None,
    };
    batching.on_drafts =
        batching.stacks.then(|| batching.late.iter().map(on_drafts).collect()).flatten();
    // A cutter reads the ids alone, so the list of sentences is never seen.
    if let [.., first, second, _] = &mut ops[..]
        && let (Action::Record(splitter), Action::Record(encoder)) = (&first.action, &second.action)
        && let Some(joined) = join_sentences(splitter, (encoder, second.step.name()))
    {
        first.text = format!("{} | {}", first.text, second.text);
        first.action = Action::Record(joined);
        ops.remove(ops.len() - 2);
    }
}
