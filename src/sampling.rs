//! OpenTelemetry's consistent probability sampling: `ot=th:…;rv:…` in the W3C trace state.
//!
//! A trace is kept when its 56 bits of randomness are at or above a threshold. Whoever counts the
//! kept traces weights each by the inverse of the probability that its threshold stands for.

use crate::otlp::TraceId;

const DIGITS: usize = 14;
const RANGE: u64 = 1 << (4 * DIGITS);
/// Hex digits written after the leading `f`s, as the specification recommends.
const PRECISION: u32 = 4;

/// Traces whose randomness lies below this are rejected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Threshold(u64);

impl Threshold {
    /// Rejects nothing. It is also what a missing threshold counts as.
    pub const ALWAYS: Self = Self(0);
    /// Rejects everything, and so is never written.
    pub const NEVER: Self = Self(RANGE);

    /// The threshold that keeps this share of traces.
    pub fn keeping(probability: f64) -> Self {
        let kept = (probability.clamp(0.0, 1.0) * RANGE as f64) as u64;
        let digits = (u64::BITS - kept.leading_zeros()).div_ceil(4);
        let unit = 1 << (4 * digits.min(DIGITS as u32).saturating_sub(PRECISION));
        Self(RANGE - (kept + unit / 2) / unit * unit)
    }

    /// The share of traces that pass.
    pub fn probability(self) -> f64 {
        (RANGE - self.0) as f64 / RANGE as f64
    }

    /// Whether a trace with this randomness passes.
    pub fn admits(self, randomness: u64) -> bool {
        randomness >= self.0
    }
}

/// The randomness of a trace with no `rv`: the last seven bytes of its id.
pub fn randomness_of(trace_id: &TraceId) -> u64 {
    u128::from_be_bytes(*trace_id) as u64 % RANGE
}

/// What samplers upstream wrote in a span's trace state. An invalid value counts as missing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Upstream {
    pub threshold: Threshold,
    pub randomness: Option<u64>,
}

impl Upstream {
    pub fn parse(trace_state: &[u8]) -> Self {
        let mut upstream = Self::default();
        for entry in ot_entries(trace_state) {
            match entry.split_at_checked(3) {
                Some((b"th:", hex)) => upstream.threshold = Threshold(fraction(hex).unwrap_or(0)),
                Some((b"rv:", hex)) if hex.len() == DIGITS => upstream.randomness = fraction(hex),
                _ => {}
            }
        }
        upstream
    }
}

/// What to do to the `th` of a span that leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reweight {
    Leave,
    /// Up to this, if it is lower.
    Raise(Threshold),
    /// The probability of keeping the span is not known.
    Erase,
}

impl Reweight {
    /// The most that [`Reweight::apply`] adds to a trace state: `ot=th:`, the digits and a comma.
    pub const MAX_GROWTH: usize = DIGITS + 7;

    /// The new trace state, if it differs. A changed member moves to the front, as W3C requires.
    pub fn apply(self, trace_state: &[u8]) -> Option<Vec<u8>> {
        const MAX_MEMBERS: usize = 32;
        let is_threshold = |entry: &&[u8]| entry.starts_with(b"th:");
        let threshold = match self {
            Self::Raise(to) if to > Upstream::parse(trace_state).threshold => {
                Some(format!("th:{:0DIGITS$x}", to.0))
            }
            Self::Erase if ot_entries(trace_state).any(|entry| is_threshold(&entry)) => None,
            _ => return None,
        };
        let entries: Vec<&[u8]> = (threshold.iter())
            .map(|entry| entry.trim_end_matches('0').as_bytes())
            .chain(ot_entries(trace_state).filter(|entry| !is_threshold(entry)))
            .collect();
        let ours = [b"ot=".as_slice(), &entries.join(&b';')].concat();
        let members: Vec<&[u8]> = ((!entries.is_empty()).then_some(ours.as_slice()).into_iter())
            .chain(members(trace_state).filter(|member| !member.starts_with(b"ot=")))
            .take(MAX_MEMBERS)
            .collect();
        Some(members.join(&b','))
    }
}

fn members(trace_state: &[u8]) -> impl Iterator<Item = &[u8]> {
    trace_state.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|m| !m.is_empty())
}

fn ot_entries(trace_state: &[u8]) -> impl Iterator<Item = &[u8]> {
    let value = members(trace_state).find_map(|member| member.strip_prefix(b"ot="));
    value.unwrap_or_default().split(|&byte| byte == b';').filter(|entry| !entry.is_empty())
}

/// Reads up to 14 hex digits whose trailing zeros may have been left out.
fn fraction(hex: &[u8]) -> Option<u64> {
    let missing = DIGITS.checked_sub(hex.len())?;
    let value = hex.iter().try_fold(0, |value, &digit| {
        Some(value << 4 | u64::from(char::from(digit).to_digit(16)?))
    })?;
    Some(value << (4 * missing))
}
