//! A window that moves over a JSON file, so that serde parses from memory whatever the file's size.

use std::io::Read;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::error::Category;

use crate::input::error::Fault;
use crate::input::source::Reader;
use crate::input::{Cause, MAX_MESSAGE_BYTES, Place};

/// A value that the window cuts is parsed twice, so the window grows well past the usual value.
const FIRST_READ: usize = 64 << 10;
const FULL_READ: usize = 1 << 20;

pub(super) struct Cursor {
    /// `None` once the file has ended.
    reader: Option<Reader>,
    window: Vec<u8>,
    position: usize,
    /// Lines are counted up to this offset, which is at `line` and `column`.
    counted: usize,
    line: u64,
    column: u64,
}

/// The unread text, for one attempt at parsing a value.
pub(super) struct Attempt<'a> {
    pub text: &'a [u8],
    more_follows: bool,
    used: usize,
}

impl<'a> Attempt<'a> {
    pub fn value<T: Deserialize<'a>>(&mut self) -> serde_json::Result<T> {
        let mut values = serde_json::Deserializer::from_slice(self.text).into_iter();
        let value = values.next().unwrap_or_else(|| serde_json::from_slice(b""))?;
        self.used = values.byte_offset();
        if self.more_follows && self.used == self.text.len() {
            // A number may go on beyond the window.
            return serde_json::from_slice(b"");
        }
        Ok(value)
    }
}

impl Cursor {
    pub fn new(window: Vec<u8>, reader: Option<Reader>) -> Self {
        Self { reader, window, position: 0, counted: 0, line: 1, column: 1 }
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let rest = self.window[self.position..].trim_ascii_start();
            self.position = self.window.len() - rest.len();
            match rest {
                // Files that were joined have a byte order mark before each part.
                [0xef, 0xbb, 0xbf, ..] => self.position += 3,
                [] | [0xef] | [0xef, 0xbb] if self.reader.is_some() => self.read_more()?,
                _ => return Ok(rest.first().copied()),
            }
        }
    }

    /// Steps over the byte that `peek` returned.
    pub fn step(&mut self) {
        self.position += 1;
    }

    pub fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        match self.peek()? {
            Some(found) if found == byte => {
                self.step();
                Ok(())
            }
            Some(_) => Err(self.malformed(format!("expected `{}`", char::from(byte)))),
            None => Err(Fault(self.place(), Cause::Truncated)),
        }
    }

    /// Calls `read` with more and more text until it has enough, and steps over what it took.
    pub fn parse<R>(
        &mut self,
        mut read: impl FnMut(&mut Attempt<'_>) -> serde_json::Result<R>,
    ) -> Result<R, Fault> {
        loop {
            let more_follows = self.reader.is_some();
            let mut attempt =
                Attempt { text: &self.window[self.position..], more_follows, used: 0 };
            match read(&mut attempt) {
                Ok(value) => {
                    self.position += attempt.used;
                    return Ok(value);
                }
                Err(error) if error.is_eof() && more_follows => self.read_more()?,
                Err(error) => return Err(self.locate(&error)),
            }
        }
    }

    pub fn place(&mut self) -> Place {
        let passed = &self.window[self.counted..self.position];
        self.counted = self.position;
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        match memchr::memrchr(b'\n', passed) {
            Some(newline) => self.column = (passed.len() - newline) as u64,
            None => self.column += passed.len() as u64,
        }
        Place::Text { line: self.line, column: self.column }
    }

    pub fn malformed(&mut self, message: impl Into<String>) -> Fault {
        Fault(self.place(), Cause::Malformed(message.into()))
    }

    fn read_more(&mut self) -> Result<(), Fault> {
        let place = self.place();
        let usual = (self.window.len() * 2).clamp(FIRST_READ, FULL_READ);
        self.window.drain(..self.position);
        (self.position, self.counted) = (0, 0);
        if self.window.len() > MAX_MESSAGE_BYTES {
            return Err(Fault(place, Cause::TooLarge));
        }
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let wanted =
            usual.max(self.window.len() * 7).min(MAX_MESSAGE_BYTES + 1 - self.window.len());
        self.window.reserve_exact(wanted);
        match reader.take(wanted as u64).read_to_end(&mut self.window) {
            Ok(count) if count < wanted => self.reader = None,
            Ok(_) => {}
            Err(error) => {
                self.position = self.window.len();
                return Err(Fault(self.place(), error.into()));
            }
        }
        Ok(())
    }

    /// serde counts lines and columns from where it began.
    fn locate(&mut self, error: &serde_json::Error) -> Fault {
        self.place();
        let (line, column) = (error.line() as u64, error.column() as u64);
        let place = match line {
            0 | 1 => {
                Place::Text { line: self.line, column: self.column + column.saturating_sub(1) }
            }
            _ => Place::Text { line: self.line + line - 1, column: column.max(1) },
        };
        let message = error.to_string();
        let message = message.trim_end_matches(&format!(" at line {line} column {column}"));
        let cause = match error.classify() {
            Category::Eof => Cause::Truncated,
            Category::Syntax => Cause::Malformed(format!("not valid JSON: {message}")),
            Category::Data | Category::Io => Cause::Malformed(message.into()),
        };
        Fault(place, cause)
    }
}

/// An error that is found after parsing, and so is placed at the start of the value.
pub(super) fn invalid(message: impl std::fmt::Display) -> serde_json::Error {
    serde_json::Error::custom(message)
}
