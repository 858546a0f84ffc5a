//! Columns of text for a terminal.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, style};

use crate::terminal::printable;

pub struct Table {
    alignments: Vec<Alignment>,
    /// The header first. A row may have a line of its own below it.
    rows: Vec<(Vec<String>, Option<String>)>,
}

impl Table {
    /// A heading that starts with `>` is of a column aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        let alignment =
            |h: &&str| if h.starts_with('>') { Alignment::Right } else { Alignment::Left };
        let header = headings.iter().map(|h| h.trim_start_matches('>').into()).collect();
        Self { alignments: headings.iter().map(alignment).collect(), rows: vec![(header, None)] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>, below: Option<&str>) {
        let cells = cells.into_iter().map(|cell| printable(&cell).into()).collect();
        self.rows.push((cells, below.map(|line| printable(line).into())));
    }

    pub fn write(&self, title: &str, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "\n{}", style(title).bold())?;
        let width = |at: usize| self.rows.iter().map(|row| measure_text_width(&row.0[at])).max();
        let widths: Vec<_> = (0..self.alignments.len()).filter_map(width).collect();
        for (index, (cells, below)) in self.rows.iter().enumerate() {
            let padded: Vec<_> = (cells.iter().zip(&widths).zip(&self.alignments))
                .map(|((cell, &width), &alignment)| pad_str(cell, width, alignment, None))
                .collect();
            let line = padded.join("  ");
            let line = style(line.trim_end());
            writeln!(out, "  {}", if index == 0 { line.dim() } else { line })?;
            if let Some(below) = below {
                writeln!(out, "      {}", style(below).cyan())?;
            }
        }
        Ok(())
    }
}
