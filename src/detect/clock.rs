//! The data clock: how much time the spans say has passed.

use serde::{Deserialize, Serialize};

/// Traces that vote on the time. A majority must agree before the clock moves.
const VOTERS: usize = 5;
/// A step up to this many seconds is time passing; a longer one is a gap or another clock.
const LONGEST_STEP: f64 = 60.0;
/// A gap counts for no more than this, which is enough to forget what was recent.
const LONGEST_GAP: f64 = 600.0;

/// Counts seconds from 0 and never goes back. It adds up steps, so dates do not matter.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct DataClock {
    elapsed: f64,
    /// The end times of the latest traces, in Unix seconds, oldest first.
    latest: Option<[f64; VOTERS]>,
    /// The Unix time that `elapsed` stands for.
    anchor: f64,
    /// The anchor before the last jump. A jump back to it is two clocks taking turns.
    left: f64,
}

impl DataClock {
    pub fn second(&self) -> u64 {
        self.elapsed as u64
    }

    /// Takes in the end of a trace, in Unix nanoseconds.
    pub fn tick(&mut self, end: u64) {
        let end = end as f64 / 1e9;
        if self.latest.is_none() {
            (self.anchor, self.left) = (end, end);
        }
        let latest = self.latest.get_or_insert([end; VOTERS]);
        latest.rotate_left(1);
        latest[VOTERS - 1] = end;
        let mut sorted = *latest;
        sorted.sort_unstable_by(f64::total_cmp);
        let voted = sorted[VOTERS / 2];

        let step = voted - self.anchor;
        if step.abs() > LONGEST_STEP {
            if (voted - self.left).abs() > LONGEST_STEP {
                self.elapsed += step.clamp(0.0, LONGEST_GAP);
            }
            self.left = std::mem::replace(&mut self.anchor, voted);
        } else if step > 0.0 {
            self.elapsed += step;
            self.anchor = voted;
        }
    }

    /// Leaves a gap, after which any date may follow.
    pub fn restart(&mut self) {
        *self = Self { elapsed: self.elapsed + LONGEST_GAP, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_700_000_000;
    const YEAR_2200: u64 = 7_258_118_400;

    fn elapsed(seconds: impl Iterator<Item = u64>) -> f64 {
        let mut clock = DataClock::default();
        seconds.for_each(|second| clock.tick(second * 1_000_000_000));
        clock.elapsed
    }

    #[test]
    fn stray_dates_do_not_move_it() {
        let date = |i| match i % 10 {
            3 => YEAR_2200,
            7 => 0,
            _ => NOW + i,
        };
        assert!((995.0..=1000.0).contains(&elapsed((0..1000).map(date))));
    }

    #[test]
    fn a_busy_host_with_a_wrong_date_costs_one_gap() {
        let date = |i: u64| if i % 20 < 10 { NOW } else { YEAR_2200 } + i;
        assert!(elapsed((0..1000).map(date)) <= 1000.0 + LONGEST_GAP);
    }

    #[test]
    fn sparse_traffic_keeps_time() {
        assert_eq!(elapsed((0..103).map(|i| NOW + 100 * i)), 10_000.0);
    }
}
