//! The command's standard streams and signals.

use alloc::format;
use alloc::string::String;
use core::cell::{Cell, OnceCell};
use core::fmt;

use linux_raw_sys::general::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM};
use rocinject_core::error::{Context, Result};
use rocinject_core::front::{Front, Level};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::file;
use rocinject_core::sys::signal::{SignalSet, is_ignored};
use rocinject_core::text::Age;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::process::Pid;

use crate::exit::Exit;
use crate::runtime::{STANDARD, complain};

const STDOUT: BorrowedFd = STANDARD[1];
const STDERR: BorrowedFd = STANDARD[2];
/// How long a reader may hold us up once a signal has asked us to finish.
const READER_GRACE: Time = Time::from_secs(2);

pub struct Console {
    verbose: bool,
    pub json: bool,
    signals: OnceCell<OwnedFd>,
    /// A signal that asked us to finish, and has not been acted on.
    caught: Cell<Option<u32>>,
    /// How long a message may wait for its reader; for ever until such a signal has come.
    patience: Cell<Option<Time>>,
    /// The seconds that the progress line shows, or 0 if there is none.
    progress: Cell<u64>,
}

/// Otherwise the next file that we open, a target's memory perhaps, would receive our messages.
pub fn fill_standard_descriptors() {
    for _ in STANDARD.iter().filter(|&&stream| rustix::io::fcntl_getfd(stream).is_err()) {
        core::mem::forget(file::open(CWD, b"/", OFlags::PATH));
    }
}

pub fn print_text(text: &str) -> Exit {
    if file::write_all(STDOUT, text.as_bytes()).is_ok() { Exit::Success } else { Exit::Failure }
}

pub fn print_usage_error(message: &str) -> Exit {
    complain(format_args!("rocinject: {message}\nTry `rocinject --help`."));
    Exit::Usage
}

impl Console {
    pub fn new(verbose: bool, json: bool) -> Self {
        Self {
            verbose,
            json,
            signals: OnceCell::new(),
            caught: Cell::new(None),
            patience: Cell::new(None),
            progress: Cell::new(0),
        }
    }

    /// From now on, signals that would end us only ask us to finish.
    pub fn catch_signals(&self) -> Result<()> {
        let hangup = if is_ignored(SIGHUP) { SIGTERM } else { SIGHUP };
        let signals = SignalSet::of(&[SIGINT, SIGTERM, hangup, SIGCHLD, SIGPIPE]);
        let descriptor = signals.descriptor().to("watch for signals")?;
        self.signals.get_or_init(|| descriptor);
        signals.set_blocked(true).to("block signals")
    }

    pub fn signals(&self) -> Option<BorrowedFd<'_>> {
        self.signals.get().map(AsFd::as_fd)
    }

    /// Reads the signals that have come, and returns one that asks us to finish.
    pub fn caught(&self) -> Option<u32> {
        // Each is a `signalfd_siginfo`, which starts with the number.
        let mut records = [[0u8; 128]; 8];
        let read = self.signals().and_then(|signals| rustix::io::read(signals, records.as_flattened_mut()).ok());
        let numbers = records[..read.unwrap_or(0) / 128].iter().map(|record| u32::from(record[0]));
        numbers.filter(|signal| ![SIGCHLD, SIGPIPE].contains(signal)).for_each(|signal| {
            self.caught.set(Some(signal));
            self.patience.update(|patience| patience.or(Some(READER_GRACE)));
        });
        self.caught.get()
    }

    /// The request to finish has been heard; only another one cuts the detach short.
    pub fn forget_signals(&self) {
        self.caught();
        self.caught.set(None);
    }

    /// A line for people. With `--json` it gives way to the objects.
    pub fn out(&self, line: fmt::Arguments) {
        self.prompt(&format!("{line}\n"));
    }

    pub fn prompt(&self, text: &str) {
        self.clear_progress();
        self.write(if self.json { STDERR } else { STDOUT }, text);
    }

    pub fn err(&self, line: fmt::Arguments) {
        self.clear_progress();
        self.write(STDERR, &format!("rocinject: {line}\n"));
    }

    pub fn object(&self, object: String) {
        self.write(STDOUT, &(object + "\n"));
    }

    /// One write, so that the lines of many nodes do not mix. The reader may have gone or stalled,
    /// and that must not keep us from detaching.
    fn write(&self, stream: BorrowedFd, text: &str) {
        while let Some(signals) = self.signals() {
            let mut sources = [PollFd::new(&stream, PollFlags::OUT), PollFd::new(&signals, PollFlags::IN)];
            match poll(&mut sources, self.patience.get().map(clock::timespec).as_ref()) {
                Ok(0) => return self.patience.set(Some(Time::ZERO)),
                Ok(_) if sources[0].revents().is_empty() => self.caught(),
                _ => break,
            };
        }
        let _ = file::write_all(stream, text.as_bytes());
    }

    fn clear_progress(&self) {
        if self.progress.take() != 0 {
            self.write(STDERR, "\r\x1b[K");
        }
    }
}

impl Front for Console {
    fn say(&self, level: Level, pid: Pid, message: fmt::Arguments) {
        match level {
            Level::Warning => self.err(format_args!("warning: PID {pid}: {message}")),
            Level::Step if self.verbose => self.err(format_args!("PID {pid}: {message}")),
            Level::Step => {}
        }
    }

    /// SIGCHLD wakes this when a traced thread stops.
    fn pause(&self, duration: Time) {
        let Some(signals) = self.signals() else { return clock::sleep(duration) };
        if poll(&mut [PollFd::new(&signals, PollFlags::IN)], Some(&clock::timespec(duration))) == Ok(1) {
            self.caught();
        }
    }

    fn is_interrupted(&self) -> bool {
        self.caught.get().is_some()
    }

    fn progress(&self, calls: usize, elapsed: Time) {
        let seconds = elapsed.as_secs();
        if calls == 0 {
            self.clear_progress();
        } else if seconds != self.progress.get() && rustix::termios::isatty(STDERR) {
            self.progress.set(seconds);
            let line = format!("\rrocinject: waiting for ROCm in {calls} process(es): {}\x1b[K", Age(elapsed));
            self.write(STDERR, &line);
        }
    }
}
