//! Files that say which traces are anomalous: a table of labels, or a list of ids.

mod sheet;

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use sheet::{Row, Sheet};

const ID_HEADINGS: [&str; 3] = ["traceid", "trace", "id"];
const LABEL_HEADINGS: [&str; 5] = ["label", "anomalous", "anomaly", "isanomalous", "isanomaly"];
const ANOMALOUS: [&str; 8] = ["anomalous", "anomaly", "abnormal", "true", "yes", "y", "1", "1.0"];
const NORMAL: [&str; 7] = ["normal", "ok", "false", "no", "n", "0", "0.0"];

/// What a file says of one trace. A column that is not there is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Label {
    /// The trace id, read big-endian.
    pub trace_id: u128,
    /// Anomalous, or normal.
    pub anomalous: bool,
    /// Names the group of traces that one fault touched.
    pub incident: String,
    /// The kind of fault.
    pub fault: String,
    /// The service at fault.
    pub service: String,
}

/// A file of labels or ids that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct LabelError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What can be wrong with a file of labels or ids. Lines count from 1.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Problem {
    #[error("{0}")]
    Io(std::io::Error),
    #[error("it is not text; save a spreadsheet as CSV")]
    NotText,
    #[error("no labels found: expected a header with the columns trace_id and label, then rows")]
    NoLabels,
    #[error("no trace ids found: expected one a line, in hex")]
    NoIds,
    #[error("line {line}: {value:?} is not a trace id of up to 32 hex digits")]
    BadId { line: u64, value: String },
    #[error(
        "line {line}: a spreadsheet has turned the id into the number {value}; import the column as text"
    )]
    RoundedId { line: u64, value: String },
    #[error("line {line}: the label {value:?} is neither `anomalous` nor `normal`")]
    BadLabel { line: u64, value: String },
    #[error("line {line}: trace {trace_id:032x} is labelled both anomalous and normal")]
    Contradiction { line: u64, trace_id: u128 },
}

/// Labelled traces in the order of their file, each once.
#[derive(Debug, Clone, Default)]
pub struct Labels {
    labels: Vec<Label>,
    positions: HashMap<u128, usize>,
}

impl Labels {
    /// Reads a table with the columns `trace_id` and `label`, and maybe `incident`, `fault` and
    /// `service`. A row with an empty label is left out.
    pub fn read(path: &Path) -> Result<Self, LabelError> {
        read(path, |sheet| match Columns::find(sheet) {
            Some((columns @ Columns { label: Some(_), .. }, rows)) => columns.labels(rows),
            _ => Ok(Self::default()),
        })
        .and_then(|labels| labels.or_fail(path, Problem::NoLabels))
    }

    /// Reads the ids of anomalous traces, one a line. Of a table of labels it takes the anomalous.
    pub fn read_ids(path: &Path) -> Result<Self, LabelError> {
        read(path, |sheet| {
            let Some((columns, rows)) = Columns::find(sheet) else { return Ok(Self::default()) };
            let mut anomalous = Self::default();
            for label in columns.labels(rows)?.labels.into_iter().filter(|label| label.anomalous) {
                anomalous.add(label, 0)?;
            }
            Ok(anomalous)
        })
        .and_then(|labels| labels.or_fail(path, Problem::NoIds))
    }

    /// All labels.
    pub fn all(&self) -> &[Label] {
        &self.labels
    }

    /// Where in [`all`](Self::all) a trace is. An id of 64 bits, as logs often have it, also
    /// stands for a longer one that ends in it.
    pub fn position(&self, trace_id: u128) -> Option<usize> {
        let low_half = u128::from(trace_id as u64);
        self.positions.get(&trace_id).or_else(|| self.positions.get(&low_half)).copied()
    }

    fn add(&mut self, label: Label, line: u64) -> Result<(), Problem> {
        match self.positions.entry(label.trace_id) {
            Entry::Vacant(entry) => {
                entry.insert(self.labels.len());
                self.labels.push(label);
            }
            Entry::Occupied(entry) if self.labels[*entry.get()].anomalous != label.anomalous => {
                return Err(Problem::Contradiction { line, trace_id: label.trace_id });
            }
            Entry::Occupied(_) => {}
        }
        Ok(())
    }

    fn or_fail(self, path: &Path, problem: Problem) -> Result<Self, LabelError> {
        if self.labels.is_empty() {
            Err(LabelError { path: path.into(), problem })
        } else {
            Ok(self)
        }
    }
}

fn read(
    path: &Path,
    parse: impl FnOnce(&Sheet) -> Result<Labels, Problem>,
) -> Result<Labels, LabelError> {
    (Sheet::read(path).and_then(|sheet| parse(&sheet)))
        .map_err(|problem| LabelError { path: path.into(), problem })
}

#[derive(Debug, Default)]
struct Columns {
    id: usize,
    label: Option<usize>,
    incident: Option<usize>,
    fault: Option<usize>,
    service: Option<usize>,
}

impl Columns {
    /// The columns and the rows below the header. Whatever stands above them is a title.
    fn find(sheet: &Sheet) -> Option<(Self, &[Row])> {
        // Loosely, so that a mistyped id is reported and not taken for a title.
        let is_id = |cell: &str| {
            let digits = cell.bytes().filter(u8::is_ascii_hexdigit).count();
            digits >= 12 && cell.len() <= digits + 6 && !cell.contains([' ', ':'])
        };
        for (at, row) in sheet.rows.iter().enumerate() {
            if let Some(columns) = Self::from_header(row) {
                return Some((columns, &sheet.rows[at + 1..]));
            }
            if let Some(id) = row.cells.iter().position(|cell| is_id(cell) || is_rounded(cell)) {
                let [label, incident, fault, service] = [1, 2, 3, 4].map(|step| Some(id + step));
                let label = label.filter(|&at| parse_label(row.cell(at)).is_some());
                return Some((Self { id, label, incident, fault, service }, &sheet.rows[at..]));
            }
        }
        None
    }

    fn from_header(row: &Row) -> Option<Self> {
        let plain = |cell: &String| cell.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
        let headings: Vec<String> = row.cells.iter().map(plain).collect();
        let column = |names: &[&str]| {
            names.iter().find_map(|name| headings.iter().position(|heading| heading == name))
        };
        Some(Self {
            id: column(&ID_HEADINGS)?,
            label: column(&LABEL_HEADINGS),
            incident: column(&["incident", "incidentid"]),
            fault: column(&["fault", "faulttype", "faultkind"]),
            service: column(&["service", "servicename"]),
        })
    }

    fn labels(&self, rows: &[Row]) -> Result<Labels, Problem> {
        let mut labels = Labels::default();
        for row in rows {
            let cell = |column: Option<usize>| column.map_or("", |at| row.cell(at));
            let (line, label) = (row.line, self.label.map_or("anomalous", |at| row.cell(at)));
            let anomalous = match parse_label(label) {
                Some(anomalous) if self.label.is_some() => anomalous,
                _ if label.is_empty() || Self::from_header(row).is_some() => continue,
                Some(anomalous) => anomalous,
                None => return Err(Problem::BadLabel { line, value: label.into() }),
            };
            let trace_id = parse_id(row.cell(self.id), line)?;
            let [incident, fault, service] =
                [self.incident, self.fault, self.service].map(|column| cell(column).into());
            labels.add(Label { trace_id, anomalous, incident, fault, service }, line)?;
        }
        Ok(labels)
    }
}

fn parse_label(cell: &str) -> Option<bool> {
    let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    among(&ANOMALOUS).then_some(true).or_else(|| among(&NORMAL).then_some(false))
}

fn parse_id(cell: &str, line: u64) -> Result<u128, Problem> {
    // A spreadsheet keeps text as text behind an apostrophe, or as ="…".
    let digits = cell.trim_matches(['\'', '=', '"']).trim_start_matches("0x").replace('-', "");
    match u128::from_str_radix(&digits, 16) {
        Ok(id) if digits.len() <= 32 && !digits.starts_with('+') => Ok(id),
        _ if is_rounded(cell) => Err(Problem::RoundedId { line, value: cell.into() }),
        _ => Err(Problem::BadId { line, value: cell.into() }),
    }
}

fn is_rounded(cell: &str) -> bool {
    cell.to_ascii_uppercase().contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok()
}
