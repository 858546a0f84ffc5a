//! The operations that a tenant has, bounded in number whatever its spans are called.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fold::{ID, fold, is_separator};
use super::place::Place;
use crate::model::Model;
use crate::span::{Service, Span};

/// An index into [`Operations`], valid until the next sweep.
pub(super) type OperationId = u32;
/// Stands for whatever there was no room for. Nothing is learned about it.
pub(super) const OVERFLOW: OperationId = 0;

const OTHER: &str = "(other)";
const MOST_IN_A_SERVICE: u32 = 10_000;
/// Past this many names that differ in one word only, that word is data, such as a user name.
const MOST_IN_A_FAMILY: u32 = 100;
/// How many of a name's words, from its end, may turn out to be data.
const FAMILY_WORDS: usize = 6;
/// An operation's entries in the hash tables, with their slack.
const INDEX_BYTES: usize = 32 * (1 + FAMILY_WORDS);

/// A service and a span name with its ids folded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Operation {
    pub(super) service: Arc<str>,
    pub(super) name: Arc<str>,
    pub(super) service_key: u64,
    key: u64,
    #[serde(skip)]
    pub(super) embedding: Box<[f32]>,
}

impl Operation {
    /// The service's name.
    pub fn service(&self) -> &str {
        &self.service
    }

    /// The span name, with ids folded.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A hash of the service and the name that is the same in every process and release.
    pub fn key(&self) -> u64 {
        self.key
    }

    fn new(service: &Service, name: &str) -> Self {
        Self {
            service: service.name()[..service.name().floor_char_boundary(256)].into(),
            name: name.into(),
            service_key: service.key(),
            key: key(service.key(), name.as_bytes()),
            embedding: Box::default(),
        }
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.service, self.name)
    }
}

fn key(service: u64, name: &[u8]) -> u64 {
    xxh3_64_with_seed(name, service)
}

/// The key of the span's operation, unless that is one of too many and gives way to its family.
#[inline]
pub(super) fn key_of(span: &Span<'_>) -> u64 {
    let work_out = || key(span.service.key(), fold(span.name, span.route).as_bytes());
    span.operation_key.map_or_else(work_out, |known| *known.get_or_init(work_out))
}

/// `name` with one word after another folded.
fn families(name: &str) -> impl Iterator<Item = String> {
    let mut end = name.len();
    let words = name.split_inclusive(is_separator).rev().filter_map(move |part| {
        end -= part.len();
        let word = part.trim_end_matches(is_separator);
        let folded = || format!("{}{ID}{}", &name[..end], &name[end + word.len()..]);
        // A first word is a verb, or the whole name.
        (end > 0 && !word.is_empty() && word != ID).then(folded)
    });
    words.take(FAMILY_WORDS)
}

#[derive(Debug)]
pub(super) struct Operations {
    pub all: Vec<Operation>,
    by_key: HashMap<u64, OperationId>,
    /// How many operations each service and each family has, by its key.
    members: HashMap<u64, u32>,
    bytes: usize,
}

impl Operations {
    /// Indexes `saved`, which does not include the overflow operation, and lists the places by id.
    pub fn with_places(saved: Vec<(Operation, Place)>, model: &Model) -> (Self, Vec<Place>) {
        let mut operations = Self {
            all: Vec::new(),
            by_key: HashMap::default(),
            members: HashMap::default(),
            bytes: 0,
        };
        let overflow = Operation::new(&Service::new(OTHER, "", ""), OTHER);
        let mut places = Vec::new();
        for (operation, place) in std::iter::once((overflow, Place::default())).chain(saved) {
            operations.insert(operation, model);
            places.push(place);
        }
        (operations, places)
    }

    pub fn get(&self, id: OperationId) -> &Operation {
        &self.all[id as usize]
    }

    pub fn by_key(&self, key: u64) -> Option<OperationId> {
        self.by_key.get(&key).copied()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.all.capacity() * size_of::<Operation>()
    }

    /// The span's operation if it is known, or else the one to add for it.
    pub fn find(&self, span: &Span<'_>) -> Result<OperationId, Operation> {
        if let Some(id) = self.by_key(key_of(span)) {
            return Ok(id);
        }
        let name = fold(span.name, span.route);
        let service = span.service.key();
        let members = |key| self.members.get(&key).copied().unwrap_or(0);
        let family = families(&name)
            .find(|family| members(key(service, family.as_bytes())) >= MOST_IN_A_FAMILY);
        let crowded = members(service) >= MOST_IN_A_SERVICE;
        let name = family.as_deref().unwrap_or(&name);
        let name = match self.by_key(key(service, name.as_bytes())) {
            Some(id) => return Ok(id),
            None if crowded => OTHER,
            None => name,
        };
        self.by_key(key(service, name.as_bytes())).ok_or_else(|| Operation::new(span.service, name))
    }

    pub fn insert(&mut self, mut operation: Operation, model: &Model) -> OperationId {
        let id = self.all.len() as OperationId;
        let service = operation.service_key;
        let keys = families(&operation.name).map(|family| key(service, family.as_bytes()));
        for key in keys.chain([service]) {
            *self.members.entry(key).or_default() += 1;
        }
        operation.embedding = model.embed(&operation.service, &operation.name);
        self.bytes += INDEX_BYTES
            + operation.service.len()
            + operation.name.len()
            + size_of_val(&*operation.embedding);
        self.by_key.insert(operation.key, id);
        self.all.push(operation);
        id
    }
}
