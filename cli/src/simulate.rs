//! `oddtrace simulate`: writes the traffic of a made-up system, and the truth about it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use oddtrace_sim::{Label, Shape, Simulation};

use crate::args::{duration, positive};
use crate::terminal::{self, Count};

const OTHER_FAULTS: [&str; 3] = ["services", "random_faults", "healthy"];

const DEPLOY_SECONDS: f64 = 3.0 * 3600.0;
const FEWEST_DEPLOYS: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write OTLP protobuf, compressed if it ends in .zst or .gz; - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Also write which traces are anomalous, for `oddtrace eval`
    #[arg(long, value_name = "LABELS.csv")]
    labels: Option<PathBuf>,
    /// The same seed gives the same file
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Traces a second
    #[arg(long, value_name = "TRACES", default_value = "20", value_parser = positive)]
    rate: f64,
    /// How long the traffic lasts
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    duration: Duration,
    /// A random system of N services, in place of the web shop
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=1000))]
    services: Option<u16>,
    /// Faults of many kinds, in place of the shop's one slow spell; implied by --services
    #[arg(long)]
    random_faults: bool,
    /// No faults at all
    #[arg(long, conflicts_with = "random_faults")]
    healthy: bool,
    /// When the shop's slow spell begins [default: 70% of the way through]
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with_all = OTHER_FAULTS)]
    fault_at: Option<Duration>,
    /// How long it lasts [default: a tenth of the traffic]
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with_all = OTHER_FAULTS)]
    fault_for: Option<Duration>,
    /// Add changes that are no faults: new calls, new speeds, restarts and shifts of workload
    #[arg(long)]
    deploys: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let simulation = simulation(args);
    let spans = if args.out == Path::new("-") {
        write_requests(&simulation, out)?
    } else {
        write_file(&simulation, &args.out).with_context(|| args.out.display().to_string())?
    };
    if let Some(path) = &args.labels {
        write_labels(&simulation, path).with_context(|| path.display().to_string())?;
    }
    let faults = Count(simulation.faults.len() as u64).of("fault");
    let deploys = Count(simulation.changes.len() as u64).of("deploy");
    terminal::note(format_args!("wrote {} with {faults} and {deploys}", Count(spans).of("span")));
    Ok(())
}

fn simulation(args: &Args) -> Simulation {
    let (seed, seconds) = (args.seed, args.duration.as_secs_f64());
    let mut simulation = args.services.map_or_else(
        || Simulation::shop(seed),
        |services| {
            let shape = Shape { services: services.into(), ..Shape::random(seed) };
            Simulation::healthy(seed, &shape, args.rate, seconds)
        },
    );
    for fault in &mut simulation.faults {
        let stretch = seconds / simulation.traffic.seconds;
        fault.start = args.fault_at.map_or(fault.start * stretch, |at| at.as_secs_f64());
        fault.seconds = args.fault_for.map_or(fault.seconds * stretch, |time| time.as_secs_f64());
    }
    (simulation.traffic.rate, simulation.traffic.seconds) = (args.rate, seconds);
    if args.healthy {
        simulation.faults.clear();
    } else if args.random_faults || args.services.is_some() {
        simulation.faults.clear();
        simulation.add_random_faults();
    }
    if args.deploys {
        while simulation.changes.len() < FEWEST_DEPLOYS.max((seconds / DEPLOY_SECONDS) as usize) {
            simulation.add_random_changes();
            simulation.seed = simulation.seed.wrapping_add(1);
        }
        simulation.seed = seed;
    }
    simulation
}

fn write_file(simulation: &Simulation, path: &Path) -> Result<u64> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.contains(".json") {
        bail!("simulated traffic is OTLP protobuf, not JSON; name it like traces.otlp.zst");
    }
    let mut file = BufWriter::new(File::create(path)?);
    let spans;
    if name.ends_with(".zst") {
        let mut encoder = zstd::Encoder::new(&mut file, 1)?;
        spans = write_requests(simulation, &mut encoder)?;
        encoder.finish()?;
    } else if name.ends_with(".gz") {
        let mut encoder = flate2::write::GzEncoder::new(&mut file, flate2::Compression::fast());
        spans = write_requests(simulation, &mut encoder)?;
        encoder.finish()?;
    } else {
        spans = write_requests(simulation, &mut file)?;
    }
    file.flush()?;
    Ok(spans)
}

fn write_requests(simulation: &Simulation, out: &mut impl Write) -> Result<u64> {
    let bar = terminal::counter("spans written");
    for export in simulation.exports() {
        out.write_all(&u32::try_from(export.bytes.len())?.to_be_bytes())?;
        out.write_all(&export.bytes)?;
        bar.inc(export.spans as u64);
    }
    Ok(bar.position())
}

/// A trace for which either verdict is fair gets no label.
fn write_labels(simulation: &Simulation, path: &Path) -> Result<()> {
    let mut labels = csv::Writer::from_path(path)?;
    labels.write_record(["trace_id", "label", "incident", "fault", "service"])?;
    for trace in simulation.traces() {
        let id = format!("{:032x}", trace.id);
        match (trace.truth.label, trace.truth.effect.zip(trace.faulty_service())) {
            (Label::Normal, _) => labels.write_record([&id, "normal", "", "", ""])?,
            (Label::Anomalous, Some((effect, service))) => {
                let incident = (effect.incident + 1).to_string();
                labels.write_record([&id, "anomalous", &incident, effect.kind.name(), service])?;
            }
            _ => {}
        }
    }
    Ok(labels.flush()?)
}
