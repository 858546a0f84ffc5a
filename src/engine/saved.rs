//! What the tenants have learned, as bytes: a signature, a version, a checksum and the baselines.

use xxhash_rust::xxh3::xxh3_64;

use super::Engine;
use crate::detect::{self, Detector};

const SIGNATURE: &[u8; 8] = b"oddtrace";
const FORMAT_VERSION: u8 = 1;

/// Saved state that cannot be used. The engine is left as it was.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// It does not start as saved state does.
    #[error("this is not oddtrace's saved state")]
    Signature,
    /// It comes from another release.
    #[error("the saved state has format version {0}, and this release reads {FORMAT_VERSION}")]
    Version(u8),
    /// It was cut short or altered.
    #[error("the saved state is damaged or half-written")]
    Damaged,
    /// One tenant's baselines cannot be read.
    #[error(transparent)]
    Baselines(#[from] detect::RestoreError),
    /// The engine has tenants already.
    #[error("state can only be restored once, and before the first batch")]
    TooLate,
}

impl Engine {
    /// Every tenant's baselines. It holds up decisions while it runs, but not pushes.
    pub fn save(&self) -> Vec<u8> {
        let decider = self.decider.lock();
        let learners = decider.scorer.learners.iter();
        let tenants: Vec<_> = learners.map(|one| (&*one.tenant, one.detector.save())).collect();
        seal(&postcard::to_stdvec(&tenants).expect("lists of bytes always encode"))
    }

    /// Takes up what [`Engine::save`] returned.
    pub fn restore(&self, saved: &[u8]) -> Result<(), RestoreError> {
        let tenants: Vec<(&[u8], &[u8])> =
            postcard::from_bytes(unseal(saved)?).map_err(|_| RestoreError::Damaged)?;
        let mut decider = self.decider.lock();
        let restore = |&(_, bytes): &(_, _)| Detector::restore(decider.scorer.model.clone(), bytes);
        let detectors: Vec<Detector> =
            tenants.iter().take(super::MAX_TENANTS).map(restore).collect::<Result<_, _>>()?;
        let mut store = self.store.lock();
        if store.tenants.len() > 0 {
            return Err(RestoreError::TooLate);
        }
        for ((name, _), detector) in tenants.into_iter().zip(detectors) {
            if let Some(id) = store.tenants.resolve(name, 0) {
                store.tenants[id].usual_tops = detector.usual_tops();
                decider.scorer.install(id, name.into(), detector);
            }
        }
        store.tenants.newcomers.clear();
        store.learned = decider.scorer.learned();
        Ok(())
    }
}

fn seal(body: &[u8]) -> Vec<u8> {
    [SIGNATURE.as_slice(), &[FORMAT_VERSION], &xxh3_64(body).to_le_bytes(), body].concat()
}

fn unseal(saved: &[u8]) -> Result<&[u8], RestoreError> {
    let rest = saved.strip_prefix(SIGNATURE).ok_or(RestoreError::Signature)?;
    let (&version, rest) = rest.split_first().ok_or(RestoreError::Damaged)?;
    if version != FORMAT_VERSION {
        return Err(RestoreError::Version(version));
    }
    let (checksum, body) = rest.split_first_chunk().ok_or(RestoreError::Damaged)?;
    (u64::from_le_bytes(*checksum) == xxh3_64(body)).then_some(body).ok_or(RestoreError::Damaged)
}
