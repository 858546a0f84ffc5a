//! What a detector has learned, as bytes that outlive the process.

use std::sync::Arc;

use super::Detector;
use super::baseline::{Baselines, Entry, Recent};
use super::clock::DataClock;
use super::history::History;
use super::operations::{Operation, Operations};
use super::place::Place;
use crate::model::Model;

/// The first byte. The rest is positional, so any change to a saved type needs a new version and a
/// migration from this one.
const FORMAT_VERSION: u8 = 1;

/// Why saved baselines could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// They come from a later release.
    #[error("the baselines have format version {0}, and this release reads {FORMAT_VERSION}")]
    Version(u8),
    /// They are cut short or damaged.
    #[error("the baselines are damaged: {0}")]
    Damaged(#[from] postcard::Error),
}

type Saved = (DataClock, u64, f32, Vec<(Operation, Place)>, Vec<Entry>, Vec<(u64, Recent)>);

impl Detector {
    /// All that was learned. It holds operation names with ids folded, and no other span data.
    pub fn save(&self) -> Vec<u8> {
        let History { baselines, places, clock, .. } = &self.history;
        let (operations, (calls, services)) = (self.operations.read(), baselines.parts());
        let operations: Vec<_> = operations.all.iter().zip(places).skip(1).collect();
        let saved = (clock, self.traces_seen, self.warm_up, operations, calls, services);
        postcard::to_extend(&saved, vec![FORMAT_VERSION]).expect("every length is known")
    }

    /// A detector that goes on where a saved one stopped, with any model.
    pub fn restore(model: Arc<Model>, saved: &[u8]) -> Result<Self, RestoreError> {
        let (version, rest) = postcard::take_from_bytes::<u8>(saved)?;
        if version != FORMAT_VERSION {
            return Err(RestoreError::Version(version));
        }
        let (clock, traces_seen, warm_up, operations, calls, services): Saved =
            postcard::from_bytes(rest)?;
        let (operations, places) = Operations::with_places(operations, &model);
        Ok(Self {
            history: History::new(Baselines::new(calls, services, &operations), places, clock),
            operations: operations.into(),
            model,
            traces_seen: traces_seen % (u64::MAX / 2),
            warm_up,
        })
    }
}
