//! When a call learns its pending samples, so that it follows change but not an outage.

use serde::{Deserialize, Serialize};

use super::recent::Recent;

/// Times are data-clock seconds.
const COMMIT_EVERY: u64 = 10;
const HALF_LIFE: f32 = 3600.0;
/// A quiet call keeps this many samples however old they are.
const FEWEST_KEPT: f32 = 500.0;
/// A baseline with fewer samples, or younger, cannot tell an outage from its own ignorance.
const TRUSTED_SAMPLES: f32 = 30.0;
const TRUSTED_AGE: u64 = 30;
/// Levels of the outage signal at which learning stops. Healthy calls stay under 0.05.
const SHORT_OUTAGE_LEVEL: f32 = 0.25;
const LONG_OUTAGE_LEVEL: f32 = 0.12;
/// Trouble that is over sooner, or that showed in fewer seconds, is a pause: part of normal life.
const LONGEST_PAUSE: u64 = 20;
const MOST_SECONDS_IN_A_PAUSE: u32 = 2;
/// Trouble that lasts this long is the new normal. A young baseline gives way sooner.
const LONGEST_OUTAGE: u64 = 3600;
const PATIENCE_PER_AGE: u64 = 10;
/// The share of the old baseline that survives when a lasting change is adopted.
const KEPT_ON_ADOPTION: f32 = 0.1;

/// What to do with the pending samples.
pub(super) enum Step {
    Wait,
    /// Scale what was learned by this, and add them.
    Commit(f32),
    Discard,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Trouble {
    since: u64,
    last_bad: u64,
    bad_seconds: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Schedule {
    born: Option<u64>,
    committed: u64,
    last_second: u64,
    trouble: Option<Trouble>,
}

impl Schedule {
    /// Decides at the first sample of each second. `was_bad` describes the second before.
    pub fn review(&mut self, now: u64, was_bad: bool, recent: &Recent, learned: f32) -> Step {
        let born = *self.born.get_or_insert(now);
        let before = std::mem::replace(&mut self.last_second, now);
        let trusted = learned >= TRUSTED_SAMPLES && now.saturating_sub(born) >= TRUSTED_AGE;
        let troubled =
            recent.short.outage > SHORT_OUTAGE_LEVEL || recent.long.outage > LONG_OUTAGE_LEVEL;
        if trusted && troubled {
            let first = Trouble { since: before, last_bad: before, bad_seconds: 0 };
            let trouble = self.trouble.get_or_insert(first);
            if was_bad {
                trouble.last_bad = before;
                trouble.bad_seconds = trouble.bad_seconds.saturating_add(1);
            }
            let age = trouble.since.saturating_sub(born).max(TRUSTED_AGE);
            let patience = age.saturating_mul(PATIENCE_PER_AGE).min(LONGEST_OUTAGE);
            if trouble.length() < patience || trouble.is_pause() {
                return Step::Wait;
            }
            self.trouble = None;
            self.committed = now;
            return Step::Commit(KEPT_ON_ADOPTION);
        }
        if self.trouble.take().is_some_and(|trouble| !trouble.is_pause()) {
            self.committed = now;
            return Step::Discard;
        }
        let passed = now.saturating_sub(self.committed);
        // A bad second may be the start of an outage, which the record does not show yet.
        if trusted && passed < if was_bad { LONGEST_PAUSE + COMMIT_EVERY } else { COMMIT_EVERY } {
            return Step::Wait;
        }
        self.committed = now;
        let keep = (-(passed as f32) / HALF_LIFE).exp2();
        Step::Commit(keep.max(FEWEST_KEPT / learned.max(FEWEST_KEPT)))
    }

    /// Whether the call is too new to tell an outage from what it has not learned yet.
    pub fn is_young(&self) -> bool {
        self.born.is_none_or(|born| self.last_second.saturating_sub(born) < TRUSTED_AGE)
    }

    /// Whether the pending samples belong to an outage.
    pub fn in_outage(&self) -> bool {
        self.trouble.is_some_and(|trouble| !trouble.is_pause())
    }

    /// The data-clock second in which the call was last seen.
    pub fn last_seen(&self) -> u64 {
        self.last_second
    }
}

impl Trouble {
    fn length(&self) -> u64 {
        self.last_bad.saturating_sub(self.since)
    }

    fn is_pause(&self) -> bool {
        self.length() < LONGEST_PAUSE || self.bad_seconds <= MOST_SECONDS_IN_A_PAUSE
    }
}
