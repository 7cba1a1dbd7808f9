//! A mix's chunk while it is handed over: how a state records it, and how it is drawn again.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Result};

use super::source::{SourceLane, SourcePlace};
use super::turns::Turns;
use crate::cursor::{MixState, OpenMixChunk, Progress, Share, SourceDraw};
use crate::lane::Run;
use crate::lane::chunk::Chunk;

/// Where all sources stand, and what each has given toward its share.
pub struct Snapshot {
    pub places: Vec<SourcePlace>,
    pub drawn: Vec<u64>,
}

/// What it takes to write a lane's state while one chunk is handed over.
pub struct MixChunk {
    /// The state that the lane began with, for its parts without weight and its open chunks.
    pub(super) saved: Arc<MixState>,
    /// How many of those have been drawn again. With no `before`, this is the last of them.
    pub(super) replayed: usize,
    pub(super) before: Option<Arc<Snapshot>>,
    pub(super) after: Arc<Snapshot>,
    pub(super) turns: Turns,
    /// How often every part has begun a new epoch.
    pub rounds: u64,
}

impl MixChunk {
    /// The state while these `rows` of the chunk are left, before which the counters had `budgets`.
    pub fn state(&self, rows: Range<usize>, budgets: &[u64]) -> MixState {
        let open = (!rows.is_empty()).then(|| {
            let (from, records, row_tokens) = match &self.before {
                Some(before) => self.draws_since(before),
                None => {
                    let saved = &self.saved.open[self.replayed - 1];
                    (saved.from.clone(), saved.records, saved.row_tokens)
                }
            };
            let (until, cut, budgets) = (Some(rows.end), Share::WHOLE, budgets.to_vec());
            OpenMixChunk { from, records, rows: rows.start, budgets, until, cut, row_tokens }
        });
        let idle = self.saved.parts[self.after.places.len()..].iter().cloned();
        MixState {
            parts: self.after.places.iter().map(SourcePlace::cursor).chain(idle).collect(),
            drawn: self.after.drawn.clone(),
            open: open
                .into_iter()
                .chain(self.saved.open[self.replayed..].iter().cloned())
                .collect(),
            next_batch: 0,
        }
    }

    fn draws_since(&self, before: &Snapshot) -> (Vec<SourceDraw>, usize, Option<u64>) {
        let count = |part: usize| self.after.places[part].rows - before.places[part].rows;
        let draw = |part: usize| SourceDraw {
            part,
            weight: self.turns.weights[part],
            drawn: before.drawn[part],
            count: Some(count(part)),
            at: before.places[part].cursor(),
        };
        let parts = 0..before.places.len();
        (
            parts.clone().map(draw).collect(),
            parts.map(count).sum::<u64>() as usize,
            self.turns.row_tokens,
        )
    }
}

/// Draws a saved chunk again, under the weights that it had. A source that has left gives nothing.
///
/// `drew` sees each source after each of its rows. Returns the chunk and the sources' lanes.
pub fn draw_again(
    run: &Run,
    open: &OpenMixChunk,
    mut drew: impl FnMut(&SourceLane),
) -> Result<(Chunk, Vec<SourceLane>)> {
    let OpenMixChunk { from, records, rows, budgets, until, cut, row_tokens } = open;
    let turns =
        Turns { weights: from.iter().map(|draw| draw.weight).collect(), row_tokens: *row_tokens };
    let (mut drawn, mut owed): (Vec<_>, Vec<_>) =
        from.iter().map(|draw| (draw.drawn, draw.count.unwrap_or(u64::MAX))).unzip();
    let lane = |draw: &SourceDraw| {
        (draw.part < run.plan.parts().len()).then(|| SourceLane::new(run, draw.part, &draw.at))
    };
    let (mut sources, mut chunk): (Vec<_>, _) =
        (from.iter().map(lane).collect(), super::empty_chunk(run));
    for _ in 0..*records {
        let Some(turn) = turns.next(&drawn, |at| owed[at] > 0) else { break };
        let mut tokens = row_tokens.unwrap_or(1) as usize;
        if let Some(source) = &mut sources[turn] {
            let beyond = || Error::state("the state lies beyond the end of a source of the mix");
            let before = chunk.slots.len();
            tokens = source.take(run, &mut chunk)?.ok_or_else(beyond)?;
            if chunk.slots.len() > before {
                drew(source);
            }
        }
        (drawn[turn], owed[turn]) = (drawn[turn] + turns.count(tokens), owed[turn] - 1);
    }
    chunk.parts.sort_unstable();
    let (rows, until, cut, budgets) = (*rows, *until, *cut, budgets.clone());
    chunk.replay = Some(Box::new(Progress { rows, until, cut, budgets, ..Progress::default() }));
    Ok((chunk, sources.into_iter().flatten().collect()))
}
