//! Runs trace files through the Collector's engine, and keeps a sample of what the model sees.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use oddtrace::input::Input;
use oddtrace::labels::Labels;
use oddtrace_core::config::Config;
use oddtrace_core::detect::Judged;
use oddtrace_core::model::Model;
use oddtrace_core::offline::{self, Decision, Session};
use oddtrace_core::otlp::TraceId;
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::pu::PuSet;
use crate::reservoir::Reservoir;
use crate::sample::{Operation, Sample};

/// Larger traces are left out, as a batch of them would take gigabytes.
const MAX_SPANS: usize = 4096;
const LEAST_UNLABELLED: usize = 20;
/// Ids named in a warning.
const IDS_SHOWN: usize = 10;

/// What a model reads of a trace.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Spans,
    /// The features too, which a trace has only once its calls have baselines.
    History,
}

impl Needs {
    pub fn met_by(self, sample: &Sample) -> bool {
        self == Self::Spans || !sample.features.is_empty()
    }
}

/// The most traces kept of each sort.
#[derive(Clone, Copy)]
pub struct Limits {
    pub labelled: usize,
    pub unlabelled: usize,
}

pub struct Recording {
    pub operations: Vec<Operation>,
    /// Each with its position among the labels.
    pub labelled: Vec<(usize, Sample)>,
    pub unlabelled: Vec<Sample>,
    /// Before sampling.
    labelled_share: f64,
    needs: Needs,
}

/// Operations by key, numbered as the worker threads come upon them.
type Catalogue = HashMap<u64, (usize, Operation)>;

impl Recording {
    pub fn read(
        files: &[impl AsRef<Path>],
        labels: &Labels,
        needs: Needs,
        limits: Limits,
        rng: &mut Pcg64,
    ) -> Result<Self> {
        let catalogue = Mutex::default();
        let mut labelled = Reservoir::new(limits.labelled);
        let mut unlabelled = Reservoir::new(limits.unlabelled);
        let mut found = vec![false; labels.all().len()];
        let (mut labelled_count, mut unlabelled_count, mut oversized) = (0, 0, 0);
        let view = |_: TraceId, judged: &Judged<'_>| copy(judged, needs, &catalogue);
        let mut sink = |decision: Decision, sample: Option<Sample>| {
            let position = labels.position(u128::from_be_bytes(decision.trace_id));
            let again = position.is_some_and(|at| std::mem::replace(&mut found[at], true));
            match (sample, position) {
                (None, _) => oversized += 1,
                (Some(sample), Some(position)) if !again => {
                    labelled_count += 1;
                    labelled.offer(rng.random(), position, sample);
                }
                (Some(sample), None) if needs.met_by(&sample) => {
                    unlabelled_count += 1;
                    unlabelled.offer(rng.random(), (), sample);
                }
                _ => {}
            }
        };
        let traces = judge_files(files, &view, &mut sink)?;

        let mut recording = Self {
            operations: Vec::new(),
            labelled: labelled.into_kept(),
            unlabelled: unlabelled.into_kept().into_iter().map(|((), sample)| sample).collect(),
            labelled_share: labelled_count as f64
                / (labelled_count + unlabelled_count).max(1) as f64,
            needs,
        };
        recording.number_operations(catalogue.into_inner()?);
        let (labelled, unlabelled) = (recording.labelled.len(), recording.unlabelled.len());
        eprintln!("read {traces} traces; using {labelled} labelled and {unlabelled} unlabelled");
        if oversized > 0 {
            eprintln!("warning: left out {oversized} traces of more than {MAX_SPANS} spans");
        }
        report_missing(labels, &found);
        Ok(recording)
    }

    /// Keeps the operations in use, in an order that does not depend on threads.
    fn number_operations(&mut self, catalogue: Catalogue) {
        let by_number: HashMap<_, _> = catalogue.into_values().collect();
        let mut numbers = HashMap::new();
        let labelled = self.labelled.iter_mut().map(|(_, sample)| sample);
        for number in labelled.chain(&mut self.unlabelled).flat_map(|it| &mut it.operations) {
            // A service in two namespaces has two keys for one name, and models read only names.
            let operation = &by_number[number];
            *number = *numbers.entry(operation).or_insert_with(|| {
                self.operations.push(operation.clone());
                self.operations.len() - 1
            });
        }
    }

    /// The labelled traces as positives, of which there must be `least`.
    pub fn pu_set(&self, least: usize) -> Result<PuSet<'_>> {
        let labelled = self.labelled.iter().map(|(_, sample)| sample);
        let (positives, cold): (Vec<_>, Vec<_>) = labelled.partition(|it| self.needs.met_by(it));
        if !cold.is_empty() {
            let cold = cold.len();
            eprintln!(
                "warning: {cold} labelled traces come too early to be judged; add earlier traffic"
            );
        }
        let (usable, unlabelled) = (positives.len(), self.unlabelled.len());
        ensure!(
            usable > 0,
            "no usable label: none of the ids is that of a trace which can be judged"
        );
        ensure!(usable >= least, "too few usable labels: there are {usable}, and it takes {least}");
        ensure!(
            unlabelled >= LEAST_UNLABELLED,
            "too few unlabelled traces: there are {unlabelled}, and it takes {LEAST_UNLABELLED}"
        );
        let unlabelled = self.unlabelled.iter().collect();
        Ok(PuSet { positives, unlabelled, labelled_share: self.labelled_share })
    }
}

/// Judges the files as `oddtrace score` does, and returns how many traces they hold.
fn judge_files<R: Send>(
    files: &[impl AsRef<Path>],
    view: &(impl Fn(TraceId, &Judged<'_>) -> R + Sync),
    sink: &mut impl FnMut(Decision, R),
) -> Result<u64> {
    let input = Input::new(files)?;
    let mut requests = input.read()?;
    let head = requests.head()?;
    let (config, model) = (Config::default(), Model::builtin());
    if head.whole {
        let requests = head.requests.iter().map(|request| &request.bytes);
        return Ok(offline::score_whole(&config, model, requests, view, sink)?.traces);
    }
    let bar = input.size().map_or_else(ProgressBar::hidden, ProgressBar::new);
    bar.set_style(ProgressStyle::with_template("reading {wide_bar} {percent}%")?);
    let (progress, mut session) = (requests.progress(), Session::new(&config, model));
    for request in head.requests.into_iter().map(Ok).chain(requests) {
        let request = request?;
        session.push(&request.bytes, view, sink).with_context(|| request.file.clone())?;
        bar.set_position(progress.bytes());
    }
    bar.finish_and_clear();
    Ok(session.finish(view, sink).traces)
}

fn copy(judged: &Judged<'_>, needs: Needs, catalogue: &Mutex<Catalogue>) -> Option<Sample> {
    let nodes = Some(judged.graph().nodes).filter(|nodes| nodes.len() <= MAX_SPANS)?.to_vec();
    let has_history = needs == Needs::History && judged.verdict().warm;
    let features = if has_history { judged.features().to_vec() } else { Vec::new() };
    let mut catalogue = catalogue.lock().expect("nothing below panics");
    let number = |node| {
        let (operation, next) = (judged.operation(node), catalogue.len());
        let named =
            || Operation { service: operation.service().into(), name: operation.name().into() };
        catalogue.entry(operation.key()).or_insert_with(|| (next, named())).0
    };
    Some(Sample { operations: (0..nodes.len()).map(number).collect(), nodes, features })
}

fn report_missing(labels: &Labels, found: &[bool]) {
    let missing: Vec<_> = labels.all().iter().zip(found).filter(|(_, found)| !**found).collect();
    if !missing.is_empty() {
        eprintln!("warning: {} of {} ids are not in the traces:", missing.len(), found.len());
        for (label, _) in missing.iter().take(IDS_SHOWN) {
            eprintln!("  {:032x}", label.trace_id);
        }
        if missing.len() > IDS_SHOWN {
            eprintln!("  and {} more", missing.len() - IDS_SHOWN);
        }
    }
}
