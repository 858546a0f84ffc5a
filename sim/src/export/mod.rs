//! Batches spans into OTLP requests as an SDK's batch span processor does.

mod encode;

use crate::dice::fixed_unit;
use crate::run::{Arrivals, Place};
use crate::timeline::Timeline;
use crate::{Record, Simulation};

/// The SDKs' defaults.
const FLUSH_SECONDS: f64 = 5.0;
const BATCH_SPANS: usize = 512;

/// One request from one pod.
#[derive(Debug, Clone, PartialEq)]
pub struct Export {
    /// When it is sent, in seconds of the run.
    pub at: f64,
    /// How many spans it holds.
    pub spans: usize,
    /// An encoded `ExportTraceServiceRequest`.
    pub bytes: Vec<u8>,
}

/// The OTLP requests of a [`Simulation`]: each pod sends every 5 s, or once it holds 512 spans.
#[derive(Debug)]
pub struct Exports {
    seed: u64,
    arrivals: Arrivals,
    /// Spans that have yet to end, with their trace ids.
    running: Timeline<(u128, Record)>,
    /// Spans that have ended, by service and pod.
    batches: Vec<Vec<Vec<(u128, Record)>>>,
    timers: Timeline<Place>,
}

impl Exports {
    pub(crate) fn new(simulation: &Simulation) -> Self {
        let services = simulation.system.services.iter();
        Self {
            seed: simulation.seed,
            arrivals: Arrivals::new(simulation),
            running: Timeline::new(),
            batches: services.map(|service| vec![Vec::new(); service.pods.len()]).collect(),
            timers: Timeline::new(),
        }
    }

    /// Queues a span that has ended, and says whether its pod's batch is full.
    fn queue(&mut self, trace_id: u128, record: Record) -> bool {
        let place = Place::of(&record);
        let batch = &mut self.batches[place.service][place.pod];
        if batch.is_empty() {
            let phase = FLUSH_SECONDS * fixed_unit(place.key(self.seed), 0);
            self.timers
                .push(record.ended + (phase - record.ended).rem_euclid(FLUSH_SECONDS), place);
        }
        batch.push((trace_id, record));
        batch.len() == BATCH_SPANS
    }

    fn flush(&mut self, place: Place, at: f64) -> Option<Export> {
        let batch = std::mem::take(&mut self.batches[place.service][place.pod]);
        (!batch.is_empty()).then(|| Export {
            at,
            spans: batch.len(),
            bytes: encode::request(&self.arrivals.catalog, place, &batch),
        })
    }
}

impl Iterator for Exports {
    type Item = Export;

    fn next(&mut self) -> Option<Export> {
        loop {
            let (span_at, timer_at) = (self.running.next_at(), self.timers.next_at());
            let at = span_at.min(timer_at);
            let due = if at > self.arrivals.horizon() {
                if let Some(trace) = self.arrivals.next() {
                    for record in trace.records {
                        self.running.push(record.ended, (trace.id, record));
                    }
                }
                None
            } else if span_at <= timer_at {
                let (trace_id, record) = self.running.pop()?;
                self.queue(trace_id, record).then(|| Place::of(&record))
            } else {
                self.timers.pop()
            };
            if let Some(export) = due.and_then(|place| self.flush(place, at)) {
                return Some(export);
            }
        }
    }
}
