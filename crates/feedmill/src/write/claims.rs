//! Shares a data set's lanes among any processes that all need it complete.
//!
//! A process claims a lane by a hidden file, and changes that file's size every second while it
//! writes. Claims only save work: a lane whose claim stands still is taken over, and if its first
//! writer lives after all, both store the same bytes.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use feedmill_core::Result;
use feedmill_op::Tally;
use feedmill_storage::watching;

use super::{WriteEvent, Writer};

const CLAIMS: &str = ".feedmill.claim-";

const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long the first claim on a lane may stand still. Each later one gets that much more.
const PATIENCE: Duration = Duration::from_secs(10);

/// The least and the most time between two looks at the folder.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));

/// The latest claim on a lane, as a listing shows it.
#[derive(Clone, Copy, PartialEq)]
struct Claim {
    /// From 1.
    attempt: u32,
    size: u64,
}

impl Writer {
    /// Writes lanes that nobody else does, from the lane `first` on, until the data set is complete.
    /// `observe` also gets the number of lanes that are left.
    pub(crate) fn write_with_others(
        &self,
        first: usize,
        mut observe: impl FnMut(WriteEvent, usize),
    ) -> Result<()> {
        watching(self.options.interrupt.clone(), || {
            let (mut seen, mut pause) = (HashMap::<usize, (Claim, Instant)>::new(), PAUSES.0);
            let mut tally = Tally::default();
            loop {
                let mut left = self.lanes_left()?;
                if left.is_empty() {
                    break;
                }
                let (claims, count) = (self.claims()?, left.len());
                left.rotate_left(first % count);
                let free = left.into_iter().find_map(|lane| {
                    let Some(&claim) = claims.get(&lane) else { return Some((lane, 1)) };
                    let known = seen.entry(lane).or_insert((claim, Instant::now()));
                    if known.0 != claim {
                        *known = (claim, Instant::now());
                    }
                    let is_stale = known.1.elapsed() > PATIENCE * claim.attempt;
                    is_stale.then_some((lane, claim.attempt + 1))
                });
                let observe = &mut |event| observe(event, count);
                if let Some((lane, attempt)) = free {
                    self.unless_completed(self.try_lane(lane, attempt, &mut tally, observe))?;
                    pause = PAUSES.0;
                } else {
                    observe(WriteEvent::Progress(tally));
                    std::thread::sleep(pause);
                    self.options.poll_interrupt()?;
                    pause = PAUSES.1.min(pause + pause / 4);
                }
            }
            self.finish()?;
            for (name, _) in self.folder.entries(CLAIMS)? {
                // A claim that stays is hidden, and misleads no reader.
                let _ = self.folder.remove(&name);
            }
            Ok(())
        })
    }

    /// The latest claim on each lane that has any.
    fn claims(&self) -> Result<HashMap<usize, Claim>> {
        let parse = |(name, size): (String, u64)| {
            let (lane, attempt) = name.strip_prefix(CLAIMS)?.split_once('-')?;
            Some((lane.parse().ok()?, Claim { attempt: attempt.parse::<u16>().ok()?.into(), size }))
        };
        Ok(self.folder.entries(CLAIMS)?.into_iter().filter_map(parse).collect())
    }

    /// Writes `lane`, unless another process is first to claim it.
    fn try_lane(
        &self,
        lane: usize,
        attempt: u32,
        tally: &mut Tally,
        observe: &mut dyn FnMut(WriteEvent),
    ) -> Result<()> {
        let name = format!("{CLAIMS}{lane:05}-{attempt:05}");
        let own = format!("{:x} {}", RandomState::new().hash_one(lane), std::process::id());
        self.folder.create(&name, own.clone().into())?;
        if self.folder.get(&name)?.as_deref() != Some(own.as_bytes()) {
            return Ok(());
        }
        let (mut beaten, mut beats) = (Instant::now(), 0);
        let beat = &mut |event| {
            if beaten.elapsed() >= HEARTBEAT {
                (beaten, beats) = (Instant::now(), beats % 1000 + 1);
                // Whatever keeps this from being stored will stop the next shard.
                let _ = self.folder.put(&name, (own.clone() + &" ".repeat(beats)).into());
            }
            observe(event);
        };
        // Its former writer may have finished, and given up the claim, since the listing.
        let written = match self.lanes_left()?.contains(&lane) {
            true => self.write_lane(lane, tally, beat),
            false => Ok(()),
        };
        let _ = self.folder.remove(&name);
        written
    }
}
