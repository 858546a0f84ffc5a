//! Graph attention over a [`Forest`].

use oddtrace_core::model::{LEAK, ModelWriter};
use tch::{Tensor, nn};

use super::forest::Forest;
use super::{matrix, write};

/// Keeps weights clear of subnormal numbers, which are many times slower, and of `exp(-inf)`.
const LOGIT_FLOOR: f64 = -30.0;

pub struct Attention {
    target: Tensor,
    source: Tensor,
    /// For self, parent and child edges. Without it a span does not hear its children.
    edge_bias: Option<Tensor>,
}

impl Attention {
    /// Attention to a span itself and to its parent.
    pub fn downward(path: &nn::Path<'_>, heads: i64, head_width: i64) -> Self {
        Self {
            target: matrix(path, "target", heads, head_width),
            source: matrix(path, "source", heads, head_width),
            edge_bias: None,
        }
    }

    /// Attention to children too, with a learned bias for each kind of edge.
    pub fn two_way(path: &nn::Path<'_>, heads: i64, head_width: i64) -> Self {
        let edge_bias = Some(path.zeros("edge_bias", &[3, heads]));
        Self { edge_bias, ..Self::downward(path, heads, head_width) }
    }

    /// Replaces each span's column with a weighted mean of its own and its neighbours'.
    pub fn mix(&self, forest: &Forest, messages: &Tensor) -> Tensor {
        let size = self.target.size();
        let by_head = messages.view([size[0], size[1], -1]);
        let halves = Tensor::stack(&[&self.target, &self.source], 1).bmm(&by_head).split(1, 1);
        let (target, source) = (&halves[0], &halves[1]);
        let leak = Tensor::from_slice(&[LEAK]);
        let own = (target + source).prelu(&leak);
        let parent = (target + forest.of_parent(source)).prelu(&leak) + &forest.absent;
        let parent_messages = forest.of_parent(&by_head);

        let Some(edge_bias) = &self.edge_bias else {
            let parent_weight = (parent - own).clamp_min(LOGIT_FLOOR).sigmoid();
            return by_head.lerp_tensor(&parent_messages, &parent_weight).view_as(messages);
        };
        let bias = |kind| edge_bias.get(kind).view([-1, 1, 1]);
        let (own, parent) = (own + bias(0), parent + bias(1));
        // The logit of a child edge sits in the child's column.
        let child = (forest.of_parent(target) + source).prelu(&leak) + &forest.absent + bias(2);
        let peak = forest.raise_parent(&own.maximum(&parent), &child);
        let weight = |logit: Tensor| logit.clamp_min(LOGIT_FLOOR).exp();
        let child = weight(child - forest.of_parent(&peak));
        let (own, parent) = (weight(own - &peak), weight(parent - &peak));
        let total = forest.add_to_parent(&(&own + &parent), &child);
        let child = child / forest.of_parent(&total);
        let near = (&by_head * (own / &total)).addcmul(&parent_messages, &(parent / &total));
        forest.add_to_parent(&near, &(&by_head * child)).view_as(messages)
    }

    pub fn write(&self, file: &mut ModelWriter, name: &str) {
        write(file, &format!("{name}.target"), &self.target);
        write(file, &format!("{name}.source"), &self.source);
        if let Some(edge_bias) = &self.edge_bias {
            write(file, &format!("{name}.edge_bias"), edge_bias);
        }
    }
}
