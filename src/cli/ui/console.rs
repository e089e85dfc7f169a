//! Printing: which stream a message goes to, and whether `--json`, `-q` or `-v` lets it through.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;

use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{Age, Time};
use rocinject_core::sys::stdio::STDERR;
use rustix::process::Pid;
use rustix::termios::isatty;

use crate::options::{OutputOptions, spelling};
use crate::os::io::{Io, Stream};

pub struct Console {
    pub io: Io,
    pub options: OutputOptions,
    /// The seconds that the progress line shows, or 0 if there is none.
    progress: Cell<u64>,
    is_terminal: OnceCell<bool>,
    /// The notes that have been printed, so that each is printed once.
    notes: RefCell<Vec<String>>,
    /// The warnings that are still to go into the JSON of their process.
    warnings: RefCell<Vec<(Pid, String)>>,
}

impl Console {
    pub fn new(options: OutputOptions) -> Self {
        Self {
            io: Io::new(),
            options,
            progress: Cell::new(0),
            is_terminal: OnceCell::new(),
            notes: RefCell::default(),
            warnings: RefCell::default(),
        }
    }

    /// [`Io::without_waiting`], which also removes the progress line at the end.
    pub fn without_waiting<T>(&self, work: impl FnOnce() -> T) -> T {
        self.io.without_waiting(|| {
            let result = work();
            self.clear_progress();
            result
        })
    }

    /// A line for people. It gives way to data, such as the objects of `--json`.
    pub fn out(&self, line: fmt::Arguments) {
        if !(self.options.quiet && self.options.is_only_progress) {
            self.prompt(&format!("{line}\n"));
        }
    }

    /// Text for people, which `-q` keeps.
    pub fn prompt(&self, text: &str) {
        self.clear_progress();
        let carries_data = self.options.json || self.options.streams_data;
        self.io.write(if carries_data { Stream::Err } else { Stream::Out }, text);
    }

    /// Text for people when standard output carries data.
    pub fn aside(&self, text: &str) {
        self.clear_progress();
        self.io.write(Stream::Err, text);
    }

    pub fn err(&self, line: fmt::Arguments) {
        self.aside(&format!("rocinject: {line}\n"));
    }

    /// A line on standard error that `-q` leaves out.
    pub fn remark(&self, line: fmt::Arguments) {
        if !self.options.quiet {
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
        if is_terminal && !self.options.quiet && seconds > self.progress.get() && !self.io.has_backlog(Stream::Err) {
            self.progress.set(seconds);
            self.io.write(Stream::Err, &format!("\rrocinject: {line}\x1b[K"));
        }
        is_terminal
    }

    pub fn object(&self, object: String) {
        self.io.write(Stream::Out, &(object + "\n"));
    }

    fn clear_progress(&self) {
        if self.progress.take() != 0 {
            self.io.write(Stream::Err, "\r\x1b[K");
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
            Level::Step if self.options.verbose => self.err(format_args!("PID {pid}: {message}")),
            Level::Step => {}
        }
    }

    fn spell(&self, variables: &Environment, wanted: &dyn Fn(&[u8]) -> bool, out: &mut fmt::Formatter) -> fmt::Result {
        let (options, others) = spelling::options(variables, wanted);
        out.write_str(&[options, others].concat().join(" "))
    }

    /// SIGCHLD wakes this when a traced thread stops.
    fn pause(&self, duration: Time) {
        let _ = self.io.sleep(&mut Vec::new(), Some(duration));
    }

    fn interrupts(&self) -> u32 {
        self.io.signals.count()
    }

    fn progress(&self, calls: usize, elapsed: Time) {
        if calls == 0 {
            self.clear_progress();
        } else {
            self.status(elapsed, format_args!("waiting for ROCm in {calls} process(es): {}", Age(elapsed)));
        }
    }
}
