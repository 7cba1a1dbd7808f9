//! Tells whether a state in the one order fits a pipeline, and which of its sources is which.

use feedmill_core::random::Key;
use feedmill_core::{Error, Result};

use super::damaged;
use crate::cursor::{OrderPlace, SourceId, SourcePlace};
use crate::fingerprint::Fingerprint;
use crate::plan::{OneOrder, OrderedPart};

/// A hash of all that decides the rows of `order`. The sizes of the batches and a last `take` do not.
pub fn order_digest(order: &OneOrder, pipeline: &Fingerprint) -> u64 {
    fn without_batches(print: &mut Fingerprint) {
        print
            .steps
            .retain(|step| !["batch(", "take(", "stages("].iter().any(|it| step.starts_with(it)));
        print.parts.iter_mut().for_each(|part| without_batches(&mut part.pipeline));
    }
    let (mut print, mut start) = (pipeline.clone(), 0);
    without_batches(&mut print);
    let stage_rows = order.stages.iter().filter_map(|stage| {
        Some((stage.end? - std::mem::replace(&mut start, stage.end?)).wrapping_mul(stage.size))
    });
    let sources = order.sources.iter().map(|(id, _)| id.data.0);
    stage_rows.chain(sources).fold(Key(print.digest()), Key::with).0
}

/// `place`, with the sources of `order` first and in their order. A source that is new starts afresh.
///
/// # Errors
/// A source has changed, so that it would give some of its tokens again.
pub fn rematch(order: &OneOrder, place: &OrderPlace) -> Result<OrderPlace> {
    let mut old: Vec<_> = place.sources.iter().cloned().map(Some).collect();
    let mut take = |test: &dyn Fn(&SourceId) -> bool| {
        old.iter_mut().find_map(|it| it.take_if(|it| test(&it.id)))
    };
    let named = |(id, _): &(SourceId, u64)| take(&|was| id.name.is_some() && was.name == id.name);
    let mut found: Vec<_> = order.sources.iter().map(named).collect();
    for ((id, _), found) in
        order.sources.iter().zip(&mut found).filter(|(_, found)| found.is_none())
    {
        *found = take(&|was| was.data == id.data && (was.name.is_none() || id.name.is_none()));
    }
    let is_lone = order.sources.len() == 1 && place.sources.len() == 1;
    let mut twins: Vec<_> =
        place.sources.iter().map(|source| (source.id.data, source.id.twin)).collect();
    let mut sources = Vec::new();
    for (at, ((id, tokens), found)) in order.sources.iter().zip(found).enumerate() {
        let overlaps =
            |was: &SourceId| part(order, at).line.files().digests().any(|it| was.is_known_by(it));
        let has_changed = match &found {
            Some(was) => was.id.data != id.data,
            None => old.iter().flatten().any(|was| {
                is_lone || overlaps(&was.id) && (was.id.name.is_none() || id.name.is_none())
            }),
        };
        if has_changed && !order.restarts {
            return Err(changed(order, at));
        }
        sources.push(match found.filter(|_| !has_changed) {
            Some(was) if !was.fits(*tokens) => {
                return Err(damaged("a source's place lies outside it"));
            }
            Some(was) => SourcePlace { id: SourceId { name: id.name.clone(), ..was.id }, ..was },
            None => {
                let twin =
                    twins.iter().filter(|it| it.0 == id.data).map(|it| it.1 + 1).max().unwrap_or(0);
                twins.push((id.data, twin));
                SourcePlace { id: SourceId { twin, ..id.clone() }, epoch: 0, cuts: Vec::new() }
            }
        });
    }
    if place.rows >= 1 << 60 || place.batches >= 1 << 60 {
        return Err(damaged("a size is out of range"));
    }
    sources.extend(old.into_iter().flatten());
    Ok(OrderPlace { sources, ..*place })
}

/// A part that reads this `source`.
fn part(order: &OneOrder, source: usize) -> &OrderedPart {
    let mut parts = order.stages.iter().flat_map(|stage| &stage.parts);
    parts.find(|part| part.source == source).expect("each source is of some stage")
}

fn changed(order: &OneOrder, source: usize) -> Error {
    let files = &part(order, source).description;
    let name =
        order.sources[source].0.name.as_ref().map_or(files.into(), |name| format!("`{name}`"));
    let cause = "its files, its `shuffle` or its start and end tokens have changed";
    Error::state(format!("the run cannot go on where it was in {name}: {cause}")).hint(
        "undo the change; or `mix(..., restart_changed=True)` starts that source from its beginning, so \
         that its tokens come again",
    )
}
