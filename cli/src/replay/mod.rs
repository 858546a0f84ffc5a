//! `oddtrace replay`: sends traces to an OTLP/gRPC endpoint.

mod batch;
mod client;
mod pace;
mod recording;

use std::io::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::args::{Files, duration, positive};
use crate::terminal::{self, Count};
use client::{Client, Receipt};
use recording::{Outgoing, Recording};

/// Requests made ready ahead of the network.
const READY_REQUESTS: usize = 64;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    client: client::Args,
    /// Keep the recording's own timing, X times as fast [default: 0, as fast as possible]
    #[arg(long, value_name = "X", value_parser = speed, conflicts_with = "rate")]
    speed: Option<f64>,
    /// Send this many spans a second, evenly
    #[arg(long, value_name = "SPANS", value_parser = positive)]
    rate: Option<f64>,
    /// Send the input N times, each time with new trace ids and later times [default: 1]
    #[arg(long, value_name = "N")]
    loops: Option<NonZeroU64>,
    /// Stop after this long, such as 90s; without --loops, loop until then
    #[arg(long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Move all times so that the recording begins now, where a back end's search looks first
    #[arg(long)]
    now: bool,
    /// Requests in flight; more than one may arrive out of order
    #[arg(long, value_name = "N", default_value = "1")]
    concurrency: NonZeroUsize,
}

fn speed(text: &str) -> Result<f64, String> {
    if text.parse() == Ok(0.0) { Ok(0.0) } else { positive(text) }
}

#[derive(Debug, Default)]
struct Totals {
    spans: u64,
    traces: u64,
    requests: u64,
    retries: u64,
    rejected: u64,
    rejection: String,
}

impl Totals {
    fn add(&mut self, (sent, receipt): (Outgoing, Receipt)) {
        self.spans += sent.spans.saturating_sub(receipt.rejected_spans);
        self.traces += sent.new_traces;
        self.requests += 1;
        self.retries += receipt.retries;
        self.rejected += receipt.rejected_spans;
        if receipt.rejected_spans > 0 {
            self.rejection = receipt.message;
        }
    }
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let endless = if args.duration.is_some() { u64::MAX } else { 1 };
    let recording = Recording::open(&args.files, args.loops.map_or(endless, Into::into), args.now)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = runtime.block_on(Client::connect(&args.client))?;

    let (sender, ready) = mpsc::channel(READY_REQUESTS);
    std::thread::spawn(move || {
        if let Err(error) = recording.play(|request| sender.blocking_send(Ok(request)).is_ok()) {
            // Sending may have stopped first.
            let _ = sender.blocking_send(Err(error));
        }
    });
    let (started, mut totals) = (Instant::now(), Totals::default());
    let outcome = runtime.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            outcome = send_all(args, client, ready, &mut totals) => outcome,
            _ = interrupt.recv() => anyhow::bail!("interrupted"),
            _ = terminate.recv() => anyhow::bail!("interrupted"),
        }
    });

    let Totals { spans, traces, requests, retries, rejected, rejection } = totals;
    let seconds = started.elapsed().as_secs_f64();
    let rate = spans as f64 / seconds;
    writeln!(
        out,
        "accepted {spans} spans of {traces} traces in {seconds:.2} s \
         ({rate:.0} spans/s, {requests} requests, {retries} retries)"
    )?;
    outcome?;
    ensure!(rejected == 0, "the endpoint rejected {} spans: {rejection}", Count(rejected));
    Ok(())
}

async fn send_all(
    args: &Args,
    client: Client,
    mut ready: mpsc::Receiver<Result<Outgoing>>,
    totals: &mut Totals,
) -> Result<()> {
    let bar = terminal::counter("spans accepted");
    let mut pace = pace::Pace::new(args.speed, args.rate);
    let mut in_flight = JoinSet::new();
    let started = Instant::now();
    let mut outcome = Ok(());
    while let Some(request) = ready.recv().await {
        let Ok(request) = request.map_err(|error| outcome = Err(error)) else { break };
        while in_flight.len() >= args.concurrency.get()
            && let Some(done) = in_flight.join_next().await
        {
            totals.add(done??);
            bar.set_position(totals.spans);
        }
        let elapsed = started.elapsed();
        let due = pace.due(request.time, request.spans, elapsed);
        if args.duration.is_some_and(|limit| due.max(elapsed) >= limit) {
            break;
        }
        if due > elapsed {
            tokio::time::sleep(due - elapsed).await;
        }
        let client = client.clone();
        in_flight.spawn(async move {
            let receipt = client.export(request.bytes.clone()).await;
            let receipt =
                receipt.with_context(|| format!("{}: {}", request.file, request.place))?;
            anyhow::Ok((request, receipt))
        });
    }
    while let Some(done) = in_flight.join_next().await {
        totals.add(done??);
    }
    outcome
}
