//! `--require`: a bound on a figure, for CI.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

const FALSE_ALARMS: &str = "flag_false_alarms";
const FIGURES: [&str; 7] = [
    "recall_at_1pct",
    "average_precision",
    "best_f1",
    "flag_recall",
    FALSE_ALARMS,
    "flag_f1",
    "culprit_top1",
];

#[derive(Debug, Clone)]
pub struct Requirement {
    figure: String,
    at_most: bool,
    bound: f64,
}

impl FromStr for Requirement {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (left, bound) = text.split_once('=').context("expected FIGURE=BOUND")?;
        let figure = left.trim_end_matches(['<', '>']).trim();
        ensure!(FIGURES.contains(&figure), "the figures are {}", FIGURES.join(", "));
        let at_most = left.ends_with('<') || (figure == FALSE_ALARMS && !left.ends_with('>'));
        Ok(Self { figure: figure.into(), at_most, bound: bound.trim().parse()? })
    }
}

impl Requirement {
    /// Says how the figures fall short, if they do.
    pub fn shortfall(&self, figures: &serde_json::Value) -> Option<String> {
        let Self { figure, at_most, bound } = self;
        match figures[figure].as_f64() {
            None => Some(format!("{figure} needs a service column in the labels")),
            Some(value) if *at_most && value <= *bound || !at_most && value >= *bound => None,
            Some(value) => {
                let side = if *at_most { "above" } else { "below" };
                Some(format!("{figure} is {value:.4}, {side} {bound}"))
            }
        }
    }
}
