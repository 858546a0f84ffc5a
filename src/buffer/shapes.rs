//! What spans have in common, held once for as long as a buffered span needs it.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::otlp::{self, Batch, Scanned};
use crate::span::Service;

/// What an entry costs beyond its contents: reference counts, allocation headers, table slots.
const ENTRY_OVERHEAD: usize = 112;

/// The fields that stand around spans in a request: a resource or a scope, with its schema URL.
pub struct Header<T> {
    pub bytes: Box<[u8]>,
    pub parsed: T,
    hash: u64,
}

pub type Resource = Header<Service>;
pub type Scope = Header<()>;

impl<T> Header<T> {
    fn new(bytes: &[u8], parsed: T, hash: u64) -> Arc<Self> {
        Arc::new(Self { bytes: bytes.into(), parsed, hash })
    }

    pub fn cost(&self) -> usize {
        self.bytes.len() + size_of::<Self>() + ENTRY_OVERHEAD
    }
}

/// Headers, each with the number of shapes that use it.
struct Headers<T> {
    table: HashTable<(Arc<Header<T>>, u32)>,
    bytes: usize,
}

impl<T> Headers<T> {
    fn new() -> Self {
        Self { table: HashTable::new(), bytes: 0 }
    }

    fn find_or_make(&self, bytes: &[u8], hash: u64, parse: fn(&[u8]) -> T) -> Arc<Header<T>> {
        let known = self.table.find(hash, |(header, _)| *header.bytes == *bytes);
        known.map_or_else(|| Header::new(bytes, parse(bytes), hash), |known| known.0.clone())
    }

    fn retain(&mut self, header: &Arc<Header<T>>) {
        let entry = self.table.entry(header.hash, |e| Arc::ptr_eq(&e.0, header), |e| e.0.hash);
        let entry = entry.or_insert_with(|| {
            self.bytes += header.cost();
            (header.clone(), 0)
        });
        entry.into_mut().1 += 1;
    }

    fn release(&mut self, header: &Arc<Header<T>>) {
        if let Ok(mut entry) = self.table.find_entry(header.hash, |e| Arc::ptr_eq(&e.0, header)) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                self.bytes -= header.cost();
                entry.remove();
            }
        }
    }
}

/// All of a span but its ids and times, shared by the spans of one operation on one host.
pub struct Shape {
    pub resource: Arc<Resource>,
    pub scope: Arc<Scope>,
    pub name: Box<[u8]>,
    pub route: Box<[u8]>,
    pub kind: i32,
    pub flags: u32,
    pub error: bool,
    pub http_status: u16,
    pub operation_key: OnceLock<u64>,
    /// The tail of the first such span. Others hold only how theirs differs.
    pub template: Box<[u8]>,
}

impl Shape {
    pub fn cost(&self) -> usize {
        let contents = self.name.len() + self.route.len() + self.template.len();
        contents + size_of::<Self>() + ENTRY_OVERHEAD
    }
}

/// Gives shapes new numbers, from 0 up, for spans that leave the list they were numbered in.
#[derive(Default)]
pub struct Renumbering {
    /// May be stale, so each is checked against the new list.
    numbers: Vec<u32>,
}

impl Renumbering {
    /// Where `from[number]` is in `to`. It is appended if it is not there yet.
    #[inline]
    pub fn carry(&mut self, number: u32, from: &[Arc<Shape>], to: &mut Vec<Arc<Shape>>) -> u32 {
        if self.numbers.len() < from.len() {
            self.numbers.resize(from.len(), 0);
        }
        let (shape, new) = (&from[number as usize], &mut self.numbers[number as usize]);
        if !to.get(*new as usize).is_some_and(|known| Arc::ptr_eq(known, shape)) {
            *new = to.len() as u32;
            to.push(shape.clone());
        }
        *new
    }
}

struct Slot {
    hash: u64,
    spans: usize,
}

/// The shapes of buffered spans, by number.
pub struct Shapes {
    hasher: RandomState,
    resources: Headers<Service>,
    scopes: Headers<()>,
    index: HashTable<u32>,
    list: Vec<Arc<Shape>>,
    slots: Vec<Slot>,
    free: Vec<u32>,
    /// Stands in `list` for a free number.
    vacant: Arc<Shape>,
    bytes: usize,
}

impl Shapes {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            resources: Headers::new(),
            scopes: Headers::new(),
            index: HashTable::new(),
            list: Vec::new(),
            slots: Vec::new(),
            free: Vec::new(),
            vacant: Arc::new(Shape {
                resource: Header::new(b"", otlp::service_of(b""), 0),
                scope: Header::new(b"", (), 0),
                name: Box::default(),
                route: Box::default(),
                kind: 0,
                flags: 0,
                error: false,
                http_status: 0,
                operation_key: OnceLock::new(),
                template: Box::default(),
            }),
            bytes: 0,
        }
    }

    pub fn list(&self) -> &[Arc<Shape>] {
        &self.list
    }

    /// The cost of the shapes and headers in use.
    pub fn used_bytes(&self) -> usize {
        self.bytes + self.resources.bytes + self.scopes.bytes
    }

    /// The cost of the slots that a burst of distinct names left behind.
    pub fn spare_bytes(&self) -> usize {
        self.free.len() * (size_of::<Slot>() + size_of::<Arc<Shape>>() + 3 * size_of::<u32>())
    }

    pub fn resource(&self, bytes: &[u8]) -> Arc<Resource> {
        self.resources.find_or_make(bytes, self.hasher.hash_one(bytes), otlp::service_of)
    }

    pub fn scope(&self, bytes: &[u8]) -> Arc<Scope> {
        self.scopes.find_or_make(bytes, self.hasher.hash_one(bytes), |_| ())
    }

    /// The number of the span's shape, which is held until a matching [`Shapes::release`].
    #[inline]
    pub fn retain(
        &mut self,
        resource: &Arc<Resource>,
        scope: &Arc<Scope>,
        span: &Scanned,
        batch: &Batch,
    ) -> u32 {
        let (name, route) = (batch.bytes(span.name), batch.bytes(span.route));
        let plain = (span.kind, span.flags, span.error, span.http_status);
        let mut hasher = self.hasher.build_hasher();
        (resource.hash ^ scope.hash.rotate_left(1), span.flags, span.kind).hash(&mut hasher);
        hasher.write(name);
        (span.http_status, span.error).hash(&mut hasher);
        if !route.is_empty() {
            hasher.write(route);
        }
        let hash = hasher.finish();
        let known = self.index.find(hash, |&number| {
            let shape = &self.list[number as usize];
            Arc::ptr_eq(&shape.resource, resource)
                && Arc::ptr_eq(&shape.scope, scope)
                && (shape.kind, shape.flags, shape.error, shape.http_status) == plain
                && same(&shape.name, name)
                && same(&shape.route, route)
        });
        let number = known.copied().unwrap_or_else(|| {
            let shape = Shape {
                resource: resource.clone(),
                scope: scope.clone(),
                name: name.into(),
                route: route.into(),
                kind: span.kind,
                flags: span.flags,
                error: span.error,
                http_status: span.http_status,
                operation_key: OnceLock::new(),
                template: batch.bytes(span.tail).into(),
            };
            self.insert(shape, hash)
        });
        self.slots[number as usize].spans += 1;
        number
    }

    #[cold]
    fn insert(&mut self, shape: Shape, hash: u64) -> u32 {
        self.resources.retain(&shape.resource);
        self.scopes.retain(&shape.scope);
        self.bytes += shape.cost();
        let number = self.free.pop().unwrap_or_else(|| {
            self.list.push(self.vacant.clone());
            self.slots.push(Slot { hash, spans: 0 });
            self.list.len() as u32 - 1
        });
        self.list[number as usize] = Arc::new(shape);
        self.slots[number as usize].hash = hash;
        self.index.insert_unique(hash, number, |&other| self.slots[other as usize].hash);
        number
    }

    #[inline]
    pub fn release(&mut self, number: u32) {
        self.slots[number as usize].spans -= 1;
        if self.slots[number as usize].spans == 0 {
            self.remove(number);
        }
    }

    #[cold]
    fn remove(&mut self, number: u32) {
        let shape = std::mem::replace(&mut self.list[number as usize], self.vacant.clone());
        let hash = self.slots[number as usize].hash;
        if let Ok(entry) = self.index.find_entry(hash, |&other| other == number) {
            entry.remove();
        }
        self.resources.release(&shape.resource);
        self.scopes.release(&shape.scope);
        self.bytes -= shape.cost();
        self.free.push(number);
    }
}

/// Equality that skips `memcmp` for empty slices: on their dangling pointers its masked loads
/// take a microcode assist of a hundred nanoseconds or so.
#[inline]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}
