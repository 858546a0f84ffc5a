//! What can be wrong with a trace file, and where.

use std::sync::Arc;
use std::{fmt, io};

use super::MAX_MESSAGE_BYTES;

/// A position in a file, after decompression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    /// In protobuf: the message, counted from 1, and the offset of its length.
    Message { number: u64, byte: u64 },
    /// In JSON, counted from 1.
    Text { line: u64, column: u64 },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message { number, byte } => write!(f, "message {number} at byte {byte}"),
            Self::Text { line, column } => write!(f, "line {line}, column {column}"),
        }
    }
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The system or the decompressor failed.
    #[error("{0}")]
    Io(io::Error),
    /// The data stops in the middle of something.
    #[error("the file is cut short (is it still being written?)")]
    Truncated,
    /// It is in none of the known formats, and begins like this.
    #[error("not a trace file: expected OTLP, Jaeger JSON or Zipkin v2 JSON, but found {0:?}")]
    UnknownFormat(String),
    /// It breaks the rules of its format.
    #[error("{0}")]
    Malformed(String),
    /// One message is over [`MAX_MESSAGE_BYTES`].
    #[error("a message of more than {} MiB, which is the limit", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
    /// It is well-formed, but empty or of other signals.
    #[error("no spans found")]
    NoSpans,
}

impl Cause {
    pub(super) fn unknown_format(start: &[u8]) -> Self {
        const SHOWN: usize = 24;
        Self::UnknownFormat(String::from_utf8_lossy(&start[..start.len().min(SHOWN)]).into())
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

/// A [`Cause`] at a place, before the file's name is added.
#[derive(Debug)]
pub(super) struct Fault(pub Place, pub Cause);

/// A file that could not be read.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    /// The file's name.
    pub file: Arc<str>,
    /// Where reading stopped, if it began.
    pub place: Option<Place>,
    /// Why it stopped.
    pub cause: Cause,
}

impl InputError {
    pub(super) fn new(file: impl Into<Arc<str>>, place: Option<Place>, cause: Cause) -> Self {
        Self { file: file.into(), place, cause }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some(place) => write!(f, "{}: {place}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}
