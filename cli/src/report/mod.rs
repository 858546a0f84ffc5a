//! `oddtrace report`: one HTML page that needs no network and runs no script.

mod comparison;
mod layout;
mod page;
mod service_map;
mod sketch;
mod timeline;
mod typical;
mod waterfall;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use oddtrace_core::detect::Verdict;

use crate::incidents::{Flagged, Incidents, Largest};
use crate::overview::Overview;
use crate::scorer::{self, Outcome, Scorer};
use crate::terminal::{self, Count};
use service_map::ServiceMap;
use sketch::{Names, SharedNames, Sketch};
use timeline::Timeline;
use typical::{Sample, Typical};

const INCIDENTS_SHOWN: usize = 24;

/// Stray traces are shown as well until the page has this many examples.
const FEWEST_SHOWN: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scorer: scorer::Args,
    /// Where to write the page; - for standard output
    #[arg(long, value_name = "REPORT.html")]
    out: PathBuf,
}

type Examples = Sample<(Flagged, Sketch), 15>;

/// All that the page shows. Its size is bounded, however long the input.
struct Report {
    source: String,
    collector: String,
    min_score: f32,
    warnings: Vec<String>,
    overview: Overview,
    timeline: Timeline,
    map: ServiceMap,
    largest: Largest<Examples>,
    typical: Typical,
    names: Names,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let file = args.out.display();
    ensure!(
        !args.out.is_file() || !args.scorer.files.paths.contains(&args.out),
        "{file} is an input; write the page elsewhere"
    );
    let report = gather(args)?;
    let page = page::render(&report).into_string();
    if args.out == Path::new("-") {
        return Ok(out.write_all(page.as_bytes())?);
    }
    std::fs::write(&args.out, page).with_context(|| file.to_string())?;
    let traces = Count(report.overview.traces).of("trace");
    let incidents = Count(report.largest.incidents).of("incident");
    terminal::note(format_args!("wrote {file}: {traces}, {incidents}"));
    Ok(())
}

fn gather(args: &Args) -> Result<Report> {
    let scorer = Scorer::new(&args.scorer)?;
    let (min_score, collector) = (scorer.config.min_score, scorer.collector.clone());
    let (mut overview, mut timeline) = (Overview::default(), Timeline::default());
    let (mut map, mut typical) = (ServiceMap::default(), Typical::default());
    let (mut incidents, names) = (Incidents::<Examples>::default(), SharedNames::default());
    let Outcome { totals, warnings } = scorer.run(
        |trace_id, judged| Sketch::of(trace_id, judged, &names),
        |decision, sketch| {
            let Verdict { score, warm, partial, .. } = decision.verdict;
            overview.add(&decision, sketch.start);
            map.add(&sketch);
            if warm {
                timeline.add(sketch.start, score);
            }
            if let Some(trace) = Flagged::of(decision, sketch.start, sketch.duration) {
                incidents.add(&trace, overview.traces).offer((trace, sketch));
            } else if warm && !partial && score < min_score / 2.0 {
                typical.offer(sketch);
            }
            Ok(())
        },
    )?;

    let mut largest = incidents.largest(INCIDENTS_SHOWN);
    largest.limit_strays(FEWEST_SHOWN.saturating_sub(largest.incidents as usize));
    overview.finish(&totals);
    let (source, names) = (source(&args.scorer.files.paths), names.finish());
    Ok(Report {
        source,
        collector,
        min_score,
        warnings,
        overview,
        timeline,
        map,
        largest,
        typical,
        names,
    })
}

/// Without the folders above, since the page gets passed around.
fn source(paths: &[PathBuf]) -> String {
    let name = |path: &PathBuf| match path.file_name().unwrap_or(path.as_os_str()) {
        name if name == "-" => "standard input".into(),
        name => name.to_string_lossy().into_owned(),
    };
    match paths {
        [first, others @ ..] if others.len() > 1 => {
            format!("{} and {} more", name(first), others.len())
        }
        _ => paths.iter().map(name).collect::<Vec<_>>().join(" and "),
    }
}
