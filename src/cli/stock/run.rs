//! Making the calls, and keeping each target's window. One loop serves every target.

use linux_raw_sys::general::{SIGTSTP, SIGTTOU};
use rocinject_core::error::{Attempt, Result};
use rocinject_core::inject::Tracer;
use rocinject_core::rocm::attach::{Batch, Done, Work};
use rocinject_core::sys::clock::{self, Deadline, Time};
use rocinject_core::sys::signal::{SignalName, SignalSet};

use super::reserve::Reserved;
use super::session::{Ended, Phase, Session};
use super::watch::{Input, WakeSources, Watched};
use crate::options::values::Timing;
use crate::ui::console::Console;
use crate::ui::outcome::Row;

/// Ctrl-Z waits while there are calls: a thread that we hold would be suspended with us.
const SUSPENSION: SignalSet = SignalSet::of(&[SIGTSTP, SIGTTOU]);
/// How long the prompt waits for attaches that are slower than the first.
const SLOW_ATTACHES: Time = Time::from_secs(2);
/// Input that ends this soon after the prompt was never open to anybody.
const AT_ONCE: Time = Time::from_secs(1);

/// Which calls a run makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    Attach,
    AttachAndDetach,
    Detach,
}

struct Run<'a> {
    calls: Calls,
    timing: Timing,
    /// When the windows are to open, if not at once.
    start: Option<Time>,
    console: &'a Console,
    batch: Batch<'a, 'a>,
    sessions: Vec<Row<Session>>,
    /// When the first window opened.
    opened: Option<Time>,
    has_prompted: bool,
    has_detached: bool,
    /// Whether the user has asked to end every window.
    is_ending: bool,
}

pub fn run(
    rows: Vec<Row<Reserved>>,
    calls: Calls,
    timing: Timing,
    start: Option<Time>,
    console: &Console,
) -> Result<Vec<Row<Ended>>> {
    console.without_waiting(|| {
        SUSPENSION.set_blocked(true).to("block signals")?;
        let tracer = Tracer::new(console);
        let mut run = Run {
            calls,
            timing,
            start,
            console,
            batch: Batch::new(&tracer, timing.timeout),
            sessions: Vec::new(),
            opened: None,
            has_prompted: false,
            has_detached: false,
            is_ending: false,
        };
        rows.into_iter().try_for_each(|row| run.add(row))?;
        while run.turn()? {}
        let ended = run.sessions.drain(..).map(|row| row.then(|_, session| Ok(session.end()))).collect();
        drop(run);
        drop(tracer);
        SUSPENSION.set_blocked(false).to("unblock signals")?;
        Ok(ended)
    })
}

impl<'a> Run<'a> {
    fn add(&mut self, row: Row<Reserved<'a>>) -> Result<()> {
        let is_detach = self.calls == Calls::Detach;
        let mut work = None;
        let session = row.then(|pid, Reserved { plan, reservation }| {
            work = Some(Work::Planned(plan));
            let phase = if is_detach { Phase::Detaching } else { Phase::Attaching };
            Ok(Session::new(pid, phase, reservation, self.console))
        });
        self.sessions.push(session);
        if is_detach && work.is_some() {
            self.announce_detach();
        }
        work.map_or(Ok(()), |work| self.batch.add(self.sessions.len() - 1, work))
    }

    /// Does what is due, or else waits for it. Returns false when there is nothing left to do.
    fn turn(&mut self) -> Result<bool> {
        let start = self.start.map(Deadline::Wall).filter(|start| !start.has_passed());
        self.batch.hold_attaches(start.is_some() && self.console.io.signals.caught().is_none());
        let keeps_windows = self.calls == Calls::AttachAndDetach;
        if keeps_windows {
            self.prompt();
            self.close_due_windows()?;
        }
        let has_window = keeps_windows && self.has(|phase| matches!(phase, Phase::Open(_)));
        if self.batch.is_empty() && !has_window {
            return Ok(false);
        }
        let is_idle = self.batch.is_idle();
        if !is_idle {
            self.make_calls();
        }
        if is_idle || has_window {
            self.wait(start, is_idle);
        }
        Ok(true)
    }

    fn has(&self, wanted: fn(&Phase) -> bool) -> bool {
        self.sessions.iter().any(|row| row.state.as_ref().is_ok_and(|session| wanted(&session.phase)))
    }

    fn make_calls(&mut self) {
        let Self { timing, start, console, sessions, opened, .. } = self;
        self.batch.turn(&mut |index, result| {
            let now = clock::monotonic();
            let deadline = timing.duration.map(|duration| match *start {
                Some(start) => Deadline::Wall(start + duration),
                None => Deadline::Monotonic(now + duration),
            });
            *opened = opened.or(result.is_ok().then_some(now));
            if let Ok(session) = &mut sessions[index].state {
                session.conclude(result, deadline, console);
            }
        });
    }

    /// Says how the windows will end, once the attaches are done or some are plainly stuck.
    fn prompt(&mut self) {
        let Some(opened) = self.opened.filter(|_| !self.has_prompted) else { return };
        self.has_prompted =
            !self.has(|phase| matches!(phase, Phase::Attaching)) || clock::since(opened) > SLOW_ATTACHES;
        match self.timing.duration {
            _ if !self.has_prompted => {}
            Some(duration) => self.console.out(format_args!("Attaching for {} msec...\n", duration.as_millis())),
            None => self.console.prompt("Press Enter to detach..."),
        }
    }

    fn close_due_windows(&mut self) -> Result<()> {
        if !self.is_ending
            && self.opened.is_some()
            && let Some(signal) = self.console.io.signals.caught()
        {
            self.console.out(format_args!("\nCaught signal {}", SignalName(signal)));
            self.is_ending = true;
        }
        for index in 0..self.sessions.len() {
            let Ok(session) = &mut self.sessions[index].state else { continue };
            let Some(window) = session.window() else { continue };
            let capture = window.capture;
            let is_due = self.is_ending || window.deadline.is_some_and(Deadline::has_passed);
            if !is_due {
                window.watched.get_or_insert_with(|| Watched::new(capture.identity));
            }
            if let Some(ending) = window.watched.as_mut().and_then(Watched::ending) {
                session.capture.ending = ending;
                session.conclude(Ok(Done::Exited), None, self.console);
            } else if is_due {
                session.phase = Phase::Detaching;
                self.announce_detach();
                self.batch.add(index, Work::End(capture))?;
            }
        }
        Ok(())
    }

    fn announce_detach(&mut self) {
        if !std::mem::replace(&mut self.has_detached, true) {
            self.console.out(format_args!("Detaching. Please wait, this can take up to 1-2 minutes"));
        }
    }

    /// Sleeps until something is due or, while there are calls to serve, only looks.
    fn wait(&mut self, start: Option<Deadline>, may_sleep: bool) {
        let reads_input = self.has_prompted && self.timing.duration.is_none() && !self.is_ending;
        let mut sources = WakeSources { deadline: start, reads_input, targets: Vec::new() };
        for window in self.sessions.iter_mut().filter_map(|row| row.state.as_mut().ok()?.window()) {
            sources.deadline = sources.deadline.into_iter().chain(window.deadline).min();
            sources.targets.extend(&mut window.watched);
        }
        let _ = may_sleep.then(|| SUSPENSION.set_blocked(false));
        let waited = sources.wait(may_sleep, self.console);
        let _ = may_sleep.then(|| SUSPENSION.set_blocked(true));
        // Whatever goes wrong in the wait, what was attached is detached.
        let input = waited.unwrap_or_else(|error| {
            self.console.err(format_args!("warning: {error}"));
            Some(Input::Line)
        });
        if input == Some(Input::End) && self.opened.is_some_and(|opened| clock::since(opened) < SLOW_ATTACHES + AT_ONCE)
        {
            self.console.err(format_args!(
                "warning: standard input is at its end, as under srun or kubectl exec, so the capture ends at once; \
                give its length with -d"
            ));
        }
        self.is_ending |= input.is_some();
    }
}
