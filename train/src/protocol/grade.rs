//! Grades a model file on a test set, through the code that the Collector runs.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::split::Split;
use crate::estimate::THRESHOLD;
use crate::fit;
use crate::sample::{Sample, Served};

/// One model, trained once and tested.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub recording: String,
    pub model: String,
    /// The percentage of the training anomalies whose labels were on offer.
    pub given: usize,
    /// Attention layers of a `tdad`; 0 for other models.
    pub layers: usize,
    pub seed: usize,
    /// At the model's own threshold, as are `recall` and `f1`.
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    /// At the threshold that suits the test set best.
    pub best_f1: f64,
    /// The share of an incident's traces above all but 1% of normal ones, averaged over incidents.
    pub recall_at_1pct: f64,
    /// The network's time for one trace.
    pub microseconds: f64,
}

impl Split<'_> {
    pub fn grade(&self, served: &Served, model: &str, given: usize, layers: usize) -> Run {
        let samples: Vec<_> = self.test.iter().map(|&(_, sample)| sample).collect();
        let (mut normal, mut incidents) = (Vec::new(), BTreeMap::<&str, Vec<f32>>::new());
        for ((label, _), scored) in self.test.iter().zip(served.score(&samples)) {
            let class = if label.anomalous {
                incidents.entry(&label.incident).or_default()
            } else {
                &mut normal
            };
            class.push(scored.score);
        }
        let ranking = Ranking::new(incidents.values().flatten().copied().collect(), normal);
        let [precision, recall, f1] = ranking.at(THRESHOLD);
        let bar = fit::quantile(ranking.normal.clone(), 0.99);
        let caught = |scores: &Vec<f32>| fit::mean(scores.iter().map(|&it| f64::from(it > bar)));
        let run = Run {
            recording: self.recording.to_owned(),
            model: model.to_owned(),
            given,
            layers,
            seed: self.seed,
            precision,
            recall,
            f1,
            best_f1: ranking.best_f1(),
            recall_at_1pct: fit::mean(incidents.values().map(caught)),
            microseconds: microseconds(served, &samples),
        };
        let layers = if layers > 0 { format!(", {layers} layers") } else { String::new() };
        eprintln!(
            "{}, seed {}, {model}, {given}% given{layers}: F1 {f1:.3}",
            run.recording, run.seed
        );
        run
    }
}

/// The scores of each class, sorted.
struct Ranking {
    anomalous: Vec<f32>,
    normal: Vec<f32>,
}

impl Ranking {
    fn new(mut anomalous: Vec<f32>, mut normal: Vec<f32>) -> Self {
        anomalous.sort_unstable_by(f32::total_cmp);
        normal.sort_unstable_by(f32::total_cmp);
        Self { anomalous, normal }
    }

    /// Precision, recall and F1.
    fn at(&self, threshold: f32) -> [f64; 3] {
        let flagged = |all: &[f32]| (all.len() - all.partition_point(|&it| it < threshold)) as f64;
        let (hits, anomalies) = (flagged(&self.anomalous), self.anomalous.len() as f64);
        let alarms = hits + flagged(&self.normal);
        [hits / alarms.max(1.0), hits / anomalies, 2.0 * hits / (alarms + anomalies)]
    }

    fn best_f1(&self) -> f64 {
        self.anomalous.iter().map(|&threshold| self.at(threshold)[2]).fold(0.0, f64::max)
    }
}

/// Each short batch counts with its best of three times, which leaves out other processes' turns
/// and, as in the Collector, has the trace in the cache.
fn microseconds(served: &Served, samples: &[&Sample]) -> f64 {
    const TRACES: usize = 2048;
    const BATCH: usize = 32;
    let samples = &samples[..samples.len().min(TRACES)];
    let time = |batch: &[&Sample]| {
        let start = Instant::now();
        std::hint::black_box(served.score(batch));
        start.elapsed().as_secs_f64()
    };
    let best = samples.chunks(BATCH).map(|batch| time(batch).min(time(batch)).min(time(batch)));
    best.sum::<f64>() * 1e6 / samples.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_match_a_count_by_hand() {
        let ranking = Ranking::new(vec![0.9, 0.5, 0.3, 0.3], vec![0.1, 0.6, 0.2]);
        assert_eq!(ranking.at(0.5), [2.0 / 3.0, 0.5, 4.0 / 7.0]);
        assert_eq!(ranking.at(1.0), [0.0; 3]);
        assert_eq!(ranking.best_f1(), 8.0 / 9.0);
    }
}
