//! Turns files, folders and standard input into one stream of OTLP requests, merged by time.

mod error;
mod frames;
mod json;
mod merge;
mod source;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use bytes::Bytes;

pub use error::{Cause, InputError, Place};
use merge::Merge;

/// The largest protobuf message, or JSON trace or resource, that is read.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Up to this many spans, an input is small enough to be learned from before it is judged.
pub const SMALL_INPUT_SPANS: usize = 500_000;

/// The same limit in bytes of OTLP, for very large spans.
pub const SMALL_INPUT_BYTES: usize = 1 << 30;

/// Requests cross to the caller's thread in parcels of this size, so that it is seldom woken.
const PARCEL_BYTES: usize = 256 << 10;
const PARCELS_AHEAD: usize = 16;

/// In a folder, a file with another ending that turns out not to hold traces is passed over.
const TRACE_ENDINGS: [&str; 10] =
    ["json", "jsonl", "ndjson", "otlp", "pb", "binpb", "bin", "proto", "zst", "gz"];

/// One `ExportTraceServiceRequest` with at least one span.
#[derive(Debug, Clone)]
pub struct Request {
    /// The encoded message.
    pub bytes: Bytes,
    /// How many spans it holds.
    pub spans: usize,
    /// When a Collector would have received it, in Unix nanoseconds: the end of its last span,
    /// but no later than the next few requests of its file, so one wild clock holds nothing up.
    pub time: u64,
    /// The file that it came from.
    pub file: Arc<str>,
    /// Where it starts in that file.
    pub place: Place,
}

#[derive(Debug, Clone)]
struct File {
    path: PathBuf,
    name: Arc<str>,
    /// `None` for a pipe, which can be read only once.
    size: Option<u64>,
    /// Found in a folder, under a name that does not promise traces.
    optional: bool,
}

/// How far reading has come, for another thread to watch.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    /// Bytes taken from the files, before decompression.
    pub fn bytes(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The files to read.
#[derive(Debug, Clone)]
pub struct Input {
    files: Vec<File>,
}

impl Input {
    /// Lists the files: `-` is standard input, and a folder stands for all below it but hidden files.
    pub fn new(paths: &[impl AsRef<Path>]) -> Result<Self, InputError> {
        let mut files = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let failed =
                |error| InputError::new(path.display().to_string(), None, Cause::Io(error));
            if path == Path::new("-") {
                let name = "standard input".into();
                files.push(File { path: path.into(), name, size: None, optional: false });
                continue;
            }
            let metadata = fs::metadata(path).map_err(failed)?;
            if metadata.is_dir() {
                list_folder(path, &mut files).map_err(|error| failed(error.into()))?;
            } else {
                let size = metadata.is_file().then_some(metadata.len());
                let name = path.display().to_string().into();
                files.push(File { path: path.into(), name, size, optional: false });
            }
        }
        // Ties in time are broken by this order, which must not be that of the arguments.
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        Ok(Self { files })
    }

    /// The size of all files together; `None` if one is a pipe, which cannot be read twice.
    pub fn size(&self) -> Option<u64> {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Starts reading on a thread of its own. An input without any span is an error.
    pub fn read(&self) -> Result<Requests, InputError> {
        let progress = Progress::default();
        let (merge, passed_over) = Merge::open(&self.files, &progress)?;
        let (sender, parcels) = mpsc::sync_channel(PARCELS_AHEAD);
        let reader = Some(thread::spawn(move || send_in_parcels(merge, &sender)));
        Ok(Requests { parcels, parcel: Vec::new().into_iter(), reader, progress, passed_over })
    }
}

fn list_folder(folder: &Path, files: &mut Vec<File>) -> Result<(), walkdir::Error> {
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in walkdir::WalkDir::new(folder).follow_links(true).into_iter().filter_entry(visible)
    {
        let entry = entry?;
        if entry.file_type().is_file() {
            let ending = entry.path().extension().unwrap_or_default();
            files.push(File {
                name: entry.path().display().to_string().into(),
                size: Some(entry.metadata()?.len()),
                optional: !TRACE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)),
                path: entry.into_path(),
            });
        }
    }
    Ok(())
}

type Parcel = Vec<Result<Request, InputError>>;

fn send_in_parcels(mut merge: Merge, sender: &mpsc::SyncSender<Parcel>) {
    let (mut parcel, mut bytes) = (Vec::new(), 0);
    loop {
        match merge.next() {
            Ok(Some(request)) => {
                bytes += request.bytes.len();
                parcel.push(Ok(request));
            }
            Ok(None) => break,
            Err(error) => {
                parcel.push(Err(error));
                break;
            }
        }
        if bytes >= PARCEL_BYTES {
            bytes = 0;
            if sender.send(std::mem::take(&mut parcel)).is_err() {
                return;
            }
        }
    }
    // The caller may have stopped reading.
    let _ = sender.send(parcel);
}

/// The requests of an [`Input`]. It ends after the first error.
#[derive(Debug)]
pub struct Requests {
    parcels: mpsc::Receiver<Parcel>,
    parcel: <Parcel as IntoIterator>::IntoIter,
    reader: Option<thread::JoinHandle<()>>,
    progress: Progress,
    passed_over: Vec<Arc<str>>,
}

/// The start of an input, held in memory.
#[derive(Debug)]
pub struct Head {
    /// The requests read so far.
    pub requests: Vec<Request>,
    /// Whether they are all there is.
    pub whole: bool,
}

impl Requests {
    /// A handle on the bytes read so far.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// The files that hold no traces.
    pub fn passed_over(&self) -> &[Arc<str>] {
        &self.passed_over
    }

    /// Reads until the input ends or proves not to be small. The rest can then be iterated.
    pub fn head(&mut self) -> Result<Head, InputError> {
        let (mut requests, mut spans, mut bytes) = (Vec::new(), 0, 0);
        for request in self {
            let request = request?;
            spans += request.spans;
            bytes += request.bytes.len();
            requests.push(request);
            if spans > SMALL_INPUT_SPANS || bytes > SMALL_INPUT_BYTES {
                return Ok(Head { requests, whole: false });
            }
        }
        Ok(Head { requests, whole: true })
    }
}

impl Iterator for Requests {
    type Item = Result<Request, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(request) = self.parcel.next() {
                return Some(request);
            }
            let Ok(parcel) = self.parcels.recv() else {
                // A reader that died must not pass for the end of the input.
                self.reader.take()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                return None;
            };
            self.parcel = parcel.into_iter();
        }
    }
}
