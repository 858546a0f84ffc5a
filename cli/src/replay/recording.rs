//! The input, loop after loop.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use foldhash::HashSet;
use oddtrace::input::{Input, Place, Request, Requests};
use xxhash_rust::xxh3::xxh3_128;

use super::batch::{self, Batch};
use crate::args::Files;
use crate::extent::Extent;

/// An input up to this size is read once and looped from memory.
const HELD_BYTES: usize = 512 << 20;

/// Trace ids are remembered for one to two generations of this many, to count each trace once.
const REMEMBERED_TRACES: usize = 1 << 20;

const SECOND: u64 = 1_000_000_000;

#[derive(Debug)]
pub struct Outgoing {
    pub bytes: Bytes,
    pub spans: u64,
    /// Traces that no earlier request had a span of.
    pub new_traces: u64,
    /// For pacing: the recording's clock, which runs on from one loop into the next.
    pub time: u64,
    pub file: Arc<str>,
    pub place: Place,
}

struct Prepared {
    batch: Batch,
    new_traces: u64,
    time: u64,
    file: Arc<str>,
    place: Place,
}

/// How one loop differs from the recording.
#[derive(Default)]
struct Lap {
    mask: u128,
    shift: u64,
    clock_shift: u64,
}

impl Prepared {
    fn outgoing(&self, lap: &Lap) -> Outgoing {
        Outgoing {
            bytes: self.batch.patched(lap.mask, lap.shift),
            spans: self.batch.spans,
            new_traces: self.new_traces,
            time: self.time.wrapping_add(lap.clock_shift),
            file: self.file.clone(),
            place: self.place,
        }
    }
}

pub struct Recording {
    input: Input,
    requests: Requests,
    loops: u64,
    begin_now: bool,
}

impl Recording {
    pub fn open(files: &Files, loops: u64, begin_now: bool) -> Result<Self> {
        let (input, requests) = files.open()?;
        Ok(Self { input, requests, loops, begin_now })
    }

    /// Hands each request of each loop to `send`, until that returns false.
    pub fn play(self, mut send: impl FnMut(Outgoing) -> bool) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
        let (mut lap, mut extent) = (Lap::default(), Extent::default());
        let (mut held, mut held_bytes) = ((self.loops > 1).then(Vec::new), 0);
        let (mut first_time, mut last_time) = (None, 0);
        for prepared in prepare(self.requests) {
            let prepared = prepared?;
            let first_time = *first_time.get_or_insert(prepared.time);
            last_time = prepared.time;
            lap.shift = if self.begin_now { now.wrapping_sub(first_time) } else { 0 };
            if !send(prepared.outgoing(&lap)) {
                return Ok(());
            }
            if self.loops > 1 {
                prepared.batch.times().for_each(|time| extent.add(time));
            }
            held_bytes += prepared.batch.size();
            held = held.filter(|_| held_bytes <= HELD_BYTES);
            if let Some(held) = &mut held {
                held.push(prepared);
            }
        }

        let (first, last) = extent.bounds();
        let period = (last - first).next_multiple_of(SECOND) + SECOND;
        let clock_period = last_time.saturating_sub(first_time.unwrap_or(0)).max(SECOND);
        for number in 1..self.loops {
            lap.mask = xxh3_128(&number.to_le_bytes());
            lap.shift = lap.shift.wrapping_add(period);
            lap.clock_shift = lap.clock_shift.wrapping_add(clock_period);
            if let Some(held) = &held {
                if !held.iter().all(|prepared| send(prepared.outgoing(&lap))) {
                    return Ok(());
                }
                continue;
            }
            let limit = HELD_BYTES >> 20;
            ensure!(
                self.input.size().is_some(),
                "cannot loop a pipe of over {limit} MiB; use a file"
            );
            for prepared in prepare(self.input.read()?) {
                if !send(prepared?.outgoing(&lap)) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn prepare(requests: Requests) -> impl Iterator<Item = Result<Prepared>> {
    let mut seen = SeenTraces::default();
    requests.flat_map(move |request| match request.map(|request| pieces(request, &mut seen)) {
        Ok(Ok(pieces)) => pieces.into_iter().map(Ok).collect(),
        Ok(Err(error)) => vec![Err(error)],
        Err(error) => vec![Err(error.into())],
    })
}

fn pieces(request: Request, seen: &mut SeenTraces) -> Result<Vec<Prepared>> {
    let Request { bytes, time, file, place, .. } = request;
    let prepare = |piece| {
        let mut new_traces = 0;
        let batch = Batch::new(piece, |id| new_traces += u64::from(seen.is_new(id)))?;
        Ok(Prepared { batch, new_traces, time, file: file.clone(), place })
    };
    (batch::split(bytes).and_then(|pieces| pieces.into_iter().map(prepare).collect()))
        .with_context(|| format!("{file}: {place}"))
}

#[derive(Default)]
struct SeenTraces {
    recent: HashSet<u128>,
    older: HashSet<u128>,
}

impl SeenTraces {
    fn is_new(&mut self, id: u128) -> bool {
        if self.recent.len() == REMEMBERED_TRACES {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(id) && !self.older.contains(&id)
    }
}
