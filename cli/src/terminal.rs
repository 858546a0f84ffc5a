//! Text for people: counts, times, progress, and names made safe to print.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::Write;
use std::thread;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use oddtrace::input::Progress;

/// Work that is over sooner shows no bar.
const BAR_INTERVAL: Duration = Duration::from_millis(200);

/// A count with thousands separators.
#[derive(Debug, Clone, Copy)]
pub struct Count(pub u64);

impl Count {
    /// "1 trace", "2 traces".
    pub fn of(self, noun: &str) -> String {
        format!("{self} {noun}{}", if self.0 == 1 { "" } else { "s" })
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&HumanCount(self.0).to_string())
    }
}

/// "12.5%", with enough digits that a small share does not read as none.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    match share {
        _ if part == 0 => "0%".into(),
        ..0.01 => "<0.01%".into(),
        ..1.0 => format!("{share:.2}%"),
        _ => format!("{share:.1}%"),
    }
}

/// A length of time in nanoseconds, to about three digits.
pub fn length(nanos: u64) -> String {
    let units =
        [(7200e9, 3600e9, "h"), (120e9, 60e9, "min"), (999.5e6, 1e9, "s"), (999.5e3, 1e6, "ms")];
    let unit = units.into_iter().find(|(from, ..)| nanos as f64 >= *from);
    let (_, size, name) = unit.unwrap_or((0.0, 1e3, "µs"));
    let value = nanos as f64 / size;
    format!("{value:.digits$} {name}", digits = usize::from(value < 9.95))
}

/// Unix nanoseconds as a time, which is shown in UTC.
pub fn timestamp(nanos: u64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).unwrap_or(Timestamp::MAX)
}

pub fn date_and_time(nanos: u64) -> String {
    timestamp(nanos).strftime("%F %T").to_string()
}

/// Spells out the characters with which a name could move the cursor or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return text.into();
    }
    let spell = |c: char| if is_control(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A remark on standard error, which leaves the results on standard output clean.
pub fn note(message: impl Display) {
    complain("note", message);
}

pub fn complain(level: &str, message: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "{level}: {}", printable(&message.to_string()));
}

/// A bar that follows the reading of `total` bytes. Like all of indicatif's, it shows only on a
/// terminal.
pub fn byte_bar(total: Option<u64>, progress: Progress) -> ProgressBar {
    let bar = match total {
        Some(total) => bar("{wide_bar} {percent:>3}%  {eta} left", ProgressBar::new(total)),
        None => bar("{spinner} {bytes} read", ProgressBar::no_length()),
    };
    let weak = bar.downgrade();
    thread::spawn(move || {
        loop {
            thread::sleep(BAR_INTERVAL);
            let Some(bar) = weak.upgrade() else { break };
            bar.set_position(progress.bytes());
        }
    });
    bar
}

pub fn counter(what: &str) -> ProgressBar {
    bar(&format!("{{spinner}} {{human_pos}} {what}"), ProgressBar::no_length())
}

fn bar(template: &str, bar: ProgressBar) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are fixed");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
