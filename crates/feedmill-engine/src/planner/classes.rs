//! Finds the names of the classes that a pipeline's `label` numbers.

use feedmill_core::{Error, Result};
use feedmill_op::source::CLASS_FIELD;
use feedmill_op::{Action, Branch, Builder, Node, Recipe};

use crate::interruptible::run_interruptible;
use crate::options::Options;
use crate::plan::MixPart;

const DIFFERENT: &str = "the pipelines of the mix number different classes";

/// The names of the classes in label order, if the source's folders give any.
///
/// # Errors
/// The files cannot be listed, or the pipelines of a `mix` have different classes.
pub fn classes(pipeline: &impl AsRef<Recipe>, options: &Options) -> Result<Option<Vec<String>>> {
    // The later steps are left out, so that no model is loaded.
    let mut source = pipeline.as_ref().clone();
    source.steps.truncate(source.steps.iter().take_while(|step| step.is_limits()).count() + 1);
    run_interruptible(options, move |_| of_source(&Builder::default().expand(&source)?))
}

fn of_source(nodes: &[Node]) -> Result<Option<Vec<String>>> {
    match nodes.first().map(|node| &node.action) {
        Some(Action::Source(source)) => {
            Ok(Some(source.classes().to_vec()).filter(|names| !names.is_empty()))
        }
        Some(Action::Mix(mix)) => {
            let each =
                mix.branches.iter().filter_map(|branch| of_source(&branch.nodes).transpose());
            let mut all = each.collect::<Result<Vec<_>>>()?;
            all.dedup();
            if all.len() > 1 {
                return Err(Error::recipe(DIFFERENT).hint("give each `read` the same `classes=`"));
            }
            Ok(all.pop())
        }
        _ => Ok(None),
    }
}

/// Refuses a mix in which one `label` would stand for two classes. A `read` that names its classes
/// has chosen its labels.
pub(super) fn check_alike(mix: &Node, branches: &[&Branch], parts: &[MixPart]) -> Result<()> {
    let labelled =
        branches.iter().zip(parts).filter(|(_, part)| part.plan.wanted.contains(CLASS_FIELD));
    let all: Vec<_> = labelled
        .map(|(branch, part)| (part.plan.source.classes(), branch.names_classes))
        .filter(|(classes, _)| !classes.is_empty())
        .collect();
    if all.iter().all(|(classes, _)| *classes == all[0].0) || all.iter().all(|(_, chosen)| *chosen)
    {
        return Ok(());
    }
    Err(mix.refuse(
        DIFFERENT,
        "give each `read` the same `classes=`, with the names of all; `classes=[]` gives no labels",
    ))
}
