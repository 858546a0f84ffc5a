//! Every setting, its default and its validation. The Collector hands the user's keys over as JSON.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::{Model, ModelError};

/// The most `rules` there may be. A remembered verdict names its rule in one byte.
pub const MAX_RULES: usize = 240;
const MAX_WORKERS: usize = 1024;
const MAX_MEMORY_MIB: usize = 256 * 1024;
const MAX_WAIT: Duration = Duration::from_secs(24 * 3600);

/// A setting that cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct ConfigError {
    /// The key, as a path such as `rules[2].ratio`.
    pub key: String,
    /// What is wrong with it.
    pub problem: String,
}

fn require(holds: bool, key: &str, problem: impl ToString) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError { key: key.into(), problem: problem.to_string() }) }
}

/// The kind of component that the engine runs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrontEnd {
    /// `mode` says what leaves.
    Processor,
    /// Only kept traces leave: the receiver, or a connector with no `dropped` pipelines.
    KeptOnly,
    /// Kept and dropped traces leave, each by a route of its own.
    KeptAndDropped,
}

/// What the processor passes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Every span, with attributes that say what `sample` would do.
    Annotate,
    /// Only the traces that are kept.
    Sample,
}

/// The settings of one engine.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// For the processor only. Unset means `annotate`, which loses nothing.
    pub mode: Option<Mode>,
    /// A model file. Empty, the default, is the built-in model.
    pub model: String,
    /// A trace is anomalous from this score up. Default 0.5; higher means fewer false alarms and
    /// more misses.
    pub min_score: f32,
    /// How long a trace is held.
    pub wait: Wait,
    /// The cap on all that the engine holds. Default 512. It is not reserved, and near it traces
    /// are decided early.
    pub max_memory_mib: usize,
    /// Scoring threads. The default, 0, is one for each CPU the process may use.
    pub workers: usize,
    /// Client metadata that separates tenants. Each tenant learns baselines of its own.
    pub metadata_keys: Vec<String>,
    /// The storage extension that keeps baselines over a restart. Default none.
    pub baseline_storage: String,
    /// The first rule that any span of a trace matches applies to the trace. Default none.
    pub rules: Vec<Rule>,
    /// What is kept beside anomalies, and the limits on it.
    pub keep: Keep,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: None,
            model: String::new(),
            min_score: 0.5,
            wait: Wait::default(),
            max_memory_mib: 512,
            workers: 0,
            metadata_keys: Vec::new(),
            baseline_storage: String::new(),
            rules: Vec::new(),
            keep: Keep::default(),
        }
    }
}

/// How long a trace is held. Memory grows in step with the wait; too short a one splits traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    /// A trace that has its root is decided after this long without a new span. The default, 7 s,
    /// outlasts the 5 s between an SDK's exports.
    #[serde(deserialize_with = "duration")]
    pub idle: Duration,
    /// Any trace is decided this long after its first span. Default 30 s.
    #[serde(deserialize_with = "duration")]
    pub max: Duration,
}

impl Default for Wait {
    fn default() -> Self {
        Self { idle: Duration::from_secs(7), max: Duration::from_secs(30) }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let given = Value::deserialize(deserializer)?;
    given.as_str().and_then(|text| humantime::parse_duration(text).ok()).ok_or_else(|| {
        serde::de::Error::custom(format!("{given} is not a duration such as 500ms, 7s or 1m30s"))
    })
}

/// An exception to the scoring. It has either `ratio` or `mute`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Appears in `anomaly.kept_by` and in metrics.
    pub name: String,
    /// An OTTL condition on a span, which the Collector evaluates.
    pub when: String,
    /// The share of matching traces to keep, whatever their score or status.
    pub ratio: Option<f64>,
    /// Matching traces are never anomalous; `keep` still applies to them.
    pub mute: bool,
}

/// What is kept beside anomalies. Limits hold for one instance, and 0 turns a limit off.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keep {
    /// Whether a trace with a failed span is kept. Default true.
    pub errors: bool,
    /// The share of ordinary traces to keep, for comparison and for counting. Default 0.01.
    pub normal_ratio: f64,
    /// Traces kept a minute for each root operation, however quiet it is. Default 1.
    pub min_per_minute: u32,
    /// Traces kept a second for each culprit and reason. Default 10; without it an outage sends
    /// all traffic to the back end.
    pub max_per_problem: u32,
    /// A ceiling on all that is kept. Default 0, none.
    pub max_spans_per_second: u32,
}

impl Default for Keep {
    fn default() -> Self {
        Self {
            errors: true,
            normal_ratio: 0.01,
            min_per_minute: 1,
            max_per_problem: 10,
            max_spans_per_second: 0,
        }
    }
}

impl Config {
    /// Reads and validates a component's keys.
    pub fn from_json(json: &[u8], front_end: FrontEnd) -> Result<Self, ConfigError> {
        let keys = serde_json::from_slice(json)
            .map_err(|error| ConfigError { key: "config".into(), problem: error.to_string() })?;
        Self::from_value(keys, front_end)
    }

    /// As [`Config::from_json`]. A key with no value, which YAML allows, takes its default.
    pub fn from_value(mut keys: Value, front_end: FrontEnd) -> Result<Self, ConfigError> {
        if keys.is_null() {
            return Ok(Self::default());
        }
        remove_nulls(&mut keys);
        let has_keep = keys.get("keep").is_some();
        let config: Self = serde_path_to_error::deserialize(keys).map_err(|error| ConfigError {
            key: error.path().to_string(),
            problem: error.inner().to_string(),
        })?;
        config.validate()?;
        if front_end == FrontEnd::Processor {
            require(
                config.mode.is_some() || (!has_keep && config.rules.is_empty()),
                "mode",
                "must be given with `keep` or `rules`: `sample` applies them, `annotate` only \
                 reports what they would do",
            )?;
        } else {
            require(config.mode.is_none(), "mode", "only the processor has a mode")?;
        }
        Ok(config)
    }

    /// Checks that every value is in range.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let Wait { idle, max } = self.wait;
        require_share(self.min_score.into(), "min_score")?;
        require_share(self.keep.normal_ratio, "keep.normal_ratio")?;
        require(!idle.is_zero(), "wait.idle", "must be above 0")?;
        require(max <= MAX_WAIT, "wait.max", "must be at most 24h")?;
        require(idle <= max, "wait.idle", format!("{idle:?} is longer than wait.max, {max:?}"))?;
        require(
            (1..=MAX_MEMORY_MIB).contains(&self.max_memory_mib),
            "max_memory_mib",
            format!("must be from 1 to {MAX_MEMORY_MIB}"),
        )?;
        require(self.workers <= MAX_WORKERS, "workers", format!("must be at most {MAX_WORKERS}"))?;
        for (index, name) in self.metadata_keys.iter().enumerate() {
            let key = format!("metadata_keys[{index}]");
            let repeated = self.metadata_keys[..index].iter().any(|o| o.eq_ignore_ascii_case(name));
            require(!name.is_empty(), &key, "must not be empty")?;
            require(!repeated, &key, format!("{name:?} is listed twice; case is ignored"))?;
        }
        self.validate_rules()
    }

    fn validate_rules(&self) -> Result<(), ConfigError> {
        require(self.rules.len() <= MAX_RULES, "rules", format!("at most {MAX_RULES} fit"))?;
        for (index, rule) in self.rules.iter().enumerate() {
            let key = |field: &str| format!("rules[{index}]{field}");
            let repeated = self.rules[..index].iter().any(|other| other.name == rule.name);
            require(!rule.name.is_empty(), &key(".name"), "must be given")?;
            require(!repeated, &key(".name"), format!("{:?} is used twice", rule.name))?;
            require(!rule.when.trim().is_empty(), &key(".when"), "must be given")?;
            let one_action = rule.ratio.is_some() != rule.mute;
            require(one_action, &key(""), "needs exactly one of `ratio` and `mute: true`")?;
            require_share(rule.ratio.unwrap_or(0.0), &key(".ratio"))?;
        }
        Ok(())
    }

    /// The model that `model` names.
    pub fn load_model(&self) -> Result<Arc<Model>, ModelError> {
        if self.model.is_empty() {
            return Ok(Model::builtin());
        }
        Model::load(Path::new(&self.model)).map(Arc::new)
    }
}

fn require_share(share: f64, key: &str) -> Result<(), ConfigError> {
    require((0.0..=1.0).contains(&share), key, "must be from 0 to 1")
}

/// The JSON parser bounds the depth.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(keys) => {
            keys.retain(|_, value| !value.is_null());
            keys.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
