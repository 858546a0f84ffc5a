//! Learning from positive and unlabelled traces (nnPU: Kiryo et al., 2017).

use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use tch::Tensor;
use tch::nn::Optimizer;

use crate::nets::Classifier;
use crate::sample::Sample;

/// Traces known to be anomalous, and a sample of all the others.
#[derive(Clone)]
pub struct PuSet<'a> {
    pub positives: Vec<&'a Sample>,
    pub unlabelled: Vec<&'a Sample>,
    /// The share of all traffic that is labelled.
    pub labelled_share: f64,
}

impl<'a> PuSet<'a> {
    pub fn shuffle(&mut self, rng: &mut Pcg64) {
        self.positives.shuffle(rng);
        self.unlabelled.shuffle(rng);
    }

    pub fn all(&self) -> Vec<&'a Sample> {
        [&self.positives[..], &self.unlabelled].concat()
    }

    /// Deals the traces into `parts`, and returns all but the part `held_out`, then that part.
    pub fn split(&self, held_out: usize, parts: usize) -> [Self; 2] {
        [false, true].map(|held| {
            let deal = |samples: &[&'a Sample]| {
                let numbered = samples.iter().enumerate();
                numbered
                    .filter(|(at, _)| (at % parts == held_out) == held)
                    .map(|(_, &it)| it)
                    .collect()
            };
            let (positives, unlabelled) = (deal(&self.positives), deal(&self.unlabelled));
            Self { positives, unlabelled, labelled_share: self.labelled_share }
        })
    }
}

/// What a mistake costs, by its logit.
#[derive(Clone, Copy)]
pub enum Loss {
    /// The paper's. Its gradient vanishes on a confident miss, so "all normal" is a trap.
    Sigmoid,
    /// Logistic on a miss, which keeps pulling. A sigmoid of the same slope on an alarm, so that
    /// a plain anomaly is not pushed down just because none like it has a label.
    Lopsided,
}

impl Loss {
    fn of_misses(self, logits: &Tensor) -> Tensor {
        match self {
            Self::Sigmoid => (-logits).sigmoid().mean(None),
            Self::Lopsided => (-logits).softplus().mean(None),
        }
    }

    fn of_alarms(self, logits: &Tensor) -> Tensor {
        match self {
            Self::Sigmoid => logits.sigmoid().mean(None),
            Self::Lopsided => logits.sigmoid().mean(None) * 2.0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Risk {
    pub loss: Loss,
    /// The share of all traffic that is anomalous.
    pub prior: f64,
    /// The share of all traffic that is labelled, and so missing from the unlabelled traces.
    pub labelled_share: f64,
    /// The weight of missed anomalies. nnPU as published has the prior here.
    pub positive_weight: f64,
    /// How far below zero the risk on normal traces may go before it is pushed back.
    pub beta: f64,
}

impl Risk {
    /// The risk on anomalous traces, and the estimate of that on normal ones.
    fn parts(&self, positives: &Tensor, unlabelled: &Tensor) -> (Tensor, Tensor) {
        let normal = self.loss.of_alarms(unlabelled) * (1.0 - self.labelled_share)
            - self.loss.of_alarms(positives) * (self.prior - self.labelled_share);
        (self.loss.of_misses(positives) * self.positive_weight, normal)
    }

    /// Takes one step, and returns the batch's risk.
    pub fn step(
        &self,
        net: &impl Classifier,
        optimizer: &mut Optimizer,
        positives: &[&Sample],
        unlabelled: &[&Sample],
    ) -> f64 {
        let logits = net.logits(&[positives, unlabelled].concat(), true);
        let logits = logits.split_with_sizes([positives.len() as i64, unlabelled.len() as i64], 0);
        let (anomalous, normal) = self.parts(&logits[0], &logits[1]);
        let risk = anomalous.double_value(&[]) + normal.double_value(&[]).max(0.0);
        // A negative risk can only come from memorising the labels, so it is climbed back.
        let overfitted = normal.double_value(&[]) < -self.beta;
        optimizer.backward_step(&if overfitted { -normal } else { anomalous + normal });
        risk
    }

    /// The non-negative risk of a network on held-out traces.
    pub fn validate(&self, net: &impl Classifier, set: &PuSet<'_>) -> f64 {
        let logits = |samples| Tensor::from_slice(&net.predict(samples));
        let (anomalous, normal) = self.parts(&logits(&set.positives), &logits(&set.unlabelled));
        anomalous.double_value(&[]) + normal.double_value(&[]).max(0.0)
    }
}
