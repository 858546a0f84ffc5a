//! Decided spans on their way out. They stay packed until a consumer asks for them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::stamp::{self, Cuts, SPAN_OVERHEAD, Stamp};
use crate::buffer::{self, Buffer, Chain, PackedTrace, Renumbering, Shape};
use crate::otlp::{TraceId, field, wire};
use crate::sampling::Reweight;

/// A gRPC server takes 4 MiB by default. The margin is for what the Collector adds on encoding.
const MAX_REQUEST_BYTES: usize = (4 << 20) - (256 << 10);
/// No further trace joins a request of this size. Go needs several times as much to decode it.
const FULL_REQUEST_BYTES: usize = 512 << 10;
/// The tags and lengths around a resource or a scope.
const HEADER_OVERHEAD: usize = 8;

/// A trace, or as much of it as fits.
struct Part {
    trace_id: TraceId,
    base: u64,
    records: Range<usize>,
    /// The index in the trace of the first of `records`.
    first_span: usize,
    span_count: usize,
    stamp_start: usize,
    cuts: Cuts,
    reweight: Reweight,
}

/// The spans of one outgoing request.
#[derive(Default)]
pub struct Parcel {
    pub(super) tenant: Arc<[u8]>,
    pub(super) spans: usize,
    parts: Vec<Part>,
    records: Vec<u8>,
    stamps: Vec<u8>,
    /// Where `records` and `stamps` are while they are parked.
    parked: [Chain; 2],
    shapes: Vec<Arc<Shape>>,
    /// Shapes and headers are charged in full, though the buffer or another parcel may share them.
    shared_bytes: usize,
    /// The request is no longer than this.
    max_encoded_len: usize,
}

impl Parcel {
    pub(super) fn bytes(&self) -> usize {
        let parts = self.parts.capacity() * size_of::<Part>();
        let parked: usize = self.parked.iter().map(Chain::len).sum();
        let own = self.records.len() + self.stamps.len() + parked + parts;
        size_of::<Self>() + own + self.shared_bytes
    }

    /// Moves the spans back into the buffer's memory. At shutdown the whole buffer becomes output at
    /// once, and its pages empty only at the end, so a copy would double what is resident.
    pub fn park(&mut self, buffer: &mut Buffer) {
        let park = |bytes: &mut Vec<u8>| buffer.park(&std::mem::take(bytes));
        self.parked = [&mut self.records, &mut self.stamps].map(park);
    }

    pub fn unpark(&mut self, buffer: &mut Buffer) {
        let [records, stamps] = std::mem::take(&mut self.parked);
        buffer.unpark(records, &mut self.records);
        buffer.unpark(stamps, &mut self.stamps);
    }

    /// The `ExportTraceServiceRequest`, with each resource and each of its scopes written once.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut origins = BTreeMap::new();
        let mut lists: Vec<(&Shape, Vec<u8>)> = Vec::new();
        let list_of_shape: Vec<usize> = (self.shapes.iter())
            .map(|shape| {
                *origins.entry(origin(shape)).or_insert_with(|| {
                    lists.push((shape, Vec::new()));
                    lists.len() - 1
                })
            })
            .collect();

        let mut span = Vec::new();
        for part in &self.parts {
            let records = &self.records[part.records.clone()];
            let Part { span_count, base, .. } = *part;
            let trace =
                PackedTrace { records, span_count, shapes: &self.shapes, base, cut_short: false };
            for (index, (record, shape)) in (part.first_span..).zip(trace.records()) {
                span.clear();
                stamp::write_span(&part.trace_id, &record, shape, part.reweight, &mut span);
                span.extend(&self.stamps[part.stamp_start..][..part.cuts.for_span(index)]);
                let list = &mut lists[list_of_shape[record.shape as usize]].1;
                wire::put_bytes(field::SPANS, &span, list);
            }
        }

        let lists: Vec<_> = origins.values().map(|&index| &lists[index]).collect();
        let scope_len = |(shape, spans): &(&Shape, Vec<u8>)| shape.scope.bytes.len() + spans.len();
        let mut request = Vec::with_capacity(self.max_encoded_len);
        for scopes in lists.chunk_by(|a, b| Arc::ptr_eq(&a.0.resource, &b.0.resource)) {
            let resource = &scopes[0].0.resource.bytes;
            let len: usize = scopes.iter().map(|list| wire::delimited_len(scope_len(list))).sum();
            wire::put_header(field::RESOURCE_SPANS, resource.len() + len, &mut request);
            request.extend_from_slice(resource);
            for list in scopes {
                wire::put_header(field::SCOPE_SPANS, scope_len(list), &mut request);
                request.extend_from_slice(&list.0.scope.bytes);
                request.extend_from_slice(&list.1);
            }
        }
        request
    }
}

/// Identifies a shape's resource and scope, which are interned.
fn origin(shape: &Shape) -> (usize, usize) {
    (Arc::as_ptr(&shape.resource).addr(), Arc::as_ptr(&shape.scope).addr())
}

/// Fills parcels with the traces of one round, one tenant and one route.
#[derive(Default)]
pub struct Packing {
    tenant: Arc<[u8]>,
    open: Parcel,
    closed: Vec<Parcel>,
    /// The origins in `open`, and its resources as origins with no scope.
    origins: HashSet<(usize, usize)>,
    renumbering: Renumbering,
    stamp: Vec<u8>,
}

impl Packing {
    pub fn new(tenant: Arc<[u8]>) -> Self {
        Self { tenant, ..Self::default() }
    }

    pub fn add(&mut self, trace_id: TraceId, trace: PackedTrace<'_>, stamp: &Stamp<'_>) {
        if self.open.max_encoded_len >= FULL_REQUEST_BYTES {
            self.close();
        }
        let cuts = stamp.encode(&mut self.stamp);
        for (index, (record, shape)) in trace.records().enumerate() {
            let len =
                SPAN_OVERHEAD + shape.name.len() + record.tail_len(shape) + cuts.for_span(index);
            let is_full = self.open.max_encoded_len + len + headers_len(shape) > MAX_REQUEST_BYTES
                && self.open.max_encoded_len + len + self.new_headers_len(shape)
                    > MAX_REQUEST_BYTES;
            if is_full {
                self.close();
            }
            let start = self.open.records.len();
            if index == 0 || is_full {
                self.open.parts.push(Part {
                    trace_id,
                    base: trace.base,
                    records: start..start,
                    first_span: index,
                    span_count: 0,
                    stamp_start: self.open.stamps.len(),
                    cuts,
                    reweight: stamp.reweight,
                });
                self.open.stamps.extend_from_slice(&self.stamp);
            }
            let known_shapes = self.open.shapes.len();
            let number = self.renumbering.carry(record.shape, trace.shapes, &mut self.open.shapes);
            if self.open.shapes.len() > known_shapes {
                self.charge(shape);
            }
            self.open.records.extend_from_slice(record.bytes);
            buffer::renumber(&mut self.open.records[start..], |_| number);
            self.open.max_encoded_len += len;
            self.open.spans += 1;
            if let Some(part) = self.open.parts.last_mut() {
                part.records.end = self.open.records.len();
                part.span_count += 1;
            }
        }
    }

    /// What a span of this shape adds to the open request in resource and scope.
    fn new_headers_len(&self, shape: &Shape) -> usize {
        let (resource, scope) = origin(shape);
        [((resource, 0), &shape.resource.bytes), ((resource, scope), &shape.scope.bytes)]
            .iter()
            .filter(|(origin, _)| !self.origins.contains(origin))
            .map(|(_, bytes)| bytes.len() + HEADER_OVERHEAD)
            .sum()
    }

    fn charge(&mut self, shape: &Shape) {
        let (resource, scope) = origin(shape);
        self.open.max_encoded_len += self.new_headers_len(shape);
        self.open.shared_bytes += shape.cost();
        if self.origins.insert((resource, 0)) {
            self.open.shared_bytes += shape.resource.cost();
        }
        if self.origins.insert((resource, scope)) {
            self.open.shared_bytes += shape.scope.cost();
        }
    }

    fn close(&mut self) {
        let mut parcel = std::mem::take(&mut self.open);
        self.origins.clear();
        if parcel.spans > 0 {
            parcel.tenant = self.tenant.clone();
            parcel.records.shrink_to_fit();
            parcel.stamps.shrink_to_fit();
            parcel.parts.shrink_to_fit();
            self.closed.push(parcel);
        }
    }

    pub fn finish(mut self) -> Vec<Parcel> {
        self.close();
        self.closed
    }
}

fn headers_len(shape: &Shape) -> usize {
    shape.resource.bytes.len() + shape.scope.bytes.len() + 2 * HEADER_OVERHEAD
}
