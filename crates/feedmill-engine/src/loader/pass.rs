//! One pass of a rank over its lanes: which lane gives the next batch, and when the pass ends.
//!
//! Batch k of the run comes from lane k mod lanes, and a rank takes its lanes' batches in that
//! order. So the batches are the same on every world size that divides the lanes.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use feedmill_core::{Record, Result};
use feedmill_op::Tally;
use feedmill_op::report::Notes;
use feedmill_storage::POLL;

use super::ending::Ending;
use super::remote::Remote;
use crate::cursor::LaneState;
use crate::lane::{Checkpoint, Lane, Message, Output, Run};
use crate::options::Options;

/// How often a slow resume says how far it has come.
const TELL_EVERY: Duration = Duration::from_secs(5);

pub struct Pass {
    pub run: Arc<Run>,
    tracks: Vec<Track>,
    /// Under `remainder="drop"` or `"pad"`, the number of batches on all ranks.
    pub end: Option<u64>,
    /// With an `end`, where lanes go on after so many of their batches, in that order.
    pub deals: Vec<LaneState>,
    /// The lanes as they stood before such a deal, until it has given a batch. The ranks' states agree then.
    undealt: Option<(Vec<LaneState>, Vec<LaneState>)>,
    /// The last round in which all ranks' lanes were found to have a batch.
    pub voted: Option<u64>,
    /// What runs the lanes, if this process does not.
    pub remote: Option<Remote>,
}

/// One lane, and what of it has been handed over.
struct Track {
    start: LaneState,
    checkpoint: Option<Checkpoint>,
    batches: u64,
    lane: Option<Lane>,
    exhausted: bool,
}

pub enum Next {
    Batch(Output, Notes),
    /// No batch, but the last notes of a lane; the pass may go on.
    Aside(Notes),
    /// The lane whose turn it is has ended, but other lanes have not.
    Filler,
    End,
}

impl Track {
    fn new(start: LaneState) -> Track {
        Track { batches: start.batches, start, checkpoint: None, lane: None, exhausted: false }
    }

    fn state(&self) -> LaneState {
        let state = self
            .checkpoint
            .as_ref()
            .map_or_else(|| self.start.clone(), |last| last.state(&self.start));
        LaneState { batches: self.batches, ..state }
    }
}

impl Pass {
    pub fn new(run: Arc<Run>, states: Vec<LaneState>) -> Pass {
        let tracks = states.into_iter().map(Track::new).collect();
        Pass { run, tracks, end: None, deals: Vec::new(), undealt: None, voted: None, remote: None }
    }

    /// Sets where the pass ends, and the deals on the way there.
    pub fn set_end(&mut self, Ending { end, deals, .. }: &Ending) {
        let is_due = |deal: &&LaneState| {
            self.tracks
                .iter()
                .any(|track| track.start.lane == deal.lane && track.batches <= deal.batches)
        };
        (self.deals, self.end) = (deals.iter().filter(is_due).cloned().collect(), Some(*end));
    }

    /// Where the pass ends, if that is known.
    pub fn ending(&self) -> Option<Ending> {
        let deals = self.undealt.as_ref().map_or(&self.deals, |(_, deals)| deals).clone();
        Some(Ending { end: self.end?, dropped: 0, deals })
    }

    /// Where each lane stands, after the batches handed over.
    pub fn states(&self, ended: bool) -> Vec<LaneState> {
        let mut states = match &self.undealt {
            Some((states, _)) => states.clone(),
            None => self.tracks.iter().map(Track::state).collect(),
        };
        states.iter_mut().for_each(|state| state.ended = ended);
        states
    }

    /// Moves the lanes on to their next deal, once all have come to it.
    #[inline]
    fn follow_deals(&mut self) {
        let Some(round) =
            self.deals.first().map(|deal| deal.batches).filter(|&due| Some(due) <= self.round())
        else {
            return;
        };
        self.undealt = Some((self.states(false), self.deals.clone()));
        for deal in self.deals.extract_if(.., |deal| deal.batches == round) {
            if let Some(track) = self.tracks.iter_mut().find(|track| track.start.lane == deal.lane)
            {
                *track = Track::new(LaneState { inherited: track.start.inherited, ..deal });
            }
        }
    }

    /// Starts the lanes that are not running yet.
    pub fn start(&mut self) -> Result<()> {
        self.follow_deals();
        for track in self.tracks.iter_mut().filter(|track| track.lane.is_none() && !track.exhausted)
        {
            track.lane = Some(match &self.remote {
                Some(remote) => remote.start(&self.run, &track.start)?,
                None => Lane::start(&self.run, &track.start)?,
            });
        }
        Ok(())
    }

    /// Waits for each lane's first message, and returns an error that says the state does not fit.
    pub fn verify(&mut self, options: &Options) -> Result<()> {
        self.start()?;
        let (signals, told) = (&self.run.signals, Cell::new(Instant::now()));
        let waiting = || {
            let [passed, all] =
                [&signals.passed, &signals.to_pass].map(|count| count.load(Ordering::Relaxed));
            if let Some(tell) = options
                .progress
                .as_ref()
                .filter(|_| passed < all && told.get().elapsed() >= TELL_EVERY)
            {
                tell(&format!(
                    "resuming: {}% of the way to the saved places in the compressed files",
                    100 * passed / all
                ));
                told.set(Instant::now());
            }
            options.poll_interrupt()
        };
        for lane in self.tracks.iter_mut().filter_map(|track| track.lane.as_mut()) {
            if let Message::Failed(error) = lane.peek(&waiting)?
                && error.kind() == feedmill_core::ErrorKind::State
            {
                return Err(error.clone());
            }
        }
        Ok(())
    }

    /// The lane whose turn it is.
    fn turn(&mut self) -> Option<&mut Track> {
        self.follow_deals();
        let (lanes, end) = (self.run.lanes as u64, self.end);
        let number = |track: &Track| track.batches * lanes + track.start.lane as u64;
        let going = |track: &&mut Track| end.map_or(!track.exhausted, |end| number(track) < end);
        self.tracks.iter_mut().filter(going).min_by_key(|track| number(track))
    }

    /// Whether the next step is a batch that is there already.
    pub fn is_ready(&mut self) -> bool {
        let lane = self.turn().and_then(|track| track.lane.as_mut());
        lane.is_some_and(|lane| matches!(lane.poll(Duration::ZERO), Some(Message::Batch(..))))
    }

    /// Waits up to `timeout` for the next step. Returns whether it is there.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.start()?;
        let lane = self.turn().and_then(|track| track.lane.as_mut());
        Ok(lane.is_none_or(|lane| lane.poll(timeout).is_some()))
    }

    /// How many batches its lanes have given together.
    pub fn batches(&self) -> u64 {
        self.tracks.iter().map(|track| track.batches).sum()
    }

    /// How many batches every lane has given, if there is a lane.
    pub fn round(&self) -> Option<u64> {
        self.tracks.iter().map(|track| track.batches).min()
    }

    /// Waits to see whether each lane that has yet to give its batch of `round` has one.
    pub fn has_round(&mut self, round: u64, options: &Options) -> Result<bool> {
        self.start()?;
        for track in self.tracks.iter_mut().filter(|track| track.batches == round) {
            let Some(lane) = &mut track.lane else { return Ok(false) };
            if let Message::End(_) = lane.peek(&|| options.poll_interrupt())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Waits to see whether no batch is left.
    pub fn is_over(&mut self, options: &Options) -> Result<bool> {
        if self.end.is_some() {
            return Ok(self.turn().is_none());
        }
        self.start()?;
        for lane in self.tracks.iter_mut().filter_map(|track| track.lane.as_mut()) {
            if !matches!(lane.peek(&|| options.poll_interrupt())?, Message::End(_)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next batch, if it is there already.
    pub fn upcoming(&mut self) -> Option<&mut Record> {
        self.turn()?.lane.as_mut()?.upcoming().map(|output| &mut output.record)
    }

    /// Whether the next step is [`Next::Filler`].
    pub fn needs_filler(&mut self) -> bool {
        self.end.is_some() && self.turn().is_some_and(|track| track.exhausted)
    }

    /// The inner error is the stream's own; the outer one is the caller's interrupt.
    pub fn step(&mut self, options: &Options) -> Result<Result<Next>> {
        self.start()?;
        let Some(track) = self.turn() else { return self.wind_up(options) };
        let Some(lane) = &mut track.lane else {
            track.batches += 1;
            return Ok(Ok(Next::Filler));
        };
        Ok(match lane.next(&|| options.poll_interrupt())? {
            Message::Batch(output, checkpoint, notes) => {
                (track.checkpoint, track.batches) = (Some(checkpoint), track.batches + 1);
                self.undealt = None;
                Ok(Next::Batch(output, notes))
            }
            Message::End(notes) => {
                (track.lane, track.exhausted) = (None, true);
                Ok(Next::Aside(notes))
            }
            Message::Failed(error) => Err(error),
        })
    }

    /// Takes one message from a lane that was cut off by `end`. A damaged file ends its lane early,
    /// and so the whole pass, and that must not go unreported.
    fn wind_up(&mut self, options: &Options) -> Result<Result<Next>> {
        for track in &mut self.tracks {
            let Some(lane) = &mut track.lane else { continue };
            return Ok(match lane.next(&|| options.poll_interrupt())? {
                Message::Failed(error) => Err(error),
                Message::Batch(_, _, Notes { tally, skipped, .. }) => {
                    let tally = Tally { skipped: tally.skipped, ..Tally::default() };
                    Ok(Next::Aside(Notes { tally, skipped, arrived: 0 }))
                }
                Message::End(notes) => {
                    (track.lane, track.exhausted) = (None, true);
                    Ok(Next::Aside(notes))
                }
            });
        }
        Ok(Ok(Next::End))
    }

    /// Runs to the end, passing each batch and each lane's last notes to `visit`.
    pub fn drain(
        mut self,
        options: &Options,
        mut visit: impl FnMut(Option<Output>, Notes),
    ) -> Result<()> {
        let mut asked = Instant::now();
        loop {
            match self.step(options)?? {
                Next::Batch(output, notes) => visit(Some(output), notes),
                Next::Aside(notes) => visit(None, notes),
                Next::Filler | Next::End => return Ok(()),
            }
            if asked.elapsed() >= POLL {
                options.poll_interrupt()?;
                asked = Instant::now();
            }
        }
    }

    /// Stops the lanes. Their states stay as they are.
    pub fn halt(&mut self) {
        self.run.halt();
        self.tracks.iter_mut().for_each(|track| (track.lane, track.exhausted) = (None, true));
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.halt();
    }
}
