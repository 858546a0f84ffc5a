//! When each request is due.

use std::time::Duration;

/// A longer pause in a recording is the seam between two recordings, or a wild clock.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// After a stall, `--rate` makes up for no more than this, so that the load stays even.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(1);

pub struct Pace {
    speed: Option<f64>,
    rate: Option<f64>,
    due: Duration,
    data_clock: Option<u64>,
}

impl Pace {
    pub fn new(speed: Option<f64>, rate: Option<f64>) -> Self {
        Self { speed: speed.filter(|&x| x > 0.0), rate, due: Duration::ZERO, data_clock: None }
    }

    /// How long after the start a request goes out. `time` is on the recording's clock.
    pub fn due(&mut self, time: u64, spans: u64, elapsed: Duration) -> Duration {
        if let Some(rate) = self.rate {
            let due = self.due.max(elapsed.saturating_sub(LONGEST_CATCH_UP));
            self.due = due + Duration::from_secs_f64(spans as f64 / rate);
            return due;
        }
        if let Some(speed) = self.speed {
            let clock = self.data_clock.get_or_insert(time);
            if Duration::from_nanos(time.abs_diff(*clock)) > LONGEST_PAUSE {
                *clock = time;
            }
            self.due += Duration::from_nanos(time.saturating_sub(*clock)).div_f64(speed);
            *clock = time.max(*clock);
        }
        self.due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn speed_follows_the_data_clock_and_skips_a_wild_jump() {
        let mut pace = Pace::new(Some(2.0), None);
        let due = [100, 104, 102, 106, 9_000_000, 9_000_002]
            .map(|time| pace.due(time * SECOND, 1, Duration::ZERO).as_secs());
        assert_eq!(due, [0, 2, 2, 3, 3, 4]);
    }

    #[test]
    fn rate_is_even_and_does_not_burst_after_a_stall() {
        let mut pace = Pace::new(None, Some(100.0));
        let due = [0, 0, 0, 60, 60].map(|now| pace.due(0, 200, Duration::from_secs(now)).as_secs());
        assert_eq!(due, [0, 2, 4, 59, 61]);
    }
}
