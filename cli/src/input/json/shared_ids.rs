//! In Zipkin's model a server span may reuse its client's id. OTLP needs two ids, one under the
//! other, with the server's children under the server.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A span's place in its trace.
#[derive(Debug, Clone, Copy)]
pub(super) struct Member {
    pub id: u64,
    /// 0 for a root.
    pub parent: u64,
    /// A hash of the service's name.
    pub service: u64,
    pub start: u64,
    pub server: bool,
    /// Zipkin's own mark, which some tracers leave out.
    pub shared: bool,
}

/// Gives each server that shares an id one of its own, and moves its children with it.
pub(super) fn separate(trace: &mut [Member]) {
    if !trace.iter().any(|span| span.server || span.shared) {
        return;
    }
    let ids: HashSet<u64> = trace.iter().map(|span| span.id).collect();
    let clients: HashMap<u64, u64> = (trace.iter())
        .filter(|span| !span.server && !span.shared)
        .map(|span| (span.id, span.service))
        .collect();
    // A client that was never reported leaves the server its place under the parent. When the
    // parent is missing as well, both may be in another file.
    let shares = |span: &Member| {
        let client_elsewhere = span.shared && span.parent != 0 && !ids.contains(&span.parent);
        (span.server || span.shared) && (clients.contains_key(&span.id) || client_elsewhere)
    };
    let own_id =
        |span: &Member| xxh3_64_with_seed(&span.id.to_be_bytes(), span.service ^ span.start).max(1);

    // A retried call has several servers.
    let mut servers: Vec<Member> = trace.iter().copied().filter(shares).collect();
    servers.sort_unstable_by_key(|server| (server.id, server.service, server.start));
    for span in trace {
        if shares(span) {
            (span.parent, span.id) = (span.id, own_id(span));
        } else if let Some(server) = server_of(span, &servers, clients.get(&span.parent)) {
            span.parent = own_id(server);
        }
    }
}

/// The server that `child` ran in: the last of its own service to start before it.
fn server_of<'a>(
    child: &Member,
    servers: &'a [Member],
    client: Option<&u64>,
) -> Option<&'a Member> {
    let of_call = &servers[servers.partition_point(|server| server.id < child.parent)..];
    let of_call = &of_call[..of_call.partition_point(|server| server.id == child.parent)];
    let of_service = &of_call[of_call.partition_point(|server| server.service < child.service)..];
    let of_service = &of_service[..of_service.partition_point(|s| s.service == child.service)];
    let started = of_service.partition_point(|server| server.start <= child.start);
    (of_service.get(started.saturating_sub(1)))
        .or(of_call.first().filter(|_| client != Some(&child.service)))
}
