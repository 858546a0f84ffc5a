//! Merges the files by time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::source::Source;
use super::{Cause, File, InputError, Progress, Request};

/// Later files are closed after a look at their first time and opened again when it comes, so
/// that a folder of thousands needs neither that many descriptors nor that many buffers.
const FILES_KEPT_OPEN: usize = 32;

pub(super) struct Merge {
    /// By the time of the file's next request, then the file's index.
    queue: BTreeMap<(u64, usize), Turn>,
    progress: Progress,
}

enum Turn {
    Open(Box<Source>, Request),
    Closed(File),
}

impl Merge {
    /// Also returns the names of the files that hold no traces.
    pub fn open(files: &[File], progress: &Progress) -> Result<(Self, Vec<Arc<str>>), InputError> {
        let (mut queue, mut passed_over) = (BTreeMap::new(), Vec::new());
        for (index, file) in files.iter().enumerate() {
            let keep_open = queue.len() < FILES_KEPT_OPEN || file.size.is_none();
            let progress = if keep_open { progress.clone() } else { Progress::default() };
            match start(file, progress) {
                Ok(Some((source, first))) if keep_open => {
                    queue.insert((first.time, index), Turn::Open(source, first));
                }
                Ok(Some((_, first))) => {
                    queue.insert((first.time, index), Turn::Closed(file.clone()));
                }
                Err(error)
                    if !(file.optional && matches!(error.cause, Cause::UnknownFormat(_))) =>
                {
                    return Err(error);
                }
                Ok(None) | Err(_) => passed_over.push(file.name.clone()),
            }
        }
        if queue.is_empty() {
            let name = if let [file] = files { &file.name } else { "the input" };
            return Err(InputError::new(name, None, Cause::NoSpans));
        }
        Ok((Self { queue, progress: progress.clone() }, passed_over))
    }

    pub fn next(&mut self) -> Result<Option<Request>, InputError> {
        let Some(((_, index), turn)) = self.queue.pop_first() else { return Ok(None) };
        let (mut source, request) = match turn {
            Turn::Open(source, request) => (source, request),
            Turn::Closed(file) => start(&file, self.progress.clone())?
                .ok_or_else(|| InputError::new(file.name, None, Cause::Truncated))?,
        };
        if let Some(next) = source.next()? {
            self.queue.insert((next.time, index), Turn::Open(source, next));
        }
        Ok(Some(request))
    }
}

fn start(file: &File, progress: Progress) -> Result<Option<(Box<Source>, Request)>, InputError> {
    let mut source = Box::new(Source::open(file, progress)?);
    Ok(source.next()?.map(|first| (source, first)))
}
