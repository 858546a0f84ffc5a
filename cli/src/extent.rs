//! The stretch of time that a recording covers, without the odd span from 1970 or 2200.

use std::collections::BTreeMap;

const WEEK: u64 = 7 * 24 * 3600 * 1_000_000_000;

#[derive(Debug, Default)]
pub struct Extent {
    weeks: BTreeMap<u64, Week>,
}

#[derive(Debug)]
struct Week {
    first: u64,
    last: u64,
    times: u64,
}

impl Extent {
    pub fn add(&mut self, time: u64) {
        let week =
            self.weeks.entry(time / WEEK).or_insert(Week { first: time, last: time, times: 0 });
        *week =
            Week { first: week.first.min(time), last: week.last.max(time), times: week.times + 1 };
    }

    /// The first and last time in the busiest run of adjacent weeks.
    pub fn bounds(&self) -> (u64, u64) {
        let weeks: Vec<_> = self.weeks.values().collect();
        (weeks.chunk_by(|a, b| a.first / WEEK + 1 == b.first / WEEK))
            .max_by_key(|run| run.iter().map(|week| week.times).sum::<u64>())
            .map_or((0, 0), |run| (run[0].first, run[run.len() - 1].last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wild_clock_does_not_stretch_a_recording() {
        let (mut extent, now) = (Extent::default(), 2900 * WEEK);
        [0, now + 5, now - 7, u64::MAX, now].into_iter().for_each(|time| extent.add(time));
        assert_eq!(extent.bounds(), (now - 7, now + 5));
    }
}
