//! Any request that is accepted goes through the engine and comes out as prost reads it.
#![no_main]

use libfuzzer_sys::fuzz_target;
use oddtrace_core::model::Model;
use oddtrace_core::otlp::Batch;
use oddtrace_fuzz::{engine, pass};
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;

/// Each span with its resource and scope and without our attributes, in a fixed order.
fn flattened(request: TracesData) -> Vec<[Vec<u8>; 3]> {
    let mut all = Vec::new();
    for mut resource in request.resource_spans {
        for mut scope in std::mem::take(&mut resource.scope_spans) {
            for mut span in std::mem::take(&mut scope.spans) {
                span.attributes.retain(|attribute| !attribute.key.starts_with("anomaly."));
                for id in [&mut span.trace_id, &mut span.span_id, &mut span.parent_span_id] {
                    if id.iter().all(|&byte| byte == 0) {
                        id.clear();
                    }
                }
                all.push([resource.encode_to_vec(), scope.encode_to_vec(), span.encode_to_vec()]);
            }
        }
    }
    all.sort();
    all
}

fuzz_target!(|request: &[u8]| {
    let Ok(batch) = Batch::scan(request) else { return };
    let engine = engine(Model::builtin());
    // The second time, the spans are late.
    let outputs = [0, 1].map(|minute| pass(&engine, &batch, minute));
    // prost refuses invalid UTF-8, and does not know the deprecated list of scopes.
    let expected = TracesData::decode(request).map(flattened);
    let expected = expected.ok().filter(|spans| spans.len() == batch.len());
    for output in outputs {
        assert_eq!(Batch::scan(&output).map(|again| again.len()), Ok(batch.len()));
        if let Some(expected) = &expected {
            assert_eq!(&flattened(TracesData::decode(output.as_slice()).expect("valid")), expected);
        }
    }
});
