//! One file: its compression, its format, and the time of each request.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::error::Fault;
use super::frames::{self, Frames};
use super::json::{self, Json};
use super::{Cause, File, InputError, Place, Progress, Request};
use crate::wire;

pub(super) type Reader = Box<dyn Read + Send>;

pub(super) const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Enough to get past blank lines before a JSON document.
const SNIFF_BYTES: u64 = 512;

/// How many requests in a row must agree before a file's time moves forward.
const LOOKAHEAD: usize = 8;

enum Format {
    Frames(Frames),
    Json(Json),
}

pub(super) struct Source {
    name: Arc<str>,
    /// `None` once the file has ended.
    format: Option<Format>,
    ahead: VecDeque<Request>,
}

impl Source {
    pub fn open(file: &File, progress: Progress) -> Result<Self, InputError> {
        let format = open_format(&file.path, progress)
            .map_err(|cause| InputError::new(file.name.clone(), None, cause))?;
        Ok(Self { name: file.name.clone(), format: Some(format), ahead: VecDeque::new() })
    }

    pub fn next(&mut self) -> Result<Option<Request>, InputError> {
        self.read_ahead().map_err(|Fault(place, cause)| {
            InputError::new(self.name.clone(), Some(place), cause)
        })?;
        let time = self.ahead.iter().map(|request| request.time).min();
        Ok(self.ahead.pop_front().zip(time).map(|(request, time)| Request { time, ..request }))
    }

    fn read_ahead(&mut self) -> Result<(), Fault> {
        while self.ahead.len() < LOOKAHEAD {
            let message = match &mut self.format {
                Some(Format::Frames(frames)) => frames.next()?,
                Some(Format::Json(json)) => json.next()?,
                None => None,
            };
            let Some((place, bytes)) = message else {
                self.format = None;
                break;
            };
            self.admit(place, bytes)?;
        }
        Ok(())
    }

    fn admit(&mut self, place: Place, bytes: Vec<u8>) -> Result<(), Fault> {
        let wire::Survey { spans, last_end } = wire::survey(&bytes)
            .map_err(|error| Fault(place, Cause::Malformed(error.to_string())))?;
        if spans > 0 {
            let (bytes, file) = (bytes.into(), self.name.clone());
            self.ahead.push_back(Request { bytes, spans, time: last_end, file, place });
        }
        Ok(())
    }
}

fn open_format(path: &Path, progress: Progress) -> Result<Format, Cause> {
    let file: Reader = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(std::fs::File::open(path)?),
    };
    let (head, reader) = peek(Box::new(Counted(file, progress)))?;
    // Parallel compressors put a skippable frame first.
    let skippable = matches!(head[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    let (head, reader) = if head.starts_with(ZSTD_MAGIC) || skippable {
        peek(Box::new(zstd::Decoder::new(reader)?))?
    } else if head.starts_with(GZIP_MAGIC) {
        peek(Box::new(flate2::read::MultiGzDecoder::new(reader)))?
    } else {
        (head, reader)
    };
    if json::starts(&head) {
        Ok(Format::Json(Json::new(reader)))
    } else if frames::starts_single(&head) {
        Ok(Format::Frames(Frames::single(reader)?))
    } else if frames::starts(&head) {
        Ok(Format::Frames(Frames::new(Box::new(BufReader::with_capacity(64 << 10, reader)))))
    } else {
        Err(Cause::unknown_format(&head))
    }
}

/// The first bytes, and a reader that still yields them.
fn peek(mut reader: Reader) -> io::Result<(Vec<u8>, Reader)> {
    let mut head = Vec::new();
    reader.by_ref().take(SNIFF_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(io::Cursor::new(head).chain(reader))))
}

struct Counted(Reader, Progress);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.0.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
