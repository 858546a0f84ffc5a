//! Many span graphs as one.

use tch::Tensor;

use super::floats;
use crate::sample::Sample;

pub struct Forest {
    /// Each span's parent; a top is its own.
    parents: Tensor,
    parent_list: Vec<i64>,
    /// Added to the logits of a span's edges to and from its parent: a top has none.
    pub absent: Tensor,
    /// Spans in each trace.
    lengths: Tensor,
}

impl Forest {
    pub fn new(samples: &[&Sample]) -> Self {
        let (mut parents, mut absent) = (Vec::new(), Vec::new());
        for sample in samples {
            let offset = parents.len();
            for (index, node) in sample.nodes.iter().enumerate() {
                parents.push((offset + node.parent().unwrap_or(index)) as i64);
                absent.push(node.parent().map_or(f32::NEG_INFINITY, |_| 0.0));
            }
        }
        let lengths: Vec<_> = samples.iter().map(|sample| sample.nodes.len() as i64).collect();
        Self {
            parents: Tensor::from_slice(&parents),
            parent_list: parents,
            absent: Tensor::from_slice(&absent),
            lengths: Tensor::from_slice(&lengths),
        }
    }

    /// Gives each span its parent's column.
    pub fn of_parent(&self, columns: &Tensor) -> Tensor {
        columns.gather(-1, &self.parents.expand_as(columns), false)
    }

    /// Adds each span's column of `values` to its parent's column of `base`.
    pub fn add_to_parent(&self, base: &Tensor, values: &Tensor) -> Tensor {
        base.scatter_add(-1, &self.parents.expand_as(values), values)
    }

    /// Raises each span's column of `base` to its children's columns of `values`. No gradient flows.
    pub fn raise_parent(&self, base: &Tensor, values: &Tensor) -> Tensor {
        // tch does not bind the scatter_reduce that takes a maximum.
        let (mut raised, values) = (floats(base), floats(values));
        let spans = self.parent_list.len();
        for (raised, values) in raised.chunks_mut(spans).zip(values.chunks(spans)) {
            for (&parent, &value) in self.parent_list.iter().zip(values) {
                raised[parent as usize] = raised[parent as usize].max(value);
            }
        }
        Tensor::from_slice(&raised).view_as(base)
    }

    /// One row a trace: the mean over `rows`, which holds one row a span.
    pub fn mean(&self, rows: &Tensor) -> Tensor {
        Tensor::segment_reduce(rows, "mean", Some(&self.lengths), None, None, 0, true, 0.0)
    }

    /// The same for the maximum.
    pub fn max(&self, rows: &Tensor) -> Tensor {
        let least = f64::from(f32::MIN);
        Tensor::segment_reduce(rows, "max", Some(&self.lengths), None, None, 0, true, least)
    }
}

/// For each span, the column of `table` that `indices` names.
pub fn look_up(table: &Tensor, indices: impl Iterator<Item = usize>) -> Tensor {
    let indices: Vec<_> = indices.map(|index| index as i64).collect();
    table.gather(1, &Tensor::from_slice(&indices).expand([table.size()[0], -1], false), false)
}

/// For each span, its operation's column of `table`.
pub fn by_operation(table: &Tensor, samples: &[&Sample]) -> Tensor {
    look_up(table, samples.iter().flat_map(|sample| sample.operations.iter().copied()))
}
