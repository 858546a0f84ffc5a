//! A text file as rows of cells, whichever program saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Problem;

/// In order of preference when they occur equally often.
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) struct Sheet {
    /// Without empty rows and `#` comments.
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// East Asian keyboards type full-width digits, letters and commas.
fn narrow(c: char) -> char {
    if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
}

impl Sheet {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| encoding_rs_io::DecodeReaderBytes::new(file).read_to_end(&mut bytes))
            .map_err(Problem::Io)?;
        if bytes.contains(&0) {
            return Err(Problem::NotText);
        }
        // The csv crate's line numbers are off after `\r\n`.
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let text: String = text.chars().map(narrow).collect();
        let lines_with = |byte: &u8| text.lines().filter(|l| l.as_bytes().contains(byte)).count();
        let delimiter = DELIMITERS.into_iter().rev().max_by_key(lines_with).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());

        let (mut rows, mut record) = (Vec::new(), csv::StringRecord::new());
        while reader.read_record(&mut record).map_err(|error| Problem::Io(error.into()))? {
            let end = reader.position();
            let line = end.line() - u64::from(text[..end.byte() as usize].ends_with('\n'));
            let padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}' | '\u{200b}');
            let cells: Vec<String> =
                record.iter().map(|c| c.trim_matches(padding).into()).collect();
            let comment = cells[0].starts_with('#') && (cells[0] != "#" || cells.len() == 1);
            if !comment && cells.iter().any(|cell| !cell.is_empty()) {
                rows.push(Row { line, cells });
            }
        }
        Ok(Self { rows })
    }
}
