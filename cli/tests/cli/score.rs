//! `oddtrace score`.

use std::io::Read;

use oddtrace::input::SMALL_INPUT_SPANS;
use serde_json::Value;

use crate::support::*;

fn with_shop() -> Folder {
    let folder = Folder::new();
    folder.write("shop.otlp", framed(&shop(3.0)));
    folder
}

fn records(json: &str) -> Vec<Value> {
    json.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_summary_names_the_incident_and_its_culprit() {
    let summary = with_shop().ok("score shop.otlp");
    let incidents =
        summary.split_once("Incidents").unwrap().1.split_once("Worst traces").unwrap().0;
    assert!(incidents.lines().any(|row| row.contains("00:07:") && row.ends_with("payment")));
    assert!(!summary.contains('\u{1b}'), "no colours in a pipe");
}

#[test]
fn csv_and_json_agree_and_the_critical_path_adds_up() {
    let folder = with_shop();
    let csv = folder.ok("score shop.otlp --format csv");
    let records = records(&folder.ok("score shop.otlp --format json"));
    let mut rows = csv::Reader::from_reader(csv.as_bytes());
    let header = rows.headers().unwrap().clone();
    let rows: Vec<_> = rows.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), records.len());
    for (row, record) in rows.iter().zip(&records) {
        for (column, cell) in header.iter().zip(row) {
            match &record[column] {
                Value::Null => assert_eq!(cell, ""),
                Value::String(text) => assert_eq!(cell, text),
                other => assert_eq!(cell.parse::<Value>().unwrap(), *other),
            }
        }
        assert_eq!(record["explanation"].is_string(), record["anomalous"] == true);
        let path = record["critical_path"].as_array().unwrap();
        let total: f64 = path.iter().map(|part| part["ms"].as_f64().unwrap()).sum();
        assert!((total - record["duration_ms"].as_f64().unwrap()).abs() < 1e-6);
    }
}

#[test]
fn standard_input_scores_as_the_file_does() {
    let folder = with_shop();
    let file = std::fs::File::open(folder.path("shop.otlp")).unwrap();
    let piped = folder.command("score - --format csv").stdin(file).output().unwrap();
    assert!(piped.stdout == folder.ok("score shop.otlp --format csv").as_bytes());
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let folder = with_shop();
    for format in ["csv", "json"] {
        let mut child =
            folder.command(&format!("score shop.otlp --format {format}")).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn names_reach_no_terminal_as_escapes_and_no_spreadsheet_as_formulas() {
    let (folder, mut exports) = (Folder::new(), shop(3.0));
    rename(&mut exports, "=cmd\u{1b}[J\u{9b}\u{202e}");
    folder.write("in.otlp", framed(&exports));
    for format in ["table", "csv", "json"] {
        let output = folder.ok(&format!("score in.otlp --format {format}"));
        assert!(output.contains("=cmd") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
        assert!(!output.contains(",=") && !output.contains(",\"="));
    }
}

#[test]
fn too_little_history_is_said() {
    let folder = Folder::new();
    folder.write("one.otlp", framed(&[export("a", vec![span(1, 0)])]));
    assert!(folder.run("score one.otlp --format csv").stderr.contains("too little history"));
}

#[test]
fn a_large_input_is_streamed_and_disorder_is_reported() {
    let folder = Folder::new();
    let batch = |second: u64| {
        let in_trace = |at: u64| opentelemetry_proto::tonic::trace::v1::Span {
            span_id: (at + 1).to_be_bytes().into(),
            ..span((1 + second * 1000 + at / 10).into(), second)
        };
        export("a", (0..1000).map(in_trace).collect())
    };
    let seconds = SMALL_INPUT_SPANS as u64 / 1000 + 1;
    let mut exports: Vec<_> = (0..seconds).map(|second| batch(10 * second)).collect();
    folder.write("sorted.otlp", framed(&exports));
    exports.reverse();
    folder.write("reversed.otlp", framed(&exports));

    let (sorted, reversed) = (folder.run("score sorted.otlp"), folder.run("score reversed.otlp"));
    assert!(!sorted.stderr.contains("out of order"), "{}", sorted.stderr);
    assert!(reversed.stderr.contains("out of order"), "{}", reversed.stderr);
    assert!(
        sorted.stdout.starts_with("50,100 traces") && reversed.stdout.starts_with("50,100 traces")
    );
}

#[test]
fn a_collector_config_decides_what_is_kept() {
    let folder = with_shop();
    folder.write(
        "collector.yaml",
        "\u{feff}
        processors:
          batch: {}
          anomaly/all: {mode: sample, keep: {normal_ratio: '${env:ODDTRACE_UNSET:-1}'}}
          anomaly/typo: {min_scor: 1}
        connectors:
          anomaly:
            kept: [traces/out]
            keep: {normal_ratio: 0, min_per_minute: 0, errors: false}
            rules: [{name: probes, when: 'span.name == \"ping\"', ratio: 0}]",
    );
    let command = "score shop.otlp --format json --config collector.yaml";
    let all = records(&folder.ok(&format!("{command} --component anomaly/all")));
    assert!(all.iter().all(|record| record["kept"] == true));

    let strict = folder.run(&format!("{command} --component connectors.anomaly"));
    assert!(records(&strict.stdout).iter().all(|record| record["kept"] == record["anomalous"]));
    assert!(strict.stderr.contains("`rules` were not evaluated"), "{}", strict.stderr);

    assert!(folder.fails(command).contains("--component: processors.anomaly/all, "));
    let typo = folder.fails(&format!("{command} --component anomaly/typo"));
    assert!(typo.contains("collector.yaml: processors.anomaly/typo: min_scor"), "{typo}");
}

#[test]
fn completions_know_the_options() {
    assert!(Folder::new().ok("completions bash").contains("--endpoint"));
}
