//! The trainer as a user runs it, on simulated traffic and a tiny BERT.
#![cfg(test)]

mod support;

use std::fs;
use std::process::Command;

use oddtrace_core::model::Model;
use oddtrace_sim::{Label, Simulation};
use tempfile::TempDir;

/// A folder with `shop.otlp`, `labels.csv`, a dozen anomalous ids in `ids.txt`, and `bert/`.
struct Desk(TempDir);

struct Outcome {
    succeeded: bool,
    /// Standard output, then standard error.
    text: String,
}

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        let mut shop = Simulation::shop(1);
        shop.traffic.rate = 8.0;
        let framed = |bytes: Vec<u8>| [&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat();
        desk.write("shop.otlp", shop.exports().flat_map(|it| framed(it.bytes)).collect::<Vec<_>>());
        let (mut labels, mut ids) = ("trace_id,label\n".to_owned(), Vec::new());
        for trace in shop.traces().filter(|trace| trace.truth.label != Label::Unclear) {
            let anomalous = trace.truth.label == Label::Anomalous;
            labels += &format!("{:032x},{anomalous}\n", trace.id);
            ids.extend(anomalous.then(|| format!("{:032x}\n", trace.id)));
        }
        desk.write("labels.csv", labels);
        desk.write(
            "ids.txt",
            ids.iter().step_by(ids.len() / 12).take(12).cloned().collect::<String>(),
        );
        fs::create_dir(desk.0.path().join("bert")).unwrap();
        support::write_tiny_bert(&desk.0.path().join("bert"));
        desk
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn run(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_oddtrace-train"));
        // Cargo sets a library path that a user would not have.
        command.args(arguments.split(' ')).current_dir(self.0.path()).env_remove("LD_LIBRARY_PATH");
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Outcome { succeeded: output.status.success(), text }
    }

    fn succeed(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert!(outcome.succeeded, "{}", outcome.text);
        outcome.text
    }
}

/// The percentages in a model's row of the held-out report: labels caught, and traffic flagged.
fn row(report: &str, model: &str) -> Vec<f64> {
    let line = report.lines().find(|line| line.starts_with(model)).unwrap();
    line.split(' ').filter_map(|word| word.strip_suffix('%')?.parse().ok()).collect()
}

#[test]
fn the_same_seed_gives_the_same_file_and_another_seed_another() {
    let desk = Desk::new();
    for command in [
        "gat shop.otlp --anomalous ids.txt --bert bert --max-traces 500",
        "tdad shop.otlp --anomalous ids.txt --bert bert --max-traces 500",
        "lstm shop.otlp --max-traces 500",
    ] {
        let [first, again, other] = [1, 1, 2].map(|seed| {
            desk.succeed(&format!("{command} --epochs 1 --seed {seed} --out model"));
            desk.read("model")
        });
        Model::from_bytes(&first).unwrap();
        assert!(first == again && first != other, "{command}");
    }
}

#[test]
fn a_dozen_labels_tune_a_model_that_does_not_collapse() {
    let report = Desk::new().succeed("gat shop.otlp --anomalous ids.txt --bert bert --out model");
    let tuned = row(&report, "fine-tuned");
    assert!(tuned[0] > 80.0 && tuned[1] < 5.0, "{report}");
    assert_eq!(row(&report, "built-in").len(), 2);
}

#[test]
fn labels_that_mean_nothing_are_said_to_give_no_better_model() {
    let desk = Desk::new();
    let labels = desk.text("labels.csv");
    let ids = labels.lines().filter_map(|line| line.strip_suffix(",false")).step_by(200);
    desk.write("ids.txt", ids.collect::<Vec<_>>().join("\n"));
    let report =
        desk.succeed("gat shop.otlp --anomalous ids.txt --bert bert --epochs 3 --out model");
    assert!(report.contains("no better than"), "{report}");
}

#[test]
fn tdad_learns_a_slow_service() {
    let report = Desk::new()
        .succeed("tdad shop.otlp --anomalous labels.csv --bert bert --epochs 15 --out model");
    let trained = row(&report, "tdad");
    assert!(trained[0] > 80.0 && trained[1] < 25.0, "{report}");
}

#[test]
fn an_id_that_is_not_in_the_traces_is_named() {
    let desk = Desk::new();
    let stranger = "00000000000000000000000000c0ffee";
    desk.write("ids.txt", desk.text("ids.txt") + stranger);
    let report = desk.succeed("lstm shop.otlp --anomalous ids.txt --epochs 1 --out model");
    assert!(report.contains("1 of 13 ids are not in the traces") && report.contains(stranger));
}

#[test]
fn bad_input_is_refused_with_its_cause_and_the_old_model_stays() {
    let desk = Desk::new();
    desk.write("model", "old");
    desk.write("strangers.txt", "00000000000000000000000000c0ffee");
    desk.write("one.txt", desk.text("ids.txt").lines().next().unwrap());
    for (arguments, cause) in [
        ("gat shop.otlp --anomalous strangers.txt --bert bert --out model", "no usable label"),
        ("tdad shop.otlp --anomalous one.txt --bert bert --out model", "too few usable labels"),
        ("gat shop.otlp --anomalous ids.txt --bert . --out model", "has no config.json"),
        ("gat shop.otlp --anomalous ids.txt --bert bert --prior 15 --out model", "below 1"),
        ("gat shop.otlp --out model", "--anomalous"),
        ("lstm nothing.otlp --out model", "nothing.otlp"),
        ("lstm shop.otlp --out no/folder/model", "cannot write no/folder/model"),
    ] {
        let outcome = desk.run(arguments);
        assert!(!outcome.succeeded && outcome.text.contains(cause), "{}", outcome.text);
        assert_eq!(desk.text("model"), "old");
    }
}

#[test]
fn the_protocol_writes_its_table_and_both_plots() {
    let desk = Desk::new();
    desk.succeed(
        "protocol --recording shop.otlp labels.csv --bert bert --seeds 1 --epochs 1 --out runs",
    );
    let table = desk.text("runs/table.md");
    for model in ["built-in", "gat", "tdad", "tdad, every name unseen", "lstm"] {
        assert!(table.contains(&format!("| shop | {model} | 1 |")), "{table}");
    }
    assert!(desk.text("runs/labelled-share.svg").contains(">gat on shop<"));
    assert!(desk.text("runs/layers.svg").contains(">tdad on shop<"));
}
