//! Places a call graph in columns. A service stands right of its callers and near them, and calls
//! that skip a column pass between its boxes, in one lane for each callee.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

pub const BOX_WIDTH: f64 = 176.0;
pub const BOX_HEIGHT: f64 = 28.0;
const GAP: f64 = 84.0;
const BOX_ROW: f64 = 44.0;
const LANE_ROW: f64 = 8.0;
const MARGIN: f64 = 10.0;

/// Calls by caller and callee.
pub type Edges<'a> = BTreeMap<(&'a str, &'a str), u64>;

pub struct Layout<'a> {
    pub width: f64,
    pub height: f64,
    columns: BTreeMap<&'a str, usize>,
    /// The middle of a service's box in its own column, and of its lane in those before.
    heights: BTreeMap<(usize, &'a str), f64>,
}

fn left(column: usize) -> f64 {
    1.0 + (BOX_WIDTH + GAP) * column as f64
}

fn columns<'a>(services: &[&'a str], edges: &Edges<'a>) -> BTreeMap<&'a str, usize> {
    let (mut waiting, mut columns) = (BTreeSet::from_iter(services), BTreeMap::new());
    for column in 0..services.len() {
        let awaited =
            |callee| waiting.iter().filter_map(|&&c| edges.get(&(c, callee))).sum::<u64>();
        // In a cycle every service awaits a caller, and the least called goes first.
        let least = waiting.iter().map(|&&service| awaited(service)).min();
        let ready = waiting.iter().filter(|&&&service| Some(awaited(service)) == least);
        columns.extend(ready.map(|&&service| (service, column)));
        waiting.retain(|&service| !columns.contains_key(service));
    }
    columns
}

impl<'a> Layout<'a> {
    pub fn new(services: &[&'a str], edges: &Edges<'a>) -> Self {
        let columns = columns(services, edges);
        let count = columns.values().max().map_or(1, |last| last + 1);
        // For each box and lane, those in the column before that lead into it.
        let mut slots = vec![BTreeMap::<&str, Vec<&str>>::new(); count];
        for (&service, &column) in &columns {
            slots[column].entry(service).or_default();
        }
        for &(caller, callee) in edges.keys() {
            let crossed = slots.iter_mut().take(columns[callee] + 1).skip(columns[caller] + 1);
            for (step, slots) in crossed.enumerate() {
                slots.entry(callee).or_default().push(if step == 0 { caller } else { callee });
            }
        }

        let row = |column, name: &str| if columns[name] == column { BOX_ROW } else { LANE_ROW };
        let depth = |at: usize| slots[at].keys().map(|name| row(at, name)).sum::<f64>();
        let height = (0..count).map(depth).fold(0.0, f64::max) + MARGIN;
        let mut heights = BTreeMap::new();
        for (column, slots) in slots.iter().enumerate() {
            let mut order: Vec<&str> = slots.keys().copied().collect();
            order.sort_by_cached_key(|name| {
                let sum: f64 = slots[name].iter().map(|&from| heights[&(column - 1, from)]).sum();
                (sum / slots[name].len().max(1) as f64) as u64
            });
            let mut top = (height + MARGIN - depth(column)) / 2.0;
            for name in order {
                heights.insert((column, name), top + row(column, name) / 2.0);
                top += row(column, name);
            }
        }
        Self { width: left(count - 1) + BOX_WIDTH + MARGIN, height, columns, heights }
    }

    /// The top left corner of a service's box.
    pub fn corner(&self, service: &'a str) -> (f64, f64) {
        let column = self.columns[service];
        (left(column), self.heights[&(column, service)] - BOX_HEIGHT / 2.0)
    }

    /// An SVG path. A call that closes a cycle runs straight back.
    pub fn path(&self, caller: &'a str, callee: &'a str) -> String {
        let (from, to) = (self.columns[caller], self.columns[callee]);
        let (mut x, mut y) = (left(from) + BOX_WIDTH, self.heights[&(from, caller)]);
        let mut path = format!("M{x} {y}");
        for column in (from + 1).min(to)..=to {
            let (next_x, next_y) = (left(column), self.heights[&(column, callee)]);
            let (out, back) = (x + GAP / 2.0, next_x - GAP / 2.0);
            // Writing to a string cannot fail.
            let _ = write!(path, "H{x}C{out} {y} {back} {next_y} {next_x} {next_y}");
            (x, y) = (next_x + BOX_WIDTH, next_y);
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_come_first_even_in_a_cycle_and_a_long_call_gets_a_lane() {
        let edges =
            [(("web", "api"), 9), (("api", "db"), 9), (("web", "db"), 5), (("db", "web"), 1)];
        let layout = Layout::new(&["db", "api", "web"], &edges.into());
        assert_eq!(layout.columns, [("web", 0), ("api", 1), ("db", 2)].into());
        assert!(
            (layout.heights[&(1, "db")] - layout.heights[&(1, "api")]).abs() > BOX_HEIGHT / 2.0
        );
        assert_eq!(layout.path("db", "web").matches('C').count(), 1);
    }
}
