//! The engine's life: check, start, push, take, close, save, free.

use std::mem::MaybeUninit;
use std::sync::Arc;

use oddtrace_core::config::{Config, FrontEnd};
use oddtrace_core::model::Model;
use oddtrace_core::otlp::Batch;
use oddtrace_core::output::{Outcome, Route};
use oddtrace_core::runner::Runner;

use crate::buffer::Buffer;
use crate::heap::Trimmer;
use crate::output::Output;
use crate::status::{
    Failure, ODDTRACE_BAD_CONFIG, ODDTRACE_BAD_MODEL, ODDTRACE_BAD_STATE, ODDTRACE_CLOSED,
    ODDTRACE_EMPTY, ODDTRACE_PANIC, Out, array, report,
};

/// `mode` says what leaves.
pub const ODDTRACE_FRONT_END_PROCESSOR: u32 = 0;
/// Only kept traces leave.
pub const ODDTRACE_FRONT_END_KEPT_ONLY: u32 = 1;
/// Kept and dropped traces leave, each by its own route, and `th` is left alone.
pub const ODDTRACE_FRONT_END_KEPT_AND_DROPPED: u32 = 2;

/// Kept traces; in `annotate` mode, all traces.
pub const ODDTRACE_ROUTE_KEPT: u32 = 0;
/// Dropped traces.
pub const ODDTRACE_ROUTE_DROPPED: u32 = 1;

/// The next consumer took the output.
pub const ODDTRACE_OUTCOME_DELIVERED: u32 = 0;
/// The next consumer refused it for good.
pub const ODDTRACE_OUTCOME_REJECTED: u32 = 1;
/// It could not be delivered before shutdown.
pub const ODDTRACE_OUTCOME_ABANDONED: u32 = 2;

/// An engine and its threads. Any number of threads may use it at once, until it is freed.
pub struct Engine {
    runner: Runner,
    // After the runner, so that its memory is free by the time this is dropped.
    trimmer: Trimmer,
}

fn runner(engine: Option<&Engine>) -> Result<&Runner, Failure> {
    engine.map(|engine| &engine.runner).ok_or_else(|| Failure::invalid("engine"))
}

fn configure(json: &[u8], front_end: u32) -> Result<(Config, FrontEnd, Arc<Model>), Failure> {
    let front_end = match front_end {
        ODDTRACE_FRONT_END_PROCESSOR => FrontEnd::Processor,
        ODDTRACE_FRONT_END_KEPT_ONLY => FrontEnd::KeptOnly,
        ODDTRACE_FRONT_END_KEPT_AND_DROPPED => FrontEnd::KeptAndDropped,
        _ => return Err(Failure::invalid("front_end")),
    };
    let config = Config::from_json(json, front_end)
        .map_err(|error| Failure::new(ODDTRACE_BAD_CONFIG, error))?;
    let model = config.load_model().map_err(|error| Failure::new(ODDTRACE_BAD_MODEL, error))?;
    Ok((config, front_end, model))
}

/// Validates a component's keys, given as a JSON object, and loads the model that they name.
///
/// # Safety
/// `json` must point to `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oddtrace_config_check(
    json: *const u8,
    len: usize,
    front_end: u32,
    error: Option<&mut MaybeUninit<Box<Buffer>>>,
) -> u32 {
    // SAFETY: the caller vouches for the array.
    let json = unsafe { array(json, len, "json") };
    report(error, || configure(json?, front_end).map(drop))
}

/// Starts an engine. The caller owns `*out`, and frees it with `oddtrace_engine_free`.
///
/// # Safety
/// `json` must point to `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oddtrace_engine_new(
    json: *const u8,
    len: usize,
    front_end: u32,
    out: Option<&mut MaybeUninit<Box<Engine>>>,
    error: Option<&mut MaybeUninit<Box<Buffer>>>,
) -> u32 {
    // SAFETY: the caller vouches for the array.
    let json = unsafe { array(json, len, "json") };
    report(error, || {
        let out = out.ok_or_else(|| Failure::invalid("out"))?;
        let (config, front_end, model) = configure(json?, front_end)?;
        let engine = oddtrace_core::engine::Engine::new(&config, front_end, model);
        let runner = Runner::start(engine, config.workers)
            .map_err(|error| Failure::new(ODDTRACE_BAD_CONFIG, format_args!("workers: {error}")))?;
        out.write(Box::new(Engine { runner, trimmer: Trimmer::new() }));
        Ok(())
    })
}

/// Admits an `ExportTraceServiceRequest` whole or not at all, without waiting for room. Nothing
/// that is passed in is used after the call.
///
/// `tenant` is opaque, and comes back with the output. `rules` is empty, or has for each span in
/// wire order 0 if no rule matched, else the first match's index plus 1. `spans`, which may be null,
/// gets the number of spans whenever the request could be read.
///
/// In `annotate` mode, `FULL`, `TOO_LARGE` and `TOO_MANY_TENANTS` ask the caller to pass the batch
/// on itself.
///
/// # Safety
/// `tenant`, `otlp` and `rules` must each point to as many items as their length says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oddtrace_engine_push(
    engine: Option<&Engine>,
    tenant: *const u8,
    tenant_len: usize,
    otlp: *const u8,
    len: usize,
    rules: *const u16,
    rule_count: usize,
    spans: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<Buffer>>>,
) -> u32 {
    // SAFETY: the caller vouches for the arrays.
    let (tenant, otlp, rules) = unsafe {
        (
            array(tenant, tenant_len, "tenant"),
            array(otlp, len, "otlp"),
            array(rules, rule_count, "rules"),
        )
    };
    report(error, || {
        let (runner, batch) = (runner(engine)?, Batch::scan(otlp?)?);
        if let Some(spans) = spans {
            spans.write(batch.len());
        }
        Ok(runner.push(tenant?, &batch, rules?)?)
    })
}

/// Waits for output on a route. Returns `CLOSED` once the engine is closed and the route is empty.
/// The caller owns `*out`, which counts against the memory cap until `oddtrace_engine_release`.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_next(
    engine: Option<&Engine>,
    route: u32,
    out: Option<&mut MaybeUninit<Box<Output>>>,
) -> u32 {
    report(None, || take(route, out, ODDTRACE_CLOSED, |route| Ok(runner(engine)?.next(route))))
}

/// As `oddtrace_engine_next`, but it never waits: with nothing ready it returns `EMPTY`, whether
/// the engine is closed or not.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_poll(
    engine: Option<&Engine>,
    route: u32,
    out: Option<&mut MaybeUninit<Box<Output>>>,
) -> u32 {
    let poll = |route| Ok(runner(engine)?.engine().poll(route));
    report(None, || take(route, out, ODDTRACE_EMPTY, poll))
}

fn take(
    route: u32,
    out: Out<'_, Output>,
    status_if_none: u32,
    source: impl FnOnce(Route) -> Result<Option<oddtrace_core::output::Output>, Failure>,
) -> Result<(), Failure> {
    let out = out.ok_or_else(|| Failure::invalid("out"))?;
    let route = match route {
        ODDTRACE_ROUTE_KEPT => Route::Kept,
        ODDTRACE_ROUTE_DROPPED => Route::Dropped,
        _ => return Err(Failure::invalid("route")),
    };
    let output = source(route)?.ok_or_else(|| Failure::new(status_if_none, ""))?;
    out.write(Box::new(Output(output)));
    Ok(())
}

/// Frees an output of this engine, and counts its spans under `outcome`. An outcome that is not
/// known counts as rejected.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_release(
    engine: Option<&Engine>,
    output: Option<Box<Output>>,
    outcome: u32,
) {
    let outcome = match outcome {
        ODDTRACE_OUTCOME_DELIVERED => Outcome::Delivered,
        ODDTRACE_OUTCOME_ABANDONED => Outcome::Abandoned,
        _ => Outcome::Rejected,
    };
    report(None, || {
        runner(engine)?.release(output.ok_or_else(|| Failure::invalid("output"))?.0, outcome);
        engine.inspect(|engine| engine.trimmer.trim_if_due());
        Ok(())
    });
}

/// Refuses further pushes, and returns once every trace is decided. It does not wait for output to
/// be taken, and may be called again.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_close(engine: Option<&Engine>) {
    report(None, || runner(engine).map(Runner::close));
}

/// What every tenant has learned, also after closing. The caller frees `*out`.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_save(
    engine: Option<&Engine>,
    out: Option<&mut MaybeUninit<Box<Buffer>>>,
) -> u32 {
    report(None, || {
        let out = out.ok_or_else(|| Failure::invalid("out"))?;
        out.write(Buffer::boxed(runner(engine)?.engine().save()));
        Ok(())
    })
}

/// Takes up saved state, before the first push. After a failure the engine is as it was.
///
/// # Safety
/// `saved` must point to `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oddtrace_engine_restore(
    engine: Option<&Engine>,
    saved: *const u8,
    len: usize,
    error: Option<&mut MaybeUninit<Box<Buffer>>>,
) -> u32 {
    // SAFETY: the caller vouches for the array.
    let saved = unsafe { array(saved, len, "saved") };
    report(error, || {
        let restored = runner(engine)?.engine().restore(saved?);
        restored.map_err(|error| Failure::new(ODDTRACE_BAD_STATE, error))
    })
}

/// Every metric with its name, unit, description and points, as JSON. The caller frees `*out`.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_stats(
    engine: Option<&Engine>,
    out: Option<&mut MaybeUninit<Box<Buffer>>>,
) -> u32 {
    report(None, || {
        let out = out.ok_or_else(|| Failure::invalid("out"))?;
        let json = serde_json::to_vec(&runner(engine)?.engine().stats());
        out.write(Buffer::boxed(json.map_err(|error| Failure::new(ODDTRACE_PANIC, error))?));
        Ok(())
    })
}

/// Closes and frees an engine; output that was not taken is lost. No other call on it may be
/// running, and every output must have been released. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_engine_free(engine: Option<Box<Engine>>) {
    report(None, || {
        drop(engine);
        Ok(())
    });
}
