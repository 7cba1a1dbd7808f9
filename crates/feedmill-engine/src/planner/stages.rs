//! Plans `stages`: each gets a plan of its own, and each source is matched with its earlier self.

use feedmill_core::wording::count;
use feedmill_core::{Error, Fields, Result};
use feedmill_op::{Action, Node, Quoted, Step};

use super::mix::Parts;
use crate::fingerprint::PartPrint;
use crate::plan::{MixPart, Plan, Stage, StageSource};

/// The error for a step that cannot come after `stages`.
pub(super) fn misplaced(node: &Node) -> Error {
    node.refuse(
        format!("`{}` cannot follow `stages`", node.step.name()),
        "put it inside each stage",
    )
}

/// Plans the `parts`. Each takes over the maps `after` them, and a last `take` moves there.
pub(super) fn plan_stages(
    parts: &mut Parts,
    after: &mut Vec<Node>,
    later: Fields,
) -> Result<Vec<Stage>> {
    let (node, settings) = (parts.node, parts.settings);
    let maps: Vec<_> = after.extract_if(.., |node| node.any_map().is_some()).collect();
    if let Some(other) = after.iter().find(|node| !matches!(node.action, Action::Take(_))) {
        return Err(misplaced(other));
    }
    let (mut stages, mut start) = (Vec::<Stage>::new(), 0);
    for (at, branch) in settings.branches.iter().enumerate() {
        let (mut nodes, batches) =
            (branch.nodes.clone(), settings.stage_batches.iter().flatten().nth(at));
        match (last_take(&mut nodes), batches) {
            (Some((take, n)), None) => {
                after.insert(0, Node { action: Action::Take(start + n), ..take })
            }
            (Some((take, n)), Some(&batches)) if n < batches => {
                let cause = format!(
                    "stage {} is to give {}, and `take` leaves {n}",
                    at + 1,
                    count(batches, "batch")
                );
                return Err(take.refuse(cause, "leave `take` out"));
            }
            _ => {}
        }
        parts.add(branch, &[nodes, maps.clone()].concat(), &later)?;
        let plan = &parts.planned[at].plan;
        if !plan.batched {
            return Err(node
                .refuse(format!("stage {} gives records", at + 1), "end each stage with `batch`"));
        } else if plan.parts().iter().any(|part| part.plan.mixture.is_some()) {
            let cause = format!("stage {} has a `mix` inside a `mix`", at + 1);
            return Err(node.refuse(cause, "list all of its sources in one"));
        }
        start = batches.map_or(u64::MAX, |batches| start + batches);
        let sources = match_sources(&parts.planned).map_err(|error| node.step.mark(error))?;
        stages.push(Stage { end: start, continues: continues(&parts.planned, &sources), sources });
    }
    settle_least_shares(&mut stages, &parts.planned);
    Ok(stages)
}

/// A source's lanes divide it in one way for all stages, so their shares must suit its longest rows.
///
/// If a stage changes its rows, they form no teams. A lane cannot know which epochs the others have begun
/// under the former rows, so those of a team would divide an epoch in two ways.
fn settle_least_shares(stages: &mut [Stage], planned: &[MixPart]) {
    let plan_of = |(stage, index): (usize, usize)| &sources(&planned[stage])[index].plan;
    for at in (0..stages.len()).rev() {
        for (index, later) in stages[at].sources.clone().into_iter().enumerate() {
            let Some(from) = later.from else { continue };
            let (new, old) = (plan_of((at, index)), plan_of(from));
            let earlier = &mut stages[from.0].sources[from.1].least_share;
            let mut wanted = vec![*earlier, later.least_share];
            if !new.makes_rows_like(old) {
                wanted.extend([new, old].map(|plan| plan.geometries.least_share_alone()));
            }
            let suit_both = |a: [u64; 2], b: [u64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
            let wanted = wanted.into_iter().filter(|[rows, _]| *rows > 0);
            *earlier = wanted.reduce(suit_both).unwrap_or_default();
        }
    }
}

/// Removes a `take` of batches that only maps follow, and returns it with its number.
fn last_take(nodes: &mut Vec<Node>) -> Option<(Node, u64)> {
    let at = nodes.iter().rposition(|node| node.any_map().is_none())?;
    let Action::Take(n) = nodes[at].action else { return None };
    Some((nodes.remove(at), n))
}

/// The parts of a stage's mix, or else the stage itself.
fn sources(stage: &MixPart) -> &[MixPart] {
    match stage.plan.parts() {
        [] => std::slice::from_ref(stage),
        parts => parts,
    }
}

/// Finds each source of the last of the `stages` in the latest earlier one that has it.
fn match_sources(stages: &[MixPart]) -> Result<Vec<StageSource>> {
    let Some((last, earlier)) = stages.split_last() else { return Ok(Vec::new()) };
    let mut found = Vec::<StageSource>::new();
    for source in sources(last) {
        let places = earlier.iter().enumerate().rev().flat_map(|(stage, part)| {
            sources(part).iter().enumerate().map(move |(index, old)| ((stage, index), old))
        });
        let mut free =
            places.filter(|(place, _)| found.iter().all(|other| other.from != Some(*place)));
        let is_taken = |old: &MixPart| {
            old.print.name.is_some()
                && sources(last).iter().any(|it| it.print.name == old.print.name)
        };
        let from = free.find(|(_, old)| match (&source.print.name, &old.print.name) {
            (Some(name), Some(old)) => name == old,
            _ => {
                !is_taken(old)
                    && can_go_on(source, old)
                    && filters(&source.plan) == filters(&old.plan)
            }
        });
        if let (Some(((stage, _), old)), Some(name)) = (from, &source.print.name)
            && !can_go_on(source, old)
        {
            let cause = format!(
                "the source {} of stage {} is not that of stage {}",
                Quoted(name),
                stages.len(),
                stage + 1
            );
            return Err(Error::recipe(cause).hint(
                "it goes on where it was only with the same files, `shuffle`, `cache`, `take` and `skip`; \
                 under another name it starts from its beginning",
            ));
        }
        let least_share = source.plan.geometries.usual.least_share;
        found.push(StageSource { from: from.map(|(place, _)| place), least_share });
    }
    Ok(found)
}

/// Whether the cursors of `old` hold for `new`.
fn can_go_on(new: &MixPart, old: &MixPart) -> bool {
    let [PartPrint { head, pipeline, .. }, was] = [&new.print, &old.print];
    (*head, new.plan.shuffled) == (was.head, old.plan.shuffled)
        && pipeline.has_data_of(&was.pipeline)
        && new.plan.row_counters() == old.plan.row_counters()
}

fn filters(plan: &Plan) -> Vec<&Step> {
    plan.ops().filter(|node| node.filters()).flat_map(Node::ops).collect()
}

/// Whether the last of the `stages` is the mix of the one before, as far as its rows go.
fn continues(stages: &[MixPart], sources: &[StageSource]) -> bool {
    let [.., MixPart { plan: old, .. }, MixPart { plan: new, .. }] = stages else { return false };
    let is_same = |(at, (new, old)): (usize, (&MixPart, &MixPart))| {
        sources[at].from == Some((stages.len() - 2, at))
            && new.print.weight == old.print.weight
            && new.plan.makes_rows_like(&old.plan)
            && new.plan.counters.len() == old.plan.counters.len()
    };
    !new.parts().is_empty()
        && new.parts().len() == old.parts().len()
        && new.parts().iter().zip(old.parts()).enumerate().all(is_same)
        && new.makes_rows_like(old)
        && new.row_counters() == old.row_counters()
}
