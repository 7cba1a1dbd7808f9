//! Follows whether pages' boxes are known to be in thousandths of the page.
//!
//! They are after a reader of OCR formats and after `scale_boxes`. Then `check_boxes` has nothing
//! to ask, and is left out, and scaling them once more is a mistake.

use feedmill_core::Result;

use crate::op::Action;
use crate::ops::{BoxStep, box_step};
use crate::plan::Node;

/// What is known of the boxes that leave a step.
#[derive(Clone, Copy, Default)]
struct Known {
    /// All were brought to thousandths at some point.
    all: bool,
    /// Some were, and no step can have changed them since.
    some_untouched: bool,
}

impl Known {
    fn after(self, node: &Node) -> Known {
        let every = |known| Known { all: known, some_untouched: known };
        match &node.action {
            Action::Source(source) => every(source.gives_pages()),
            Action::Mix(branches) => {
                let read = branches.iter().filter(|branch| branch.weight > 0.0);
                let ends = read.map(|branch| branch.nodes.iter().fold(every(false), Known::after));
                ends.fold(Known { all: true, some_untouched: false }, |a, b| Known {
                    all: a.all && b.all,
                    some_untouched: a.some_untouched || b.some_untouched,
                })
            }
            Action::Record(op) if matches!(box_step(&**op), Some(BoxStep::Scale { .. })) => {
                every(true)
            }
            Action::Record(op) if !op.passes("boxes") => Known { some_untouched: false, ..self },
            _ => self,
        }
    }
}

pub(super) fn settle(nodes: &mut Vec<Node>) -> Result<()> {
    let mut known = Known::default();
    for node in std::mem::take(nodes) {
        let step = if let Action::Record(op) = &node.action { box_step(&**op) } else { None };
        match step {
            Some(BoxStep::Check) if known.all => continue,
            Some(BoxStep::Scale { by_own_size: true }) if known.some_untouched => {
                return Err(node.refuse(
                    "this scales boxes that are in thousandths already, as the readers of OCR \
                     formats and `scale_boxes` give them",
                    "leave out `boxes=` or `scale_boxes`; in a `mix`, put `scale_boxes` in the \
                     pipelines that need it",
                ));
            }
            _ => {}
        }
        known = known.after(&node);
        nodes.push(node);
    }
    Ok(())
}
