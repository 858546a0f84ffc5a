//! `oddtrace eval`, and the labels that `oddtrace simulate` writes for it.

use serde_json::Value;

use crate::support::{Folder, shared};

const EVAL: &str = "eval shop.otlp.zst --labels shop.csv";

fn simulated(options: &str) -> Folder {
    let folder = Folder::new();
    folder.ok(&format!("simulate --out shop.otlp.zst --labels shop.csv {options}"));
    folder
}

#[test]
fn the_seed_alone_decides_the_simulated_file() {
    let file =
        |seed| std::fs::read(simulated(&format!("--rate 1 --seed {seed}")).path("shop.otlp.zst"));
    assert!(file(1).unwrap() == file(1).unwrap() && file(1).unwrap() != file(2).unwrap());
}

#[test]
fn a_plain_fault_is_found_and_chance_does_not_find_it() {
    let folder = simulated("--rate 5");
    let figures: Value = folder.ok(&format!("{EVAL} --format json")).parse().unwrap();
    assert_eq!((&figures["incidents"], &figures["unscored"]), (&1.into(), &0.into()));
    assert!(figures["recall_at_1pct"].as_f64().unwrap() > 0.9);
    assert!(figures["rivals"]["random"]["recall_at_1pct"].as_f64().unwrap() < 0.2);
    assert!(folder.ok(EVAL).contains("markov"));
}

#[test]
fn a_missed_requirement_fails_the_run() {
    let folder = simulated("--rate 2");
    folder.ok(&format!("{EVAL} --require culprit_top1=1 --require flag_false_alarms=0.5"));
    let error =
        folder.fails(&format!("{EVAL} --require best_f1=1.1 --require flag_false_alarms>=0.5"));
    assert!(error.contains("below 1.1; flag_false_alarms is"), "{error}");
}

#[test]
fn labels_of_other_traces_are_an_error() {
    let folder = simulated("--rate 1");
    folder.write("shop.csv", "trace_id,label\n1,normal\n2,anomalous");
    assert!(folder.fails(EVAL).contains("none of these traces is in the input"));
}

#[test]
fn the_figures_agree_with_the_independent_grader() {
    let Some(grader) = shared("tools/grade.py") else { return };
    let folder = simulated("--rate 10 --duration 20m --random-faults");
    let scores = folder.write("scores.csv", folder.ok("score shop.otlp.zst --format csv"));
    let graded = std::process::Command::new("python3")
        .args([grader, scores, folder.path("shop.csv")])
        .output();
    let expected: Value = serde_json::from_slice(&graded.unwrap().stdout).unwrap();
    let figures: Value = folder.ok(&format!("{EVAL} --format json")).parse().unwrap();
    let flatten = |figures: &Value| {
        let mut all = figures.as_object().unwrap().clone();
        let by_fault = all.remove("recall_by_fault").unwrap();
        all.extend(by_fault.as_object().unwrap().clone());
        all
    };
    let figures = flatten(&figures);
    for (name, value) in flatten(&expected) {
        assert!(
            (figures[&name].as_f64().unwrap() - value.as_f64().unwrap()).abs() < 6e-4,
            "{name}"
        );
    }
}
