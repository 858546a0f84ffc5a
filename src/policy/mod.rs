//! Which traces are kept, and with what probability.
//!
//! A threshold depends on earlier traces only, never on the randomness of the trace that it is
//! applied to. That is what makes counts weighted by `th` unbiased while a limit binds.

mod ceiling;
mod rate;

use self::ceiling::Ceiling;
use self::rate::{Minute, Rate, Table};
use crate::buffer::Held;
use crate::config::{Config, Keep};
use crate::sampling::{Reweight, Threshold};

/// Why a trace is kept: the value of `anomaly.kept_by`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeptBy {
    /// It is not kept.
    None,
    /// Its score reached `min_score`.
    Anomaly,
    /// A span failed.
    Error,
    /// It hung until `wait.max`.
    Timeout,
    /// `keep.min_per_minute`.
    Minimum,
    /// `keep.normal_ratio`.
    Ratio,
    /// Its spans have no trace id.
    Unscored,
    /// The rule with this index.
    Rule(u8),
}

impl KeptBy {
    const NAMED: [(Self, &str); 7] = [
        (Self::None, "none"),
        (Self::Anomaly, "anomaly"),
        (Self::Error, "error"),
        (Self::Timeout, "timeout"),
        (Self::Minimum, "minimum"),
        (Self::Ratio, "ratio"),
        (Self::Unscored, "unscored"),
    ];

    /// Its name; that of a rule is `rule`, to which attributes and metrics add the rule's own.
    pub fn as_str(self) -> &'static str {
        Self::NAMED.get(self.index()).map_or("rule", |named| named.1)
    }

    /// The values of `anomaly.kept_by` under `config`, by [`KeptBy::index`].
    pub(crate) fn labels(config: &Config) -> Vec<String> {
        let rules = config.rules.iter().map(|rule| format!("rule:{}", rule.name));
        Self::NAMED.iter().map(|named| named.1.to_owned()).chain(rules).collect()
    }

    pub(crate) fn index(self) -> usize {
        match self {
            Self::Rule(rule) => Self::NAMED.len() + usize::from(rule),
            _ => Self::NAMED.iter().take_while(|named| named.0 != self).count(),
        }
    }

    pub(crate) fn from_index(index: usize) -> Self {
        let rule = || Self::Rule((index - Self::NAMED.len()) as u8);
        Self::NAMED.get(index).map_or_else(rule, |named| named.0)
    }
}

/// The probability with which a trace was kept, in one byte: 2^(-n/4), or one of the constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Odds(pub u8);

impl Odds {
    pub const CERTAIN: Self = Self(0);
    const NEVER: Self = Self(252);
    const NORMAL_RATIO: Self = Self(253);
    const RULE_RATIO: Self = Self(254);
    /// A late span turned a drop into a keep.
    pub const UNKNOWN: Self = Self(255);

    /// Rounds down, so that limits hold.
    fn at_most(probability: f64) -> Self {
        Self((-4.0 * probability.log2()).ceil().min(Self::NEVER.0.into()) as u8)
    }
}

/// The policy's answer for one trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ruling {
    pub kept_by: KeptBy,
    pub odds: Odds,
    /// A rule had the last word, so no late span changes it.
    pub by_rule: bool,
}

impl Ruling {
    pub const DROPPED: Self = Self { kept_by: KeptBy::None, odds: Odds::CERTAIN, by_rule: false };

    pub fn is_kept(self) -> bool {
        self.kept_by != KeptBy::None
    }
}

/// A reason to keep a trace that `max_per_problem` limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Problem {
    pub kept_by: KeptBy,
    /// Identifies the tenant, the culprit and the reason.
    pub key: u64,
}

pub(crate) struct Policy {
    keep: Keep,
    normal: Threshold,
    /// By rule; `None` mutes.
    rules: Vec<Option<Threshold>>,
    problems: Table<Rate>,
    operations: Table<Minute>,
    ceiling: Option<Ceiling>,
    now: u64,
}

impl Policy {
    pub fn new(config: &Config, max_bytes: usize) -> Self {
        let limit = config.keep.max_spans_per_second;
        Self {
            keep: config.keep,
            normal: Threshold::keeping(config.keep.normal_ratio),
            rules: config.rules.iter().map(|rule| rule.ratio.map(Threshold::keeping)).collect(),
            problems: Table::new(max_bytes / 4),
            operations: Table::new(max_bytes / 2),
            ceiling: (limit > 0).then(|| Ceiling::new(limit, max_bytes / 4)),
            now: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        let ceiling = self.ceiling.as_ref().map_or(0, Ceiling::bytes);
        self.problems.bytes() + self.operations.bytes() + ceiling
    }

    /// Sets the time for the calls that follow. It never goes back.
    pub fn advance(&mut self, now: u64) {
        self.now = self.now.max(now);
    }

    pub fn mutes(&self, trace: &Held) -> bool {
        trace.rule.is_some_and(|rule| self.rules[usize::from(rule)].is_none())
    }

    /// Rules on a trace. `operation` identifies the tenant and the root's operation. It is `None`
    /// for late spans of a dropped trace, which only a rule or a problem can keep.
    pub fn rule(
        &mut self,
        trace: &Held,
        problem: Option<Problem>,
        operation: Option<u64>,
    ) -> Ruling {
        let ratio = trace.rule.and_then(|rule| Some((rule, self.rules[usize::from(rule)]?)));
        let mut offers = [None; 3];
        if let Some((rule, ratio)) = ratio {
            let kept_by = KeptBy::Rule(rule);
            let odds = self.sample(trace, ratio, Odds::RULE_RATIO, Some(kept_by.index() as u64));
            offers[0] = Some((kept_by, odds));
        } else {
            offers[0] = problem.map(|problem| (problem.kept_by, self.limit(trace, problem.key)));
            let is_open = |offers: &[Option<(KeptBy, Odds)>]| {
                !offers.iter().flatten().any(|offer| offer.1 == Odds::CERTAIN)
            };
            if is_open(&offers) && operation.is_some_and(|key| self.is_under_minimum(key)) {
                let share = self.allow(Some(KeptBy::Minimum.index() as u64), trace, 1.0);
                offers[1] = Some((KeptBy::Minimum, thinned(trace, share)));
            }
            if is_open(&offers) && operation.is_some() {
                let odds = self.sample(trace, self.normal, Odds::NORMAL_RATIO, None);
                offers[2] = Some((KeptBy::Ratio, odds));
            }
        }

        // The trace is kept if any offer admits it, so its odds are those of the best offer.
        let threshold = |&(kept_by, odds): &(KeptBy, Odds)| self.threshold(kept_by, odds);
        let offers = offers.into_iter().flatten();
        let winner = offers.clone().find(|offer| threshold(offer).admits(trace.randomness));
        let by_rule = ratio.is_some();
        let (Some((kept_by, _)), Some((_, odds))) = (winner, offers.min_by_key(threshold)) else {
            return Ruling { by_rule, ..Ruling::DROPPED };
        };
        self.count_kept(trace);
        if let Some(key) = operation.filter(|_| self.keep.min_per_minute > 0) {
            self.operations.entry(key, self.now).roll(self.now).kept += 1;
        }
        Ruling { kept_by, odds, by_rule }
    }

    /// Charges kept spans to the ceiling.
    pub fn count_kept(&mut self, trace: &Held) {
        if let Some(ceiling) = &mut self.ceiling {
            ceiling.spend(trace.spans, self.now);
        }
    }

    /// What a ruling means for the `th` of the kept spans.
    pub fn reweight(&self, ruling: Ruling) -> Reweight {
        match self.threshold(ruling.kept_by, ruling.odds) {
            _ if ruling.odds == Odds::UNKNOWN => Reweight::Erase,
            Threshold::ALWAYS => Reweight::Leave,
            threshold => Reweight::Raise(threshold),
        }
    }

    fn threshold(&self, kept_by: KeptBy, odds: Odds) -> Threshold {
        match (odds, kept_by) {
            (Odds::CERTAIN, _) => Threshold::ALWAYS,
            (Odds::NORMAL_RATIO, _) => self.normal,
            (Odds::RULE_RATIO, KeptBy::Rule(rule)) => {
                self.rules[usize::from(rule)].unwrap_or(Threshold::NEVER)
            }
            (Odds(steps), _) => Threshold::keeping((f64::from(steps) / -4.0).exp2()),
        }
    }

    fn is_under_minimum(&mut self, operation: u64) -> bool {
        let minimum = self.keep.min_per_minute;
        minimum > 0 && self.operations.entry(operation, self.now).roll(self.now).kept < minimum
    }

    /// The odds of a trace under `max_per_problem` and the ceiling.
    fn limit(&mut self, trace: &Held, problem: u64) -> Odds {
        let chance = match self.keep.max_per_problem {
            0 => 1.0,
            limit => f64::from(limit) / self.problems.entry(problem, self.now).add(1.0, self.now),
        };
        let chance = chance.min(1.0);
        thinned(trace, chance * self.allow(Some(problem), trace, chance))
    }

    /// The odds of a trace under a configured ratio: `configured`, unless the ceiling binds.
    fn sample(
        &mut self,
        trace: &Held,
        ratio: Threshold,
        configured: Odds,
        key: Option<u64>,
    ) -> Odds {
        if ratio == Threshold::NEVER {
            return Odds::NEVER;
        }
        let chance = (ratio.probability() / trace.upstream.probability()).min(1.0);
        let share = self.allow(key, trace, chance);
        if share >= 1.0 { configured } else { thinned(trace, chance * share) }
    }

    fn allow(&mut self, problem: Option<u64>, trace: &Held, chance: f64) -> f64 {
        let ceiling = self.ceiling.as_mut();
        ceiling.map_or(1.0, |ceiling| ceiling.allow(problem, trace.spans, chance, self.now))
    }
}

/// The odds that keep `share` of the traces that got past the samplers upstream as this one did.
fn thinned(trace: &Held, share: f64) -> Odds {
    if share >= 1.0 { Odds::CERTAIN } else { Odds::at_most(share * trace.upstream.probability()) }
}
