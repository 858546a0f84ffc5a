//! The chain of work that a request had to wait for.

use super::Graph;

impl Graph<'_> {
    /// For each node, the nanoseconds of its own work that lie on the critical path. They add up
    /// to the duration of node 0; work that nobody waited for gets none.
    pub fn critical_path(&self) -> Vec<u64> {
        let mut own = vec![0; self.nodes.len()];
        // The stretch of each node that its parent waited for.
        let mut awaited = vec![(0, 0); self.nodes.len()];
        awaited[0] = (self.nodes[0].start, self.nodes[0].end());
        let mut last_first = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let (start, mut cursor) = awaited[index];
            last_first.clear();
            last_first.extend(node.children().filter(|&child| {
                self.nodes[child].end() <= node.end() && !self.nodes[child].wraps_sibling
            }));
            last_first.sort_by_key(|&child| std::cmp::Reverse(self.nodes[child].end()));
            for &child in &last_first {
                let from = self.nodes[child].start.max(start);
                let to = self.nodes[child].end().min(cursor);
                if from < to {
                    own[index] += cursor - to;
                    awaited[child] = (from, to);
                    cursor = from;
                }
            }
            own[index] += cursor - start;
        }
        own
    }
}
