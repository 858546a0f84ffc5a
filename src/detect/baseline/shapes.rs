//! Which sets of children a call has had, and what is odd about a given set.

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use super::surge::Surge;
use crate::detect::math::surprise;

/// Children are bits of a `u64`. Further ones still change a shape, but cannot be named.
const MOST_CHILDREN: usize = 64;
const MOST_SHAPES: usize = 64;
/// Rare shapes give way at each commit, so that new ones can be counted.
const SHAPES_KEPT: usize = 48;
/// A shape that lacks a child which this share of calls has may be an early return.
const USUAL_SHARE: f32 = 0.5;
/// The most that one outage adds to a shape, as a share of all that was learned.
const KEPT_OF_AN_OUTAGE: f32 = 0.002;
/// A count that has decayed below this is forgotten.
const FORGOTTEN: f32 = 0.01;

/// A child operation that a shape has or lacks against habit.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize, Zeroable)]
pub(in crate::detect) struct OddChild {
    pub operation: u64,
    /// The share of calls that have this child.
    pub share: f32,
    pub surprise: f32,
}

/// What is odd about one set of children.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize, Zeroable)]
pub(in crate::detect) struct Oddity {
    /// Of a set this rare or rarer.
    pub surprise: f32,
    /// The most usual child that it lacks.
    pub missing: OddChild,
    /// The rarest child that it has.
    pub added: OddChild,
    /// How much commoner it has just become, in log terms, if it lacks a usual child.
    pub surge: f32,
    /// Whether the set is all but unknown.
    pub unseen: bool,
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
struct Count {
    learned: f32,
    pending: f32,
}

#[derive(Debug, Serialize, Deserialize)]
struct Shape {
    hash: u64,
    children: u64,
    count: Count,
    oddity: Oddity,
    surge: Surge,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Shapes {
    /// Commonest first.
    shapes: Vec<Shape>,
    children: Vec<(u64, Count)>,
    /// Calls whose shape is not in `shapes`.
    untracked: Count,
    total: f32,
}

/// A set of children that was looked up, ready to be counted.
pub(super) struct Found {
    index: Option<usize>,
    children: u64,
    pub oddity: Oddity,
}

impl Oddity {
    /// What is left of it when absent children may simply not have arrived.
    #[inline]
    pub fn without_missing(self) -> Self {
        let surprise = self.surprise.min(self.added.surprise);
        Self { surprise, missing: OddChild::default(), surge: 0.0, ..self }
    }
}

impl Count {
    fn commit(&mut self, keep: f32) {
        self.learned = self.learned * keep + std::mem::take(&mut self.pending);
    }
}

fn has(children: u64, slot: usize) -> bool {
    slot < MOST_CHILDREN && children >> slot & 1 == 1
}

impl Shapes {
    /// Looks up the set of operation keys `children`, whose order-free hash is `hash`.
    #[inline]
    pub fn find(&mut self, hash: u64, children: impl Iterator<Item = u64>) -> Found {
        if let Some(index) = self.shapes.iter().position(|shape| shape.hash == hash) {
            let Shape { children, oddity, ref mut surge, .. } = self.shapes[index];
            surge.count();
            return Found { index: Some(index), children, oddity };
        }
        let children = children.filter_map(|key| self.slot(key)).fold(0, |set, at| set | 1 << at);
        Found { index: None, children, oddity: self.assess(children, 0.0) }
    }

    #[inline]
    pub fn add(&mut self, hash: u64, found: &Found) {
        let Found { index, children, oddity } = *found;
        if let Some(index) = index {
            self.shapes[index].count.pending += 1.0;
        } else if self.shapes.len() < MOST_SHAPES {
            let count = Count { learned: 0.0, pending: 1.0 };
            self.shapes.push(Shape { hash, children, count, oddity, surge: Surge::default() });
        } else {
            self.untracked.pending += 1.0;
            count_children(&mut self.children, children, 1.0);
        }
    }

    /// Lets `seconds` pass, and finds the shapes that are suddenly common.
    pub fn age(&mut self, seconds: u64) {
        if self.shapes.len() < 2 {
            return;
        }
        let surging = self.shapes.iter().any(|shape| shape.oddity.surge > 1.0);
        let all =
            Surge::age_all(self.shapes.iter_mut().map(|shape| &mut shape.surge), seconds, surging);
        for Shape { oddity, surge, .. } in &mut self.shapes {
            let cut_short = oddity.missing.share > USUAL_SHARE;
            oddity.surge = if cut_short { surge.against(&all) } else { 0.0 };
        }
    }

    /// How many different children the call has been seen with.
    pub fn known_children(&self) -> usize {
        self.children.len()
    }

    pub fn commit(&mut self, keep: f32) {
        for shape in &mut self.shapes {
            count_children(&mut self.children, shape.children, shape.count.pending);
            shape.count.commit(keep);
        }
        self.untracked.commit(keep);
        self.shapes.retain(|shape| shape.count.learned >= FORGOTTEN);
        self.shapes.sort_by(|a, b| b.count.learned.total_cmp(&a.count.learned));
        let rare = self.shapes.drain(self.shapes.len().min(SHAPES_KEPT)..);
        self.untracked.learned += rare.map(|shape| shape.count.learned).sum::<f32>();
        self.children.iter_mut().for_each(|(_, count)| count.commit(keep));
        let tracked: f32 = self.shapes.iter().map(|shape| shape.count.learned).sum();
        self.total = tracked + self.untracked.learned;
        for index in 0..self.shapes.len() {
            let Shape { children, count, oddity: Oddity { surge, .. }, .. } = self.shapes[index];
            self.shapes[index].oddity = Oddity { surge, ..self.assess(children, count.learned) };
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.shapes.capacity() * size_of::<Shape>()
            + self.children.capacity() * size_of::<(u64, Count)>()
    }

    /// Drops what is pending, but for a few of each shape: next time it is rare, not unheard of.
    pub fn discard(&mut self) {
        for shape in &mut self.shapes {
            shape.count.pending = shape.count.pending.min(KEPT_OF_AN_OUTAGE * self.total);
        }
        self.children.iter_mut().for_each(|(_, count)| count.pending = 0.0);
        self.untracked.pending = 0.0;
    }

    /// The child's bit, taking a free or forgotten one if it is new.
    fn slot(&mut self, key: u64) -> Option<usize> {
        let mut slots = self.children.iter().take(MOST_CHILDREN);
        if let Some(known) = slots.position(|&(known, _)| known == key) {
            return Some(known);
        }
        if self.children.len() < MOST_CHILDREN {
            self.children.push((key, Count::default()));
            return Some(self.children.len() - 1);
        }
        let in_use = self.shapes.iter().fold(0, |set, shape| set | shape.children);
        let forgotten = |count: Count| count.learned + count.pending < FORGOTTEN;
        let free =
            (0..MOST_CHILDREN).find(|&at| !has(in_use, at) && forgotten(self.children[at].1))?;
        self.children[free] = (key, Count::default());
        Some(free)
    }

    fn assess(&self, children: u64, count: f32) -> Oddity {
        // Things seen once stand for things not yet seen, so a call that is always new is no news.
        let as_rare = |counts: &mut dyn Iterator<Item = f32>, count: f32| -> f32 {
            counts.filter(|&other| other <= count.max(1.0)).sum()
        };
        let rare_shapes = as_rare(&mut self.shapes.iter().map(|shape| shape.count.learned), count);
        let mut oddity = Oddity {
            surprise: surprise(rare_shapes + self.untracked.learned, self.total),
            unseen: count < 3.0,
            ..Oddity::default()
        };
        let counted = |present: bool| {
            let slots = self.children.iter().enumerate();
            slots
                .filter(move |&(at, _)| has(children, at) == present)
                .map(|(_, &(key, count))| (key, count.learned))
        };
        let share = |count: f32| (count / self.total.max(1.0)).min(1.0);
        if let Some((operation, count)) = counted(false).max_by(|a, b| a.1.total_cmp(&b.1)) {
            let surprise = surprise((self.total - count).max(0.0), self.total);
            oddity.missing = OddChild { operation, share: share(count), surprise };
        }
        if let Some((operation, count)) = counted(true).min_by(|a, b| a.1.total_cmp(&b.1)) {
            let rare = as_rare(&mut self.children.iter().map(|(_, count)| count.learned), count);
            oddity.added =
                OddChild { operation, share: share(count), surprise: surprise(rare, self.total) };
        }
        oddity
    }
}

fn count_children(children: &mut [(u64, Count)], set: u64, calls: f32) {
    for (slot, (_, count)) in children.iter_mut().enumerate() {
        count.pending += if has(set, slot) { calls } else { 0.0 };
    }
}
