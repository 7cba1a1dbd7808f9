//! Deals an epoch into lanes.
//!
//! As a rule each lane gets an equal span of the epoch's line. But a lane's share of a small source
//! would be a few rows, and the last is padded. Such a source is cut into fewer shares, and a team of
//! lanes divides the rows of each. If even that leaves lanes without a row, teams take turns over the
//! epochs.

use feedmill_core::Result;
use feedmill_op::source::Layout;

use super::{Order, Run};
use crate::cursor::{Deal, Job, Share};
use crate::plan::{FEW_SAMPLES, MANY_SAMPLES};

/// Deals the epochs of one run.
pub struct Dealer {
    lanes: usize,
    shares: usize,
    teams: usize,
    samples: usize,
}

impl Dealer {
    pub fn new(run: &Run) -> Result<Dealer> {
        let (lanes, geometry, plan) = (run.lanes, run.geometry, &run.plan);
        let samples = match &plan.layout {
            Layout::Streams(_) if geometry.strata > 0 && lanes > 1 => MANY_SAMPLES,
            Layout::Streams(parts)
                if geometry.strata > 1 && parts.len().min(geometry.streams[1]) > 1 =>
            {
                FEW_SAMPLES
            }
            _ => 0,
        };
        let [rows, row_units] = geometry.least_share;
        if lanes == 1 || rows == 0 || row_units == 0 {
            return Ok(Dealer { lanes, shares: lanes, teams: lanes, samples });
        }
        let units = match &plan.layout {
            Layout::Line(units) => units.end - units.start,
            Layout::Streams(parts) => {
                plan.sizes.get(&*plan.source, parts, samples)?.iter().map(|size| size.weight).sum()
            }
        };
        let shares = (units / row_units / rows).clamp(1, lanes as u64);
        let largest_team = (units / row_units / shares).clamp(1, lanes as u64) as usize;
        let shares = shares as usize;
        Ok(Dealer { lanes, shares, teams: shares.max(lanes.div_ceil(largest_team)), samples })
    }

    /// Whether any lanes share their rows, or sit epochs out.
    pub fn has_teams(&self) -> bool {
        self.shares < self.lanes
    }

    pub fn order(&self, run: &Run, epoch: u64) -> Result<Order> {
        Order::new(run, epoch, self.shares, self.samples)
    }

    /// The first lane of a team.
    fn first_lane(&self, team: usize) -> usize {
        team * self.lanes / self.teams
    }

    fn team_of(&self, lane: usize) -> usize {
        ((lane + 1) * self.teams - 1) / self.lanes
    }

    /// Which share of an epoch the team of `lane` has, unless it sits that epoch out.
    pub fn share(&self, run: &Run, lane: usize, epoch: u64) -> Option<usize> {
        let dealt_before =
            ((epoch - run.epochs.start) % self.teams as u64) as usize * self.shares % self.teams;
        Some((self.team_of(lane) + self.teams - dealt_before) % self.teams)
            .filter(|&share| share < self.shares)
    }

    /// What `lane` does in an `epoch`, whose `order` that is.
    pub fn job(&self, run: &Run, order: &Order, lane: usize, epoch: u64) -> Option<Job> {
        let (share, team) = (self.share(run, lane, epoch)?, self.team_of(lane));
        let [first, end] = [team, team + 1].map(|team| self.first_lane(team));
        // Without a shuffle the shares are the same in every epoch, so they go round the lanes.
        let goes_round = run.geometry.strata > 1 && !run.plan.shuffled;
        let share = (share + if goes_round { (epoch - run.epochs.start) as usize } else { 0 })
            % self.shares;
        let span = match self.teams == self.shares {
            true => order.span([share, share + 1].map(|team| self.first_lane(team)), self.lanes),
            false => order.span([share, share + 1], self.shares),
        };
        let deal = Deal { shares: self.shares, samples: self.samples, length: order.length() };
        let member = (lane - first) as u64;
        Some(Job {
            epoch,
            deal: (run.geometry.strata > 0).then_some(deal),
            unread: Vec::from_iter((span[0] < span[1]).then_some(span)),
            rows: Share::taking([member, member + 1], (end - first) as u64),
            ..Job::default()
        })
    }
}
