//! `max_spans_per_second`, shared fairly among problems.
//!
//! Problems that ask for less than an equal share get all they ask for, the others split what is
//! left, and the normal sample gets what remains after that. Shares are enforced by sampling, so
//! that kept traces can still be counted. A bucket of one second's spans makes the ceiling hard.

use super::rate::{Rate, SECOND, Table};

/// The part of the bucket that only quiet problems may draw on.
const QUIET_RESERVE: f64 = 0.25;
/// The part of the bucket that the normal sample leaves to problems.
const PROBLEM_RESERVE: f64 = 0.5;
/// Sampling tightens over this part of the bucket as a reserve comes near.
const RAMP: f64 = 0.25;
/// A problem is quiet while it asks for under this part of a fair share.
const QUIET: f64 = 0.25;

pub struct Ceiling {
    /// Spans a second, and the size of the bucket.
    limit: f64,
    tokens: f64,
    refilled: u64,
    demands: Table<Rate>,
    normal_demand: Rate,
    /// The most that one problem gets, in spans a second.
    fair_share: f64,
    /// What the problems leave, in spans a second.
    spare: f64,
    /// Shares are worked out again at this time, or after this many more traces.
    reshare: (u64, usize),
}

impl Ceiling {
    pub fn new(limit: u32, max_bytes: usize) -> Self {
        let limit = f64::from(limit);
        Self {
            limit,
            tokens: limit,
            refilled: 0,
            demands: Table::new(max_bytes),
            normal_demand: Rate::default(),
            fair_share: limit,
            spare: limit,
            reshare: (0, 0),
        }
    }

    pub fn bytes(&self) -> usize {
        self.demands.bytes()
    }

    /// The factor by which to lower `chance`, the probability of keeping a trace of `spans` spans.
    /// `problem` is `None` for the normal sample.
    pub fn allow(&mut self, problem: Option<u64>, spans: u32, chance: f64, now: u64) -> f64 {
        self.advance(now);
        let spans = f64::from(spans);
        let asked = spans * chance;
        // A trace larger than the bucket passes when the bucket is full, and leaves a debt.
        let fits = self.tokens >= spans.min(self.limit);
        let (share, demand, reserve) = match problem {
            Some(key) => {
                let demand = self.demands.entry(key, now).add(asked, now);
                if fits && demand - asked <= QUIET * self.fair_share {
                    return 1.0;
                }
                (self.fair_share, demand, QUIET_RESERVE)
            }
            None => (self.spare, self.normal_demand.add(asked, now), PROBLEM_RESERVE),
        };
        let left = (self.tokens - spans.min(self.limit * (1.0 - reserve - RAMP))) / self.limit;
        let throttle = if fits { ((left - reserve) / RAMP).clamp(0.0, 1.0) } else { 0.0 };
        (share / demand).min(1.0) * throttle
    }

    /// Counts spans that were kept. Late ones cannot be refused, so debt is bounded instead.
    pub fn spend(&mut self, spans: u32, now: u64) {
        const MAX_DEBT_SECONDS: f64 = 60.0;
        self.advance(now);
        self.tokens = (self.tokens - f64::from(spans)).max(-MAX_DEBT_SECONDS * self.limit);
    }

    fn advance(&mut self, now: u64) {
        let seconds = now.saturating_sub(self.refilled) as f64 / SECOND as f64;
        self.tokens = (self.tokens + seconds * self.limit).min(self.limit);
        self.refilled = now;
        self.reshare.1 = self.reshare.1.saturating_sub(1);
        if now >= self.reshare.0 || self.reshare.1 == 0 {
            self.share_out(now);
        }
    }

    fn share_out(&mut self, now: u64) {
        let mut demands: Vec<f64> = self.demands.values().map(|rate| rate.at(now)).collect();
        demands.sort_unstable_by(f64::total_cmp);
        (self.fair_share, self.spare) = (self.limit, self.limit);
        for (served, demand) in demands.iter().enumerate() {
            let equal_share = self.spare / (demands.len() - served) as f64;
            if *demand > equal_share {
                (self.fair_share, self.spare) = (equal_share, 0.0);
                break;
            }
            self.spare -= demand;
        }
        self.reshare = (now + SECOND / 10, 64 + demands.len());
    }
}
