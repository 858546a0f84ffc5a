//! The table and the plots of a set of runs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::GIVEN;
use super::grade::Run;
use super::plot::{self, Panel, Point};
use crate::{fit, tdad};

pub fn write(runs: &[Run], folder: &Path) -> Result<()> {
    let usual_layers = |run: &Run| run.layers == 0 || run.layers == tdad::PAPER.layers;
    let by_given = panels(runs.iter().filter(|run| usual_layers(run)), |run| run.given);
    let by_layers = panels(runs.iter().filter(|run| run.given == GIVEN), |run| run.layers);
    let table = table(runs.iter().filter(|run| run.given == GIVEN && usual_layers(run)));
    print!("{table}");
    let files = [
        ("table.md", Some(table)),
        ("labelled-share.svg", plot::draw(&by_given, "training anomalies labelled (%)")),
        ("layers.svg", plot::draw(&by_layers, "attention layers")),
    ];
    for (name, text) in files {
        let (path, Some(text)) = (folder.join(name), text) else { continue };
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The runs with each key, in the order in which the keys first come.
fn group<'a, K: PartialEq>(
    runs: impl IntoIterator<Item = &'a Run>,
    key: impl Fn(&'a Run) -> K,
) -> Vec<Vec<&'a Run>> {
    let mut groups: Vec<Vec<&Run>> = Vec::new();
    for run in runs {
        match groups.iter_mut().find(|group| key(group[0]) == key(run)) {
            Some(group) => group.push(run),
            None => groups.push(vec![run]),
        }
    }
    groups
}

/// The mean and the sample standard deviation.
fn spread(runs: &[&Run], figure: fn(&Run) -> f64) -> (f64, f64) {
    let mean = fit::mean(runs.iter().map(|run| figure(run)));
    let squares: f64 = runs.iter().map(|run| (figure(run) - mean).powi(2)).sum();
    (mean, (squares / (runs.len() - 1).max(1) as f64).sqrt())
}

fn table<'a>(runs: impl Iterator<Item = &'a Run>) -> String {
    let mut text = "| recording | model | runs | precision | recall | F1 | best F1 | recall at 1% \
                    | µs a trace |\n|---|---|--:|--:|--:|--:|--:|--:|--:|\n"
        .to_owned();
    let recordings = group(runs, |run| &run.recording);
    for runs in recordings.into_iter().flat_map(|runs| group(runs, |run| &run.model)) {
        let mean = |figure| spread(&runs, figure).0;
        let (f1, deviation) = spread(&runs, |run| run.f1);
        text += &format!(
            "| {} | {} | {} | {:.3} | {:.3} | {f1:.3} ± {deviation:.3} | {:.3} | {:.3} | {:.1} |\n",
            runs[0].recording.replace('|', "\\|"),
            runs[0].model,
            runs.len(),
            mean(|run| run.precision),
            mean(|run| run.recall),
            mean(|run| run.best_f1),
            mean(|run| run.recall_at_1pct),
            mean(|run| run.microseconds),
        );
    }
    text
}

/// One panel for each model and recording that was run at several values of `x`.
fn panels<'a>(runs: impl Iterator<Item = &'a Run>, x: fn(&Run) -> usize) -> Vec<Panel> {
    let point = |runs: Vec<&Run>| Point {
        x: x(runs[0]),
        figures: [
            spread(&runs, |run| run.precision),
            spread(&runs, |run| run.recall),
            spread(&runs, |run| run.f1),
        ],
    };
    let panel = |mut runs: Vec<&'a Run>| {
        runs.sort_by_key(|run| x(run));
        let title = format!("{} on {}", runs[0].model, runs[0].recording);
        Panel { title, points: group(runs, x).into_iter().map(point).collect() }
    };
    let groups = group(runs, |run| (&run.model, &run.recording));
    groups.into_iter().map(panel).filter(|panel| panel.points.len() > 1).collect()
}
