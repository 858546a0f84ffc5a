//! The step of a round that runs on one thread: what must be settled in trace order.

use super::baseline::SHARDS;
use super::chunk::{Chunk, Tie};
use super::operations::OVERFLOW;
use super::{CHUNK_TRACES, Detector, Ledger, Visit};
use crate::graph::Node;
use crate::span::Trace;

/// A trace that runs longer is a job, whose root may well come after the wait is over.
const LONGEST_REQUEST_NS: u64 = 10_000_000_000;

impl Detector {
    /// Names what is new, moves the clock, finds incomplete traces and hands nodes to shards.
    pub(super) fn register<T: Trace>(
        &mut self,
        round: &[T],
        chunks: &mut [Chunk],
        ledgers: &mut [Ledger; SHARDS],
    ) {
        for (at, (chunk, traces)) in chunks.iter_mut().zip(round.chunks(CHUNK_TRACES)).enumerate() {
            for (index, trace) in traces.iter().enumerate() {
                if !chunk.outlines[index].tied {
                    self.tie_new(trace, chunk, index);
                }
                self.place(chunk, index);
                for node in chunk.outlines[index].nodes.clone() {
                    let tie = &mut chunk.ties[node];
                    if let Some(call) = tie.call {
                        let visits = &mut ledgers[call.shard as usize].visits;
                        tie.evidence = visits.len() as u32;
                        visits.push(Visit {
                            chunk: at as u16,
                            trace: index as u16,
                            node: node as u32,
                        });
                    }
                }
            }
        }
    }

    #[cold]
    fn tie_new(&mut self, trace: &impl Trace, chunk: &mut Chunk, index: usize) {
        let nodes = chunk.outlines[index].nodes.clone();
        let spans: Vec<_> = trace.spans().collect();
        for at in nodes.clone() {
            let span = &spans[chunk.nodes[at].span as usize];
            let operation = self.operations.resolve(span, self.has_room(), &self.model);
            chunk.ties[at] = Tie::new(operation, &self.operations);
        }
        chunk.tie_calls(nodes, |parent, tie| {
            let room = tie.operation != OVERFLOW && self.has_room();
            self.baselines.resolve(parent, self.operations.get(tie.operation), room)
        });
    }

    /// Learns where operations stand in their traces, and from that whether this trace is whole.
    fn place(&mut self, chunk: &mut Chunk, index: usize) {
        let outline = &mut chunk.outlines[index];
        let (nodes, ties) =
            (&chunk.nodes[outline.nodes.clone()], &chunk.ties[outline.nodes.clone()]);
        let top = &nodes[0];
        self.clock.tick(top.end());
        outline.second = self.clock.second();

        let operations = &mut self.operations.all;
        let tops = || nodes.iter().zip(ties).take_while(|(node, _)| node.parent().is_none());
        let is_stray = |(node, tie): (&Node, &Tie)| {
            node.orphan && !operations[tie.operation as usize].place.is_usual_top()
        };
        outline.partial |= tops().any(is_stray);
        outline.hung =
            top.orphan && operations[ties[0].operation as usize].place.is_usually_brief();

        for (node, tie) in nodes.iter().zip(ties) {
            let place = &mut operations[tie.operation as usize].place;
            place.last_seen = outline.second;
            if node.orphan {
                place.count_on_top();
            } else if !top.orphan {
                place.count_rooted(node.parent().is_none(), top.duration > LONGEST_REQUEST_NS);
            }
        }
    }
}
