//! Printing: which stream a message goes to, and whether `--json`, `-q` or `-v` lets it through.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::Error;
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{Age, Time};
use rocinject_core::sys::stdio::STDERR;
use rustix::process::Pid;
use rustix::termios::isatty;

use super::notice::{Notice, Problem, Repeats, WARNING};
use super::process_result::ProcessResult;
use crate::options::{OutputOptions, spelling};
use crate::os::io::{Io, Stream, screen_of};

/// Where messages and results go instead of the standard streams, on a node of `--all-nodes`.
pub trait Outlet {
    fn notice(&self, notice: Notice);
    fn result(&self, result: ProcessResult);
}

pub struct Console {
    pub io: Io,
    pub options: OutputOptions,
    pub outlet: Option<Rc<dyn Outlet>>,
    repeats: RefCell<Repeats>,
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
            outlet: None,
            repeats: RefCell::default(),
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
        if let Some(outlet) = &self.outlet {
            return text.lines().for_each(|line| outlet.notice(Notice::Line(line.into())));
        }
        self.flush();
        self.io.write(self.stream_for_people(), text);
    }

    /// How many columns [`Self::prompt`] has, if it goes to a terminal.
    pub fn width(&self) -> Option<usize> {
        screen_of(self.stream_for_people()).map(|(_, columns)| columns)
    }

    fn stream_for_people(&self) -> Stream {
        if self.options.json || self.options.streams_data { Stream::Err } else { Stream::Out }
    }

    /// Text for people when standard output carries data.
    pub fn aside(&self, text: &str) {
        self.flush();
        self.io.write(Stream::Err, text);
    }

    pub fn err(&self, line: fmt::Arguments) {
        match &self.outlet {
            Some(outlet) => outlet.notice(Notice::Message(line.to_string())),
            None => self.aside(&format!("rocinject: {line}\n")),
        }
    }

    /// `action` completes the words "cannot ... PID 7".
    pub fn fail(&self, action: &str, pid: Pid, error: &Error) {
        self.problem(&format!("error: cannot {action}"), Some(pid), format_args!("{error}"));
    }

    /// A line on standard error. Processes or nodes that have the same problem later are only named.
    pub fn problem(&self, opening: &str, pid: Option<Pid>, reason: fmt::Arguments) {
        let pid = pid.map(|pid| pid.as_raw_pid() as u32);
        let problem = Problem { opening: opening.into(), pid, reason: reason.to_string() };
        match &self.outlet {
            Some(outlet) => outlet.notice(Notice::Problem(problem)),
            None => self.unless_repeated(None, &problem, format_args!("{problem}")),
        }
    }

    /// Shows what a node has said.
    pub fn relay(&self, node: &str, notice: Notice) {
        match notice {
            Notice::Line(line) => self.out(format_args!("{node}: {}", Escaped(line.as_bytes()))),
            Notice::Message(line) => self.err(format_args!("{node}: {}", Escaped(line.as_bytes()))),
            Notice::Note(note) => self.note(Escaped(note.as_bytes()).to_string()),
            Notice::Problem(problem) => self.unless_repeated(Some(node), &problem, format_args!("{node}: {problem}")),
        }
    }

    fn unless_repeated(&self, node: Option<&str>, problem: &Problem, line: fmt::Arguments) {
        if !self.repeats.borrow_mut().absorb(node, problem) {
            self.clear_progress();
            self.io.write(Stream::Err, &format!("rocinject: {line}\n"));
        }
    }

    fn note(&self, note: String) {
        if let Some(outlet) = &self.outlet {
            outlet.notice(Notice::Note(note));
        } else if !self.notes.borrow().contains(&note) {
            self.remark(format_args!("note: {note}"));
            self.notes.borrow_mut().push(note);
        }
    }

    /// Names the processes whose problems were not shown, and removes the progress line. Any other output does too.
    pub fn flush(&self) {
        self.clear_progress();
        let lines = self.repeats.borrow_mut().take_lines();
        lines.iter().for_each(|line| self.io.write(Stream::Err, &format!("rocinject: {line}\n")));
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

    /// A line of JSON, with its newline.
    pub fn object(&self, line: &str) {
        self.io.write(Stream::Out, line);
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
                self.problem(WARNING, Some(pid), message);
                let warning = (pid, format!("{message}"));
                if !self.warnings.borrow().contains(&warning) {
                    self.warnings.borrow_mut().push(warning);
                }
            }
            Level::Note => self.note(message.to_string()),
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
