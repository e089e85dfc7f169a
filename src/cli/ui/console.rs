//! The command's standard streams and signals.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;

use linux_raw_sys::general::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
use rocinject_core::error::{Attempt, Reason, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{self, Age, Time};
use rocinject_core::sys::file;
use rocinject_core::sys::signal::{SignalSet, is_ignored};
use rocinject_core::sys::stdio::{STDERR, STDIN, STDOUT};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::OwnedFd;
use rustix::fs::{CWD, OFlags};
use rustix::process::{Pid, getpid};
use rustix::termios::isatty;

use super::exit::Exit;
use super::outbox::Outbox;
use crate::args::{Arguments, spelling};
use crate::cluster::uplink::Uplink;

/// How long a reader may hold us up once a signal has asked us to finish.
const READER_GRACE: Time = Time::from_secs(2);
const LOST: &str = "cannot write to standard output";

pub struct Console {
    verbose: bool,
    pub json: bool,
    /// Whether standard output carries data, so that text for people goes to standard error.
    carries_data: bool,
    /// Whether to leave out what is neither an answer, a warning nor an error.
    is_quiet: bool,
    /// Whether that includes the lines of [`Self::out`].
    hides_lines: bool,
    /// Where results go instead, on a node of `--all-nodes`.
    pub uplink: Option<Uplink>,
    out: RefCell<Outbox>,
    err: RefCell<Outbox>,
    /// False while a target depends on us. Messages are then kept until their reader has room.
    may_wait: Cell<bool>,
    /// How long a message may wait for its reader; for ever until a signal has asked us to finish.
    reader_limit: Cell<Option<Time>>,
    signals: OnceCell<OwnedFd>,
    /// Those of them that would end us if they were not blocked.
    fatal: Cell<SignalSet>,
    /// How many such signals have come, and the last of them.
    caught: Cell<(u32, u32)>,
    /// The seconds that the progress line shows, or 0 if there is none.
    progress: Cell<u64>,
    is_terminal: OnceCell<bool>,
    /// What stands for success, once something was asked for that no process answers to.
    best_exit: Cell<Exit>,
    /// Those that have been printed.
    notes: RefCell<Vec<String>>,
    /// Those that are still to go into the JSON of their process.
    warnings: RefCell<Vec<(Pid, String)>>,
}

/// Otherwise the next file that we open, a target's memory perhaps, would receive our messages.
pub fn fill_standard_descriptors() {
    for _ in [STDIN, STDOUT, STDERR].into_iter().filter(|&stream| rustix::io::fcntl_getfd(stream).is_err()) {
        std::mem::forget(file::open(CWD, b"/", OFlags::PATH));
    }
}

pub fn print_text(text: &str) -> Exit {
    let Err(errno) = file::write_all(STDOUT, text.as_bytes()) else { return Exit::Success };
    let _ = file::write_all(STDERR, format!("rocinject: error: {LOST}: {}\n", Reason(errno)).as_bytes());
    Exit::Failure
}

pub fn print_usage_error(message: &str) -> Exit {
    let _ = file::write_all(STDERR, format!("rocinject: {message}\nTry `rocinject --help`.\n").as_bytes());
    Exit::Usage
}

impl Console {
    pub fn new(verbose: bool, json: bool) -> Self {
        Self {
            verbose,
            json,
            carries_data: json,
            is_quiet: false,
            hides_lines: false,
            uplink: None,
            out: Outbox::new(STDOUT).into(),
            err: Outbox::new(STDERR).into(),
            may_wait: Cell::new(true),
            reader_limit: Cell::new(None),
            signals: OnceCell::new(),
            fatal: Cell::default(),
            caught: Cell::default(),
            progress: Cell::new(0),
            is_terminal: OnceCell::new(),
            best_exit: Cell::new(Exit::Success),
            notes: RefCell::default(),
            warnings: RefCell::default(),
        }
    }

    pub fn of(arguments: &Arguments) -> Self {
        Self {
            carries_data: arguments.json || arguments.streams(),
            is_quiet: arguments.quiet,
            hides_lines: arguments.quiet && arguments.only_reports_progress(),
            ..Self::new(arguments.verbose, arguments.json)
        }
    }

    /// From now on, signals that would end us only ask us to finish.
    pub fn catch_signals(&self) -> Result<()> {
        let hangup = if is_ignored(SIGHUP) { SIGTERM } else { SIGHUP };
        let signals = SignalSet::of(&[SIGINT, SIGTERM, hangup, SIGCHLD, SIGPIPE, SIGXFSZ]);
        let descriptor = signals.descriptor().to("watch for signals")?;
        self.signals.get_or_init(|| descriptor);
        // The first process of a container, like one that ignores them, would only lose them.
        let fatal = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal) && !getpid().is_init());
        self.fatal.set(SignalSet::of(&fatal.collect::<Vec<_>>()));
        signals.set_blocked(true).to("block signals")
    }

    /// Runs `work`, which changes nothing and may hang on a file system, with signals ending us as they would any
    /// program. Nothing less ends such a wait.
    pub fn killably<T>(&self, work: impl FnOnce() -> T) -> T {
        let fatal = self.fatal.get();
        // One that has come already is taken in first.
        self.interrupts();
        let _ = fatal.set_blocked(false);
        let result = work();
        let _ = fatal.set_blocked(true);
        result
    }

    /// Keeps the exit status from being 0.
    pub fn note_shortfall(&self, best_exit: Exit) {
        self.best_exit.set(best_exit);
    }

    /// The exit status, given what the command made of its work. `is_answer` if it printed what was
    /// asked for, and not just its progress.
    pub fn settle(&self, exit: Exit, is_answer: bool) -> Exit {
        let exit = if exit == Exit::Success { self.best_exit.get() } else { exit };
        let (failure, is_stalled) = (self.out.borrow().failure, !self.out.borrow().is_empty());
        let reason: &dyn fmt::Display = match failure {
            Some(errno) => &Reason(errno),
            None if is_stalled => &"its reader has stalled",
            None => return exit,
        };
        let (level, exit) = if is_answer || self.json { ("error", Exit::Failure) } else { ("warning", exit) };
        self.err(format_args!("{level}: {LOST}: {reason}"));
        exit
    }

    /// The last signal that asked us to finish.
    pub fn caught(&self) -> Option<u32> {
        (self.interrupts() > 0).then(|| self.caught.get().1)
    }

    /// Runs `work` with no message ever making it wait, and delivers the rest afterwards.
    pub fn without_waiting<T>(&self, work: impl FnOnce() -> T) -> T {
        self.outboxes().for_each(|outbox| outbox.borrow_mut().avoid_blocking());
        self.may_wait.set(false);
        let result = work();
        self.may_wait.set(true);
        self.clear_progress();
        self.deliver();
        result
    }

    /// Sleeps until one of `sources` is ready, a signal comes, a waiting message can go or `limit` passes.
    pub fn sleep<'a>(&'a self, sources: &mut Vec<PollFd<'a>>, limit: Option<Time>) -> rustix::io::Result<usize> {
        let given = sources.len();
        sources.extend(self.signals.get().map(|signals| PollFd::new(signals, PollFlags::IN)));
        let waiting = self.outboxes().map(RefCell::borrow).filter(|outbox| !outbox.is_empty());
        sources.extend(waiting.map(|outbox| PollFd::from_borrowed_fd(outbox.stream, PollFlags::OUT)));
        let ready = rustix::io::retry_on_intr(|| poll(sources, limit.map(clock::timespec).as_ref()))?;
        if self.signals.get().is_some() && !sources[given].revents().is_empty() {
            self.interrupts();
        }
        sources.truncate(given);
        self.outboxes().for_each(|outbox| outbox.borrow_mut().deliver(self.may_wait.get()));
        Ok(ready)
    }

    /// A line for people. It gives way to data, such as the objects of `--json`.
    pub fn out(&self, line: fmt::Arguments) {
        if !self.hides_lines {
            self.prompt(&format!("{line}\n"));
        }
    }

    pub fn prompt(&self, text: &str) {
        self.clear_progress();
        self.write(if self.carries_data { &self.err } else { &self.out }, text);
    }

    /// Text for people when standard output carries data.
    pub fn aside(&self, text: &str) {
        self.clear_progress();
        self.write(&self.err, text);
    }

    /// Whether the readers have taken every message.
    pub fn is_drained(&self) -> bool {
        self.outboxes().all(|outbox| outbox.borrow().is_empty())
    }

    pub fn err(&self, line: fmt::Arguments) {
        self.clear_progress();
        self.write(&self.err, &format!("rocinject: {line}\n"));
    }

    /// A line on standard error that `-q` leaves out.
    pub fn remark(&self, line: fmt::Arguments) {
        if !self.is_quiet {
            self.err(line);
        }
    }

    pub fn warnings(&self, pid: Pid) -> Vec<String> {
        self.warnings.borrow().iter().filter(|(about, _)| *about == pid).map(|(_, text)| text.clone()).collect()
    }

    pub fn forget_warnings(&self) {
        self.warnings.take();
    }

    /// Shows a line that the next one replaces, each second from the first. False if there is no terminal for that.
    pub fn status(&self, elapsed: Time, line: fmt::Arguments) -> bool {
        let (seconds, is_terminal) = (elapsed.as_secs(), *self.is_terminal.get_or_init(|| isatty(STDERR)));
        if is_terminal && !self.is_quiet && seconds > self.progress.get() && self.err.borrow().is_empty() {
            self.progress.set(seconds);
            self.write(&self.err, &format!("\rrocinject: {line}\x1b[K"));
        }
        is_terminal
    }

    pub fn object(&self, object: String) {
        self.write(&self.out, &(object + "\n"));
    }

    fn outboxes(&self) -> impl Iterator<Item = &RefCell<Outbox>> {
        [&self.out, &self.err].into_iter()
    }

    fn write(&self, outbox: &RefCell<Outbox>, text: &str) {
        outbox.borrow_mut().push(text);
        outbox.borrow_mut().deliver(self.may_wait.get());
        self.deliver();
    }

    /// Waits for the readers, if we may.
    fn deliver(&self) {
        while self.may_wait.get() && self.outboxes().any(|outbox| !outbox.borrow().is_empty()) {
            if !matches!(self.sleep(&mut Vec::new(), self.reader_limit.get()), Ok(1..)) {
                return self.reader_limit.set(Some(Time::ZERO));
            }
        }
    }

    fn clear_progress(&self) {
        if self.progress.take() != 0 {
            self.write(&self.err, "\r\x1b[K");
        }
    }
}

impl Frontend for Console {
    fn say(&self, level: Level, pid: Pid, message: fmt::Arguments) {
        match level {
            Level::Warning => {
                self.err(format_args!("warning: PID {pid}: {message}"));
                let warning = (pid, format!("{message}"));
                if !self.warnings.borrow().contains(&warning) {
                    self.warnings.borrow_mut().push(warning);
                }
            }
            Level::Note => {
                let note = format!("note: {message}");
                if !self.notes.borrow().contains(&note) {
                    self.remark(format_args!("{note}"));
                    self.notes.borrow_mut().push(note);
                }
            }
            Level::Step if self.verbose => self.err(format_args!("PID {pid}: {message}")),
            Level::Step => {}
        }
    }

    fn spell(&self, variables: &Environment, wanted: &dyn Fn(&[u8]) -> bool, out: &mut fmt::Formatter) -> fmt::Result {
        let (options, others) = spelling::options(variables, wanted);
        out.write_str(&[options, others].concat().join(" "))
    }

    /// SIGCHLD wakes this when a traced thread stops.
    fn pause(&self, duration: Time) {
        let _ = self.sleep(&mut Vec::new(), Some(duration));
    }

    fn interrupts(&self) -> u32 {
        // Each is a `signalfd_siginfo`, which starts with the number.
        let mut records = [[0u8; 128]; 8];
        let read = self.signals.get().and_then(|signals| rustix::io::read(signals, records.as_flattened_mut()).ok());
        let numbers = records[..read.unwrap_or(0) / 128].iter().map(|record| u32::from(record[0]));
        for signal in numbers.filter(|signal| ![SIGCHLD, SIGPIPE, SIGXFSZ].contains(signal)) {
            self.caught.update(|(count, _)| (count + 1, signal));
            self.reader_limit.update(|limit| limit.or(Some(READER_GRACE)));
        }
        self.caught.get().0
    }

    fn progress(&self, calls: usize, elapsed: Time) {
        if calls == 0 {
            self.clear_progress();
        } else {
            self.status(elapsed, format_args!("waiting for ROCm in {calls} process(es): {}", Age(elapsed)));
        }
    }
}
