//! The tenants that are known, each under a small number.

use std::sync::Arc;

use foldhash::HashMap;

use crate::buffer::TenantId;
use crate::detect::UsualTops;

/// The most tenants at a time.
pub const MAX_TENANTS: usize = 1000;
/// At the limit, a tenant that has been silent this long gives up its place and its baselines.
const SILENT_FOR: u64 = 600_000_000_000;
/// Batches that must agree before the data is believed to have reached some time.
const WITNESSES: usize = 8;

pub struct Tenant {
    pub name: Arc<[u8]>,
    /// Keeps its verdicts and limits apart from those of others.
    pub key: u64,
    pub undecided_spans: usize,
    /// As of its last round, so that the next can be collected while its detector is busy.
    pub usual_tops: UsualTops,
    last_push: u64,
    latest_ends: [u64; WITNESSES],
}

impl Tenant {
    pub fn note_batch(&mut self, spans: usize, latest_end: u64, now: u64) {
        self.undecided_spans += spans;
        self.last_push = now;
        self.latest_ends.rotate_left(1);
        self.latest_ends[WITNESSES - 1] = latest_end;
    }

    /// A time, by the senders' clocks, that all of the latest batches have reached.
    pub fn data_time(&self) -> u64 {
        self.latest_ends.into_iter().min().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Tenants {
    ids: HashMap<Arc<[u8]>, TenantId>,
    list: Vec<Tenant>,
    /// Those that have no detector yet, in order of arrival.
    pub newcomers: Vec<TenantId>,
}

impl Tenants {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The tenant's number, unless it is new and there is no place for it.
    pub fn resolve(&mut self, name: &[u8], now: u64) -> Option<TenantId> {
        if let Some(&id) = self.ids.get(name) {
            return Some(id);
        }
        let tenant = Tenant {
            name: name.into(),
            key: xxhash_rust::xxh3::xxh3_64(name),
            undecided_spans: 0,
            usual_tops: UsualTops::default(),
            last_push: now,
            latest_ends: [0; WITNESSES],
        };
        let id = if self.list.len() < MAX_TENANTS {
            self.list.push(tenant);
            self.list.len() - 1
        } else {
            let (id, silent) = (self.list.iter_mut().enumerate())
                .filter(|(_, old)| old.undecided_spans == 0 && now >= old.last_push + SILENT_FOR)
                .min_by_key(|(_, old)| old.last_push)?;
            self.ids.remove(&std::mem::replace(silent, tenant).name);
            id
        } as TenantId;
        self.ids.insert(self[id].name.clone(), id);
        self.newcomers.push(id);
        Some(id)
    }
}

impl std::ops::Index<TenantId> for Tenants {
    type Output = Tenant;

    fn index(&self, id: TenantId) -> &Tenant {
        &self.list[usize::from(id)]
    }
}

impl std::ops::IndexMut<TenantId> for Tenants {
    fn index_mut(&mut self, id: TenantId) -> &mut Tenant {
        &mut self.list[usize::from(id)]
    }
}
