//! A scratch folder, the program, and traffic to feed it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use oddtrace::input::{Input, InputError};
use oddtrace_sim::Simulation;
pub use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Export;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;

pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// `oddtrace` with these arguments, split at spaces, in this folder.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_oddtrace"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let succeeded = output.status.success();
        Outcome { succeeded, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Standard output of a run that must succeed.
    pub fn ok(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert!(outcome.succeeded, "{arguments}: {}", outcome.stderr);
        outcome.stdout
    }

    /// Standard error of a run that must fail without a panic.
    pub fn fails(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert!(!outcome.succeeded && outcome.stderr.contains("error: "), "{}", outcome.stderr);
        outcome.stderr
    }
}

/// The public recordings, where they are at hand.
pub fn shared(path: &str) -> Option<PathBuf> {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let root = std::env::var_os("ODDTRACE_SHARED").map_or(default, Into::into);
    Some(root.join(path)).filter(|path| path.exists())
}

pub fn read(path: &Path) -> Result<Vec<Export>, InputError> {
    let requests = Input::new(&[path])?.read()?;
    requests.map(|request| Ok(Export::decode(request?.bytes).unwrap())).collect()
}

pub fn read_bytes(content: impl AsRef<[u8]>) -> Result<Vec<Export>, InputError> {
    read(&Folder::new().write("traces", content))
}

/// Each span with the name of its service.
pub fn spans(exports: &[Export]) -> Vec<(String, Span)> {
    let mut all = Vec::new();
    for resource in exports.iter().flat_map(|export| &export.resource_spans) {
        let mut attributes = resource.resource.iter().flat_map(|resource| &resource.attributes);
        let service = attributes.find(|it| it.key == "service.name").map(text).unwrap_or_default();
        let spans = resource.scope_spans.iter().flat_map(|scope| &scope.spans);
        all.extend(spans.map(|span| (service.clone(), span.clone())));
    }
    all
}

fn spans_mut(exports: &mut [Export]) -> impl Iterator<Item = &mut Span> {
    let resources = exports.iter_mut().flat_map(|export| &mut export.resource_spans);
    resources.flat_map(|resource| &mut resource.scope_spans).flat_map(|scope| &mut scope.spans)
}

/// Puts `prefix` before the name of every service and span.
pub fn rename(exports: &mut [Export], prefix: &str) {
    spans_mut(exports).for_each(|span| span.name.insert_str(0, prefix));
    let resources = exports.iter_mut().flat_map(|export| &mut export.resource_spans);
    let attributes = resources.flat_map(|it| &mut it.resource).flat_map(|it| &mut it.attributes);
    for name in attributes.filter(|it| it.key == "service.name") {
        *name = attribute("service.name", Value::StringValue(prefix.to_owned() + &text(name)));
    }
}

pub fn text(attribute: &KeyValue) -> String {
    match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(int)) => int.to_string(),
        other => format!("{other:?}"),
    }
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

pub fn export(service: &str, spans: Vec<Span>) -> Export {
    let attributes = vec![attribute("service.name", Value::StringValue(service.into()))];
    let resource = ResourceSpans {
        resource: Some(Resource { attributes, ..Resource::default() }),
        scope_spans: vec![ScopeSpans {
            scope: Some(Default::default()),
            spans,
            ..Default::default()
        }],
        ..ResourceSpans::default()
    };
    Export { resource_spans: vec![resource] }
}

/// A root span that ends `second` seconds into 2025.
pub fn span(trace: u128, second: u64) -> Span {
    let end = (1_735_689_600 + second) * 1_000_000_000;
    Span {
        trace_id: trace.to_be_bytes().into(),
        span_id: vec![7; 8],
        name: "GET".into(),
        start_time_unix_nano: end - 1_000_000,
        end_time_unix_nano: end,
        ..Span::default()
    }
}

/// The shop with its slow `payment`, with times in whole microseconds, which all formats can hold.
pub fn shop(traces_a_second: f64) -> Vec<Export> {
    let mut simulation = Simulation::shop(1);
    simulation.traffic.rate = traces_a_second;
    let mut exports: Vec<Export> =
        simulation.exports().map(|export| Export::decode(&*export.bytes).unwrap()).collect();
    for span in spans_mut(&mut exports) {
        span.start_time_unix_nano -= span.start_time_unix_nano % 1000;
        span.end_time_unix_nano -= span.end_time_unix_nano % 1000;
    }
    exports
}

pub fn frame(messages: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let framed = |message: Vec<u8>| [(message.len() as u32).to_be_bytes().into(), message].concat();
    messages.into_iter().flat_map(framed).collect()
}

pub fn framed(exports: &[Export]) -> Vec<u8> {
    frame(exports.iter().map(Message::encode_to_vec))
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
