//! Scores over time, as a heat map.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::terminal::timestamp;

const SECOND: u64 = 1_000_000_000;

/// Rows of scores from 0 to 1.
const BANDS: usize = 20;
const MOST_COLUMNS: u64 = 200;

/// With more slots than this, adjacent ones are joined.
const MOST_SLOTS: usize = 4096;

const TICK_SECONDS: [u64; 14] =
    [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 86_400, 604_800, 2_592_000];
const MOST_TICKS: u64 = 12;

const LEFT: f64 = 36.0;
const WIDTH: f64 = 1080.0;
const TOP: f64 = 36.0;
const HEIGHT: f64 = 140.0;

type Slots = BTreeMap<u64, [u64; BANDS]>;

#[derive(Debug, Default)]
pub struct Timeline {
    /// By time shifted right by `shift`.
    slots: Slots,
    shift: u32,
}

/// An incident's place on the time axis.
pub struct Marker {
    pub number: usize,
    pub first: u64,
    pub last: u64,
}

fn join(slots: &Slots, shift: u32) -> Slots {
    let mut joined = Slots::new();
    for (slot, counts) in slots {
        let sums = joined.entry(slot >> shift).or_default();
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    joined
}

/// Moves badges apart until none covers another.
fn spread(wanted: impl Iterator<Item = f64>) -> Vec<f64> {
    const APART: f64 = 22.0;
    let mut places: Vec<f64> = wanted.collect();
    let mut order: Vec<usize> = (0..places.len()).collect();
    order.sort_by(|&a, &b| places[a].total_cmp(&places[b]));
    let mut free_from = LEFT;
    for (rank, &at) in order.iter().enumerate() {
        let room_for_the_rest = LEFT + WIDTH - APART * (order.len() - 1 - rank) as f64;
        places[at] = places[at].min(room_for_the_rest).max(free_from);
        free_from = places[at] + APART;
    }
    places
}

impl Timeline {
    pub fn add(&mut self, time: u64, score: f32) {
        let band = ((score * BANDS as f32) as usize).min(BANDS - 1);
        self.slots.entry(time >> self.shift).or_default()[band] += 1;
        while self.slots.len() > MOST_SLOTS {
            (self.slots, self.shift) = (join(&self.slots, 1), self.shift + 1);
        }
    }

    pub fn render(&self, (first, last): (u64, u64), min_score: f32, markers: &[Marker]) -> Markup {
        let length = (last - first).max(SECOND);
        let shift = ((length / MOST_COLUMNS).ilog2() + 1).max(self.shift);
        let columns = join(&self.slots, shift - self.shift);
        let (from, to) = (first >> shift, first.saturating_add(length) >> shift);
        let step = WIDTH / (to - from + 1) as f64;
        let x = |time: u64| {
            LEFT + step * (time.clamp(first, last) - (from << shift)) as f64
                / (1u64 << shift) as f64
        };
        let y = |score: f32| TOP + HEIGHT * f64::from(1.0 - score);
        let fullest = columns.range(from..=to).flat_map(|(_, counts)| counts).max().unwrap_or(&1);
        let shade = |count: u64| 0.22 + 0.78 * (count as f64).ln() / (*fullest as f64 + 1.0).ln();

        let tick = TICK_SECONDS.into_iter().map(|s| s * SECOND).find(|t| length / t < MOST_TICKS);
        let tick = tick.unwrap_or(length / MOST_TICKS);
        let format = match tick / SECOND {
            ..60 => "%T",
            60..10_800 => "%R",
            _ => "%b %-d %R",
        };
        let badges = spread(markers.iter().map(|marker| x(marker.first).midpoint(x(marker.last))));
        let round = |value: f64| format!("{value:.1}");
        html! {
            svg.timeline viewBox="0 0 1140 200" role="img" aria-label="Scores over time" {
                @for (marker, badge) in markers.iter().zip(badges) {
                    @let (left, right) = (x(marker.first), x(marker.last));
                    rect.spell x=(round(left - 1.0)) y=(TOP - 2.0) width=(round(right - left + 2.0)) height=(HEIGHT + 2.0) {}
                    a href={ "#incident-" (marker.number) } {
                        line.leader x1=(round(badge)) y1="13" x2=(round(left.midpoint(right))) y2=(TOP - 2.0) {}
                        circle.badge cx=(round(badge)) cy="13" r="10" {}
                        text.badge x=(round(badge)) y="17" { (marker.number) }
                    }
                }
                @for (column, counts) in columns.range(from..=to) {
                    @for (band, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                        @let low = band as f32 / BANDS as f32;
                        rect.odd[low >= min_score]
                            x=(round(LEFT + step * (column - from) as f64))
                            y=(round(y(low) - HEIGHT / BANDS as f64))
                            width=(round(step - 0.6)) height=(round(HEIGHT / BANDS as f64 - 0.6))
                            opacity=(format!("{:.2}", shade(count))) {}
                    }
                }
                line.threshold x1=(LEFT) x2=(LEFT + WIDTH) y1=(round(y(min_score))) y2=(round(y(min_score))) {}
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(0.0)) y2=(y(0.0)) {}
                @for score in [0.0, min_score, 1.0] {
                    text.score x=(LEFT - 8.0) y=(round(y(score) + 4.0)) { (score) }
                }
                @for time in (first.div_ceil(tick)..=last / tick).map(|index| index * tick) {
                    line x1=(round(x(time))) x2=(round(x(time))) y1=(y(0.0)) y2=(y(0.0) + 5.0) {}
                    text x=(round(x(time))) y=(y(0.0) + 19.0) { (timestamp(time).strftime(format).to_string()) }
                }
            }
        }
    }
}
