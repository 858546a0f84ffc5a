//! The operations that a tenant has, bounded in number whatever its spans are called.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fold::{ID, fold, is_separator, takes_route};
use crate::model::Model;
use crate::span::{Service, Span};

/// An index into [`Operations`], valid until the next [`Operations::retain`].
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
    pub(super) place: Place,
    #[serde(skip)]
    pub(super) embedding: Box<[f32]>,
}

/// Where in its traces an operation tends to stand.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Place {
    /// Spans of it in traces that had their root.
    pub rooted: f32,
    /// Those of them that were the root.
    pub as_root: f32,
    /// Those of them whose trace ran for longer than a request does.
    pub in_long_traces: f32,
    /// Spans of it that stood at the top of a trace with no root.
    pub on_top: f32,
    /// Data-clock seconds.
    pub last_seen: u64,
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
            place: Place::default(),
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
    /// Indexes `saved`, which does not include the overflow operation.
    pub fn new(saved: Vec<Operation>, model: &Model) -> Self {
        let mut operations = Self {
            all: Vec::new(),
            by_key: HashMap::default(),
            members: HashMap::default(),
            bytes: 0,
        };
        let overflow = Operation::new(&Service::new(OTHER, "", ""), OTHER);
        for operation in std::iter::once(overflow).chain(saved) {
            operations.insert(operation, model);
        }
        operations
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

    /// The span's operation if it is known. Otherwise `folded` holds its name.
    pub fn find(&self, span: &Span<'_>, folded: &mut String) -> Option<OperationId> {
        // Most names have nothing to fold, and are found as they stand.
        if !takes_route(span.name, span.route)
            && let Some(id) = self.by_key(key(span.service.key(), span.name))
        {
            return Some(id);
        }
        fold(span.name, span.route, folded);
        self.by_key(key(span.service.key(), folded.as_bytes()))
    }

    /// The span's operation, added if it is new and there is room.
    pub fn resolve(&mut self, span: &Span<'_>, room: bool, model: &Model) -> OperationId {
        let mut name = String::new();
        if let Some(id) = self.find(span, &mut name) {
            return id;
        }
        let service = span.service.key();
        let members = |key| self.members.get(&key).copied().unwrap_or(0);
        let family = families(&name)
            .find(|family| members(key(service, family.as_bytes())) >= MOST_IN_A_FAMILY);
        let crowded = members(service) >= MOST_IN_A_SERVICE;
        let name = family.as_deref().unwrap_or(&name);
        let name = match self.by_key(key(service, name.as_bytes())) {
            Some(id) => return id,
            None if crowded => OTHER,
            None => name,
        };
        match self.by_key(key(service, name.as_bytes())) {
            Some(id) => id,
            None if room => self.insert(Operation::new(span.service, name), model),
            None => OVERFLOW,
        }
    }

    /// Drops the operations that `keep` refuses, and renumbers the rest.
    pub fn retain(&mut self, keep: impl Fn(&Operation) -> bool, model: &Model) {
        if !self.all[1..].iter().all(&keep) {
            *self = Self::new(self.all.drain(1..).filter(keep).collect(), model);
        }
    }

    fn insert(&mut self, mut operation: Operation, model: &Model) -> OperationId {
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

impl Place {
    /// Fewer spans than this say nothing about where an operation stands.
    const ENOUGH: f32 = 5.0;
    /// Counts are halved here, so that they follow a lasting change.
    const MOST: f32 = 4_000_000.0;

    /// Whether traces usually start with it, and some name a parent that is never sent, as with a
    /// proxy behind an untraced client.
    pub fn is_usual_top(&self) -> bool {
        self.on_top >= Self::ENOUGH && self.on_top + self.as_root > self.rooted - self.as_root
    }

    /// Whether its traces usually have their root, and soon.
    pub fn is_usually_brief(&self) -> bool {
        self.rooted >= Self::ENOUGH && self.in_long_traces < 0.1 * self.rooted
    }

    pub fn count_rooted(&mut self, is_root: bool, long: bool) {
        self.rooted += 1.0;
        self.as_root += f32::from(is_root);
        self.in_long_traces += f32::from(long);
        self.bound();
    }

    pub fn count_on_top(&mut self) {
        self.on_top += 1.0;
        self.bound();
    }

    fn bound(&mut self) {
        if self.rooted + self.on_top > Self::MOST {
            self.rooted /= 2.0;
            self.as_root /= 2.0;
            self.in_long_traces /= 2.0;
            self.on_top /= 2.0;
        }
    }
}
