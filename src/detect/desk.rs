//! A worker's memory, which takes a chunk of traces from spans to scores without leaving its cache.

use std::cell::Cell;

use super::chunk::Chunk;
use super::features::Features;
use super::judged::Judged;
use super::operations::Operations;
use crate::model::{Model, Scored, Scratch};

/// A desk that a larger chunk has grown is not kept.
const KEPT_SPANS: usize = 2048;
/// A drift example scores just enough to be kept.
const DRIFT_SCORE: f32 = 0.5;

thread_local!(static SPARE: Cell<Desk> = Cell::default());

#[derive(Default)]
pub(super) struct Desk {
    pub chunk: Chunk,
    features: Features,
    scratch: Scratch,
    scores: Vec<Scored>,
}

impl Desk {
    /// Lends this thread's desk.
    pub fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        let mut desk = SPARE.take();
        let result = work(&mut desk);
        if desk.chunk.nodes.capacity() <= KEPT_SPANS {
            SPARE.set(desk);
        }
        result
    }

    /// Scores the traces of a chunk that has its evidence.
    pub fn judge<'a>(
        &'a mut self,
        operations: &'a Operations,
        model: &'a Model,
    ) -> impl Iterator<Item = Judged<'a>> {
        let chunk = &self.chunk;
        let features = self.features.describe(chunk);
        let embedding = |node: usize| &*operations.get(chunk.ties[node].operation).embedding;
        self.scores.clear();
        model.score(chunk.forest(), features, embedding, &mut self.scratch, &mut self.scores);

        let traces = chunk.traces.iter().zip(&chunk.outlines).zip(&self.scores);
        traces.map(move |((trace, outline), &scored)| {
            let warm = outline.warm || !model.needs_history();
            let mut scored = if warm { scored } else { Scored { score: 0.0, blamed: None } };
            let is_needed = scored.score < DRIFT_SCORE && model.needs_history();
            let drifted = outline.drifted.filter(|_| is_needed);
            if drifted.is_some() {
                scored.score = DRIFT_SCORE;
            }
            Judged {
                nodes: &chunk.nodes[trace.clone()],
                ties: &chunk.ties[trace.clone()],
                evidence: &chunk.evidence[trace.clone()],
                features: &features[trace.clone()],
                operations,
                scored,
                partial: outline.partial,
                drifted,
                hung: outline.hung,
                warm,
            }
        })
    }
}
