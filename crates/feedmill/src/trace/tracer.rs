//! Watches the engine run its ops, and keeps what each makes of a few chosen records.
//!
//! A traced row has one origin more, a tag that holds the number of its last step. The engine
//! carries origins through groups, mixes, caches and batches, so it needs to know nothing of this.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use feedmill_core::{Name, Place, Value};
use feedmill_engine::execute::{Scope, Slot, apply};
use feedmill_engine::plan::{Observation, Observer, PhaseWork};
use feedmill_op::Node;
use feedmill_op::source::{Origin, Row, Source};

use super::{Crop, TracedStep, same};

/// Marks a tag, in the place of an offset that no file reaches.
const TAG: u64 = 1 << 63;

pub(super) fn is_tag(origin: &Origin) -> bool {
    origin.at >= TAG
}

/// The records to follow, and the steps that they have been through.
pub struct Tracer {
    /// By offset or number. A `mix` numbers its files anew, so they are known by their places.
    followed: HashMap<u64, Vec<Place>>,
    steps: Mutex<Vec<Arc<TracedStep>>>,
}

impl Tracer {
    pub(super) fn of<'a>(origins: impl Iterator<Item = &'a Origin>, source: &dyn Source) -> Tracer {
        let mut followed = HashMap::<_, Vec<_>>::new();
        for origin in origins {
            followed.entry(origin.at).or_default().push(source.locate(*origin));
        }
        Tracer { followed, steps: Mutex::default() }
    }

    fn steps(&self) -> MutexGuard<'_, Vec<Arc<TracedStep>>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The last steps of the records that a row with these origins came from.
    pub(super) fn tagged(&self, origins: &[Origin]) -> Vec<Arc<TracedStep>> {
        let (tags, steps) = (origins.iter().filter(|origin| is_tag(origin)), self.steps());
        tags.map(|tag| Arc::clone(&steps[(tag.at - TAG) as usize])).collect()
    }

    /// Gives a record that was just read its first step, if it is followed.
    fn begin(&self, row: &mut Row, source: &dyn Source) {
        let [origin] = row.origins[..] else { return };
        let Some(places) = self.followed.get(&origin.at) else { return };
        let place = source.locate(origin);
        if places.contains(&place) {
            let (text, place) = ("read".into(), Some(place));
            self.add(row, TracedStep { text, place, ..TracedStep::default() });
        }
    }

    /// Completes `step` with the row's fields, and makes it the row's last.
    fn add(&self, row: &mut Row, step: TracedStep) {
        /// So many fields of each earlier record may share their values, since each takes a search.
        const MOST_SHARED: usize = 256;
        let field = |(name, value): (&Name, &Value)| {
            let mut earlier =
                step.before.iter().flat_map(|before| before.fields.iter().take(MOST_SHARED));
            let kept = earlier.find(|(_, old)| same(old, value)).map(|(_, old)| Arc::clone(old));
            (name.clone(), kept.unwrap_or_else(|| Arc::new(value.clone())))
        };
        let fields = row.record.iter().map(field).collect();
        let mut steps = self.steps();
        row.origins.retain(|origin| !is_tag(origin));
        row.origins.push(Origin { file: 0, numbered: true, at: TAG + steps.len() as u64 });
        steps.push(Arc::new(TracedStep { fields, ..step }));
    }
}

impl Observer for Tracer {
    fn run_phase(&self, work: PhaseWork) -> Option<Observation> {
        let PhaseWork { plan, nodes, slots, scope, tally, .. } = work;
        if plan.batched && !plan.batching.stacks {
            // Each slot is a whole batch, whose rows keep their tags.
            nodes.iter().for_each(|node| apply(node, slots, scope, tally));
            return None;
        }
        rows(slots).for_each(|row| self.begin(row, &*plan.source));
        for node in nodes {
            let crop = |row: &mut Row| Some((row.id, crop(node, row, scope)?));
            let crops: HashMap<_, _> = traced(slots).filter_map(crop).collect();
            apply(node, slots, scope, tally);
            for row in traced(slots) {
                let step = TracedStep {
                    text: node.op.to_string(),
                    before: self.tagged(&row.origins),
                    vocabulary: node.vocabulary.clone(),
                    crop: crops.get(&row.id).cloned(),
                    ..TracedStep::default()
                };
                self.add(row, step);
            }
        }
        None
    }
}

fn rows(slots: &mut [Slot]) -> impl Iterator<Item = &mut Row> {
    slots.iter_mut().filter_map(|slot| if let Slot::Row(row) = slot { Some(row) } else { None })
}

fn traced(slots: &mut [Slot]) -> impl Iterator<Item = &mut Row> {
    rows(slots).filter(|row| row.origins.iter().any(is_tag))
}

/// What an image op is about to take of the row's image, by the same draws.
fn crop(node: &Node, row: &Row, scope: Scope) -> Option<Crop> {
    let op = node.image_op()?;
    let mut chain = op.open(row.record.find(&op.keys.input)?).ok()?;
    let whole = chain.size();
    (op.edit)(&mut chain, &mut scope.key_for(node, row.id).rng()).ok()?;
    let (kept, mirrored) = chain.kept();
    Some(Crop { input: op.keys.input.clone(), whole, kept, mirrored })
}
