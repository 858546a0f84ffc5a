//! What can be told of a model without normal labels, taking the labelled anomalies to be a
//! random sample of all anomalies.

use crate::fit;
use crate::pu::PuSet;
use crate::sample::{Sample, Served};

/// The score from which a trace is anomalous.
pub const THRESHOLD: f32 = 0.5;

/// Scores of traces that the model was not trained on.
#[derive(Default)]
pub struct Scores {
    pub positives: Vec<f32>,
    pub unlabelled: Vec<f32>,
    pub labelled_share: f64,
}

/// How a model does at one threshold.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub recall: f64,
    /// The share of all traffic that is flagged.
    pub flagged: f64,
    pub f1: f64,
}

impl Scores {
    pub fn new(set: &PuSet<'_>, score: impl Fn(&[&Sample]) -> Vec<f32>) -> Self {
        let (positives, unlabelled) = (score(&set.positives), score(&set.unlabelled));
        Self { positives, unlabelled, labelled_share: set.labelled_share }
    }

    pub fn served(set: &PuSet<'_>, model: &Served) -> Self {
        Self::new(set, |samples| model.score(samples).iter().map(|scored| scored.score).collect())
    }

    pub fn at(&self, threshold: f32, prior: f64) -> Estimate {
        let (recall, flagged) = self.shares_from(threshold);
        Estimate { recall, flagged, f1: 2.0 * (prior * recall).min(flagged) / (prior + flagged) }
    }

    /// The share of all traffic that is anomalous.
    ///
    /// Above a high enough threshold all traces are anomalous, and there the flagged share is the
    /// prior times the recall. Lower down their ratio is too large, and higher up it is noisy, so
    /// the threshold with the lowest upper confidence bound is used (after Garg et al., 2021).
    pub fn prior(&self) -> f64 {
        /// In standard errors.
        const CAUTION: f64 = 2.0;
        /// Were nearly all traces anomalous, there would be nothing normal to learn from.
        const MAX_PRIOR: f64 = 0.9;
        let (positives, unlabelled) = (self.positives.len() as f64, self.unlabelled.len() as f64);
        let candidates = self.thresholds().map(|threshold| {
            let (recall, flagged) = self.shares_from(threshold);
            // One more flagged trace, so that a bin with none does not pass for certain.
            let flagged_at_most = flagged + 1.0 / unlabelled;
            let variance = |share: f64, count: f64| (1.0 - share + 1.0 / count) / (share * count);
            let error =
                (variance(recall, positives) + variance(flagged_at_most, unlabelled)).sqrt();
            (flagged_at_most / recall * (CAUTION * error).exp(), flagged / recall)
        });
        let best = candidates.min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or(MAX_PRIOR, |(_, prior)| prior.min(MAX_PRIOR)).max(self.labelled_share)
    }

    /// Whether labelled traces are flagged more often than others by more than chance explains,
    /// even at a threshold picked for it (the Kolmogorov-Smirnov test at 5%).
    pub fn beat_chance(&self, estimate: Estimate) -> bool {
        const CRITICAL: f64 = 1.22;
        let sizes = 1.0 / self.positives.len() as f64 + 1.0 / self.unlabelled.len() as f64;
        estimate.recall - estimate.flagged > CRITICAL * sizes.sqrt()
    }

    /// The threshold with the fewest mistakes. Where anomalies outnumber normal traces, which
    /// will not last, the two count as equally common.
    pub fn best_threshold(&self, prior: f64) -> f32 {
        let merit = |threshold| {
            let (recall, flagged) = self.shares_from(threshold);
            (recall - flagged / (2.0 * prior).min(1.0), threshold)
        };
        self.thresholds().map(merit).max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some").1
    }

    /// The scores of evenly spaced positives, since only at those does the recall change.
    /// The top third is left out: so few traces lie above that some ratio is low by chance.
    fn thresholds(&self) -> impl Iterator<Item = f32> {
        const STEPS: u32 = 200;
        let share = |step| f64::from(step) / f64::from(STEPS);
        (0..STEPS * 2 / 3).map(move |step| fit::quantile(self.positives.clone(), share(step)))
    }

    /// The shares of labelled anomalies, and of all traffic, that score at least `threshold`.
    fn shares_from(&self, threshold: f32) -> (f64, f64) {
        let share = |scores: &[f32]| fit::mean(scores.iter().map(|&it| f64::from(it >= threshold)));
        let (recall, labelled) = (share(&self.positives), self.labelled_share);
        (recall, labelled * recall + (1.0 - labelled) * share(&self.unlabelled))
    }
}

/// Prints models side by side.
pub fn print(scores: &Scores, rows: &[(&str, Estimate)]) {
    let (positives, unlabelled) = (scores.positives.len(), scores.unlabelled.len());
    println!("On held-out traces ({positives} labelled anomalous, {unlabelled} unlabelled):");
    println!(
        "{:<12}{:>15}{:>17}{:>14}",
        "model", "labels caught", "traffic flagged", "estimated F1"
    );
    for (name, Estimate { recall, flagged, f1 }) in rows {
        println!("{name:<12}{:>14.1}%{:>16.1}%{f1:>14.3}", recall * 100.0, flagged * 100.0);
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    /// Normal traces score 0 to 1, and anomalies 0.8 to 1.8.
    fn overlapping(prior: f64) -> Scores {
        let mut rng: rand_pcg::Pcg64 = rand::SeedableRng::seed_from_u64(1);
        let mut draw = |chance| rng.random::<f32>() + 0.8 * f32::from(rng.random_bool(chance));
        Scores {
            positives: (0..500).map(|_| draw(1.0)).collect(),
            unlabelled: (0..50_000).map(|_| draw(prior)).collect(),
            labelled_share: 0.0,
        }
    }

    #[test]
    fn the_prior_is_found_where_classes_overlap() {
        for prior in [0.02, 0.2, 0.5] {
            let estimate = overlapping(prior).prior();
            assert!((estimate / prior - 1.0).abs() < 0.15, "{estimate} for {prior}");
        }
    }

    #[test]
    fn with_every_anomaly_labelled_the_prior_is_their_share() {
        let scores = Scores { labelled_share: 0.1, ..overlapping(0.0) };
        assert!((scores.prior() - 0.1).abs() < 1e-9);
    }

    #[test]
    fn the_best_threshold_for_rare_anomalies_lies_above_the_normal_traces() {
        let scores = overlapping(0.05);
        let threshold = scores.best_threshold(0.05);
        let estimate = scores.at(threshold, 0.05);
        assert!((threshold - 1.0).abs() < 0.03, "{threshold}");
        assert!((estimate.f1 - 8.0 / 9.0).abs() < 0.05, "{}", estimate.f1);
    }
}
