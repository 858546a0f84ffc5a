//! How well scores and verdicts agree with labels.

use std::collections::BTreeMap;

use oddtrace::labels::Label;
use serde::Serialize;

/// The labelled traces, as positions in the list of labels.
pub struct Truth<'a> {
    labels: &'a [Label],
    pub normal: Vec<usize>,
    /// None is empty. Traces that name no incident make one for each fault and service.
    pub incidents: Vec<Vec<usize>>,
}

/// The figures that need no threshold of the scorer's own.
#[derive(Debug, Serialize)]
pub struct Ranking {
    pub recall_at_1pct: f64,
    pub average_precision: f64,
    pub best_f1: f64,
    pub recall_by_fault: BTreeMap<String, f64>,
}

#[derive(Debug, Serialize)]
pub struct Verdicts {
    pub flag_recall: f64,
    pub flag_false_alarms: f64,
    pub flag_f1: f64,
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn share(traces: &[usize], holds: impl Fn(usize) -> bool) -> f64 {
    mean(traces.iter().map(|&trace| f64::from(holds(trace))))
}

impl<'a> Truth<'a> {
    pub fn new(labels: &'a [Label]) -> Self {
        let (mut normal, mut incidents) = (Vec::new(), BTreeMap::<_, Vec<usize>>::new());
        for (at, label) in labels.iter().enumerate() {
            if label.anomalous {
                let unnamed = label.incident.is_empty().then_some((&label.fault, &label.service));
                incidents.entry((&label.incident, unnamed)).or_default().push(at);
            } else {
                normal.push(at);
            }
        }
        Self { labels, normal, incidents: incidents.into_values().collect() }
    }

    /// What the first label of an incident says stands for all of it.
    pub fn label_of(&self, incident: &[usize]) -> &'a Label {
        &self.labels[incident[0]]
    }

    /// The score that no more than 1% of normal traces exceed.
    fn cut(&self, scores: &[f64]) -> f64 {
        let mut normal: Vec<f64> = self.normal.iter().map(|&at| scores[at]).collect();
        *normal.select_nth_unstable_by(self.normal.len() / 100, |a, b| b.total_cmp(a)).1
    }

    pub fn ranking(&self, scores: &[f64]) -> Ranking {
        let cut = self.cut(scores);
        let mut recalls = BTreeMap::<&str, Vec<f64>>::new();
        for incident in &self.incidents {
            let recall = share(incident, |at| scores[at] > cut);
            recalls.entry(&self.label_of(incident).fault).or_default().push(recall);
        }

        let mut ranked: Vec<(f64, bool)> = scores
            .iter()
            .zip(self.labels)
            .map(|(&score, label)| (score, label.anomalous))
            .collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let positives = (self.labels.len() - self.normal.len()) as f64;
        let (mut seen, mut hits, mut average_precision, mut best_f1) = (0.0, 0.0, 0.0, 0.0f64);
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            let found = tied.iter().filter(|(_, anomalous)| *anomalous).count() as f64;
            (seen, hits) = (seen + tied.len() as f64, hits + found);
            average_precision += found / positives * hits / seen;
            best_f1 = best_f1.max(2.0 * hits / (seen + positives));
        }
        Ranking {
            recall_at_1pct: mean(recalls.values().flatten().copied()),
            average_precision,
            best_f1,
            recall_by_fault: (recalls.into_iter().filter(|(fault, _)| !fault.is_empty()))
                .map(|(fault, recalls)| (fault.into(), mean(recalls.into_iter())))
                .collect(),
        }
    }

    pub fn verdicts(&self, flagged: &[bool]) -> Verdicts {
        let count = |traces: &[usize]| traces.iter().filter(|&&at| flagged[at]).count() as f64;
        let hits: f64 = self.incidents.iter().map(|incident| count(incident)).sum();
        let positives = (self.labels.len() - self.normal.len()) as f64;
        Verdicts {
            flag_recall: mean(self.incidents.iter().map(|of| share(of, |at| flagged[at]))),
            flag_false_alarms: share(&self.normal, |at| flagged[at]),
            flag_f1: 2.0 * hits / (hits + count(&self.normal) + positives),
        }
    }

    /// Of the incidents that name a service, the share whose caught traces blame it most often.
    pub fn culprit_top1(&self, scores: &[f64], culprits: &[&str]) -> Option<f64> {
        let cut = self.cut(scores);
        let is_right = |incident: &Vec<usize>| {
            // Of services blamed equally often, the first to be blamed wins.
            let mut votes = BTreeMap::<&str, (usize, std::cmp::Reverse<usize>)>::new();
            for &at in incident.iter().filter(|&&at| scores[at] > cut) {
                votes.entry(culprits[at]).or_insert((0, std::cmp::Reverse(at))).0 += 1;
            }
            let blamed = votes.into_iter().max_by_key(|&(_, votes)| votes);
            blamed.is_some_and(|(service, _)| service == self.label_of(incident).service)
        };
        let named = self.incidents.iter().filter(|of| !self.label_of(of).service.is_empty());
        Some(mean(named.map(|incident| f64::from(is_right(incident))))).filter(|s| s.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_match_a_case_worked_by_hand() {
        let faulty = |incident: &str, fault: &str| Label {
            anomalous: true,
            incident: incident.into(),
            fault: fault.into(),
            service: "db".into(),
            ..Label::default()
        };
        let normal = Label::default();
        let labels =
            [faulty("1", "cpu"), faulty("1", "cpu"), faulty("2", "net"), normal.clone(), normal];
        let (truth, scores) = (Truth::new(&labels), [0.9, 0.5, 0.7, 0.5, 0.1]);

        let ranking = truth.ranking(&scores);
        assert_eq!(ranking.recall_at_1pct, 0.75, "a tie with the cut is not caught");
        assert_eq!(ranking.recall_by_fault, [("cpu".into(), 0.5), ("net".into(), 1.0)].into());
        assert!((ranking.average_precision - (1.0 + 1.0 + 0.75) / 3.0).abs() < 1e-12);
        assert_eq!(ranking.best_f1, 6.0 / 7.0);

        let verdicts = truth.verdicts(&[true, false, false, true, false]);
        assert_eq!(verdicts.flag_recall, 0.25);
        assert_eq!((verdicts.flag_false_alarms, verdicts.flag_f1), (0.5, 0.4));
        assert_eq!(truth.culprit_top1(&scores, &["db", "web", "web", "", ""]), Some(0.5));
    }
}
