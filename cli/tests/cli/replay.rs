//! `oddtrace replay`, against a gRPC server on loopback.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse as Reply,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::support::*;

#[derive(Default)]
struct Log {
    /// Given out first; after them every request is accepted.
    replies: VecDeque<Result<Reply, Status>>,
    accepted: Vec<Export>,
    headers: MetadataMap,
}

struct Service(Arc<Mutex<Log>>);

#[tonic::async_trait]
impl TraceService for Service {
    async fn export(&self, request: Request<Export>) -> Result<Response<Reply>, Status> {
        let mut log = self.0.lock().unwrap();
        let reply = log.replies.pop_front().transpose()?;
        log.headers = request.metadata().clone();
        log.accepted.push(request.into_inner());
        Ok(Response::new(reply.unwrap_or_default()))
    }
}

fn replay(
    exports: &[Export],
    options: &str,
    replies: Vec<Result<Reply, Status>>,
) -> (Outcome, Log) {
    let log = Arc::new(Mutex::new(Log { replies: replies.into(), ..Log::default() }));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap();
    let service = TraceServiceServer::new(Service(log.clone()));
    let service = service.accept_compressed(CompressionEncoding::Gzip);
    runtime.spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));

    let folder = Folder::new();
    folder.write("in.otlp", framed(exports));
    let outcome = folder.run(format!("replay in.otlp --endpoint {address} {options}").trim());
    (outcome, std::mem::take(&mut log.lock().unwrap()))
}

fn three_requests() -> Vec<Export> {
    (1..=3).map(|at| export("a", vec![span(1, at), span(at.into(), at)])).collect()
}

#[test]
fn requests_arrive_unchanged_and_in_order_with_their_headers() {
    let (outcome, log) = replay(&three_requests(), "--gzip --header tenant=a=b", vec![]);
    assert!(outcome.succeeded && outcome.stdout.starts_with("accepted 6 spans of 3 traces"));
    assert_eq!(log.accepted, three_requests());
    assert_eq!(log.headers.get("tenant").unwrap(), "a=b");
    assert_eq!(log.headers.get("grpc-encoding").unwrap(), "gzip");
}

#[test]
fn each_loop_has_new_ids_and_later_times_but_the_same_durations() {
    let first = span(1, 0);
    let linking = Span {
        links: vec![Link { trace_id: first.trace_id.clone(), ..Link::default() }],
        events: vec![Event { time_unix_nano: span(2, 60).end_time_unix_nano, ..Event::default() }],
        ..span(2, 60)
    };
    let (outcome, log) =
        replay(&[export("a", vec![first, linking, span(0, 9)])], "--loops 3", vec![]);
    assert!(outcome.stdout.starts_with("accepted 9 spans of 6 traces"), "{}", outcome.stdout);

    let spans: Vec<Span> = spans(&log.accepted).into_iter().map(|(_, span)| span).collect();
    let ids: HashSet<_> = spans.iter().map(|span| &span.trace_id).collect();
    assert_eq!(ids.len(), 7, "the id of zero stays");
    let mut last_end = 0;
    for [first, linking, _] in spans.as_chunks().0 {
        assert!(first.start_time_unix_nano > last_end);
        last_end = linking.end_time_unix_nano;
        assert_eq!(last_end - first.start_time_unix_nano, 60_001_000_000);
        assert_eq!(linking.events[0].time_unix_nano, last_end);
        assert_eq!(linking.links[0].trace_id, first.trace_id);
    }
}

#[test]
fn retryable_refusals_lose_nothing() {
    let later = ErrorDetails::with_retry_info(Some(std::time::Duration::from_millis(1)));
    let full = Status::with_error_details(Code::ResourceExhausted, "full", later);
    let (outcome, log) =
        replay(&three_requests(), "", vec![Err(Status::unavailable("busy")), Err(full)]);
    assert!(outcome.succeeded && outcome.stdout.contains("2 retries"));
    assert_eq!(log.accepted, three_requests());
}

#[test]
fn whatever_is_not_accepted_fails_the_run_with_its_cause() {
    let partial = ExportTracePartialSuccess { rejected_spans: 1, error_message: "too old".into() };
    let cases = [
        (Err(Status::unauthenticated("no token")), "accepted 0 spans", "no token"),
        (Err(Status::resource_exhausted("too large")), "accepted 0 spans", "too large"),
        (Err(Status::unavailable("busy")), "accepted 0 spans", "gave up"),
        (Ok(Reply { partial_success: Some(partial) }), "accepted 5 spans", "too old"),
    ];
    for (reply, count, cause) in cases {
        let options = if cause == "gave up" { "--retry-for 0s" } else { "" };
        let (outcome, _) = replay(&three_requests(), options, vec![reply]);
        assert!(!outcome.succeeded && outcome.stdout.starts_with(count), "{}", outcome.stdout);
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn a_request_over_the_default_limit_goes_in_pieces() {
    let large = |trace| Span { name: "x".repeat(1 << 20), ..span(trace, 0) };
    let exports = [export("a", (1..=9).map(large).collect())];
    let (outcome, log) = replay(&exports, "", vec![]);
    assert!(outcome.succeeded, "{}", outcome.stderr);
    assert!(spans(&log.accepted) == spans(&exports));
}

#[test]
fn a_paced_run_sends_only_what_falls_within_its_duration() {
    let (outcome, log) =
        replay(&three_requests(), "--rate 0.01 --duration 1m --concurrency 4", vec![]);
    assert!(outcome.succeeded);
    assert_eq!(log.accepted, three_requests()[..1]);
}
