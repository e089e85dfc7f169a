//! The commands that lead to a call: the plain run, `attach`, `detach`, and `doctor`, which stops
//! just short of one.

use alloc::vec::Vec;

use linux_raw_sys::general::{SIGTSTP, SIGTTOU};
use rocinject_core::bail;
use rocinject_core::cause::Cause;
use rocinject_core::error::{Context, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::batch;
use rocinject_core::rocm::session::{self, Session, Stage};
use rocinject_core::rocm::tool::send::Parcel;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::pages::PageVec;
use rocinject_core::sys::signal::SignalSet;
use rocinject_core::text::{Age, Shown};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::Arguments;
use crate::collect::Collector;
use crate::commands::Command;
use crate::console::Console;
use crate::exit::Exit;
use crate::report::{self, Details};
use crate::time::Utc;
use crate::wait::{Until, wait};
use crate::{facts, harvest, naming, planning};

/// What stands for the attach library in the lines that scripts expect of `rocprof-attach`.
const LIBRARY: &str = "rocinject";
/// How long before `--start-at` the checks are made: late enough to hold, early enough to finish.
const LEAD: Time = Time::from_secs(3);

struct Run<'a> {
    arguments: &'a Arguments,
    console: &'a Console,
    sessions: PageVec<Session>,
    details: Vec<Details>,
}

pub fn run(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let sessions = arguments.selectors.select(ours, console)?;
    let rank = |session: &Session| console.json.then(|| facts::rank_of(session.pid))?;
    let details = sessions.iter().map(|session| Details::of_rank(rank(session))).collect();
    let mut run = Run { arguments, console, sessions, details };
    // A few descriptors for each process, and one for each file. If this fails, less can be done at once.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let result = run.execute(ours);
    for (session, details) in run.sessions.iter().zip(&run.details).filter(|_| !arguments.is_rehearsal()) {
        let is_over = match &session.stage {
            Stage::Attached => false,
            Stage::Failed(error) if matches!(error.cause(), Cause::Timeout | Cause::Interrupted) => false,
            _ => !details.is_left_attached,
        };
        details.capture.iter().filter(|_| is_over).for_each(naming::release);
    }
    result.map(|()| report::finish(&run.sessions, &run.details, console))
}

impl Run<'_> {
    fn execute(&mut self, ours: &Environment) -> Result<()> {
        let arguments = self.arguments;
        let parcel = arguments.tool.as_deref().filter(|_| arguments.send_tool).map(Parcel::read).transpose()?;
        if let (Some(start), Some(duration)) = (arguments.start_at, arguments.duration)
            && clock::wall() > start + duration
        {
            bail!(TooLate, "the window that began at {} is already over", Utc(start));
        }
        if arguments.is_rehearsal() {
            arguments.collect.as_deref().map(Collector::check).transpose()?;
            self.plan(ours, parcel.as_ref(), true)?;
            for session in self.sessions.iter().filter(|_| !self.console.json) {
                if let Stage::Ready(plan) = &session.stage {
                    report::rehearsal(session.pid, plan, arguments.dry_run, self.console);
                }
            }
            return Ok(());
        }
        let collector = arguments.collect.as_deref().map(Collector::new).transpose()?;
        self.console.catch_signals()?;
        if arguments.command != Command::Detach {
            self.attach(ours, parcel.as_ref())?;
        }
        // Whatever goes wrong in the wait, what was attached is detached.
        let waited = if arguments.command == Command::Run { self.hold() } else { Ok(()) };
        if arguments.command != Command::Attach {
            self.detach(collector.as_ref())?;
        }
        waited
    }

    fn plan(&mut self, ours: &Environment, parcel: Option<&Parcel>, is_rehearsal: bool) -> Result<()> {
        planning::plan(
            &mut self.sessions,
            &mut self.details,
            self.arguments,
            ours,
            parcel,
            is_rehearsal,
            self.console,
        )?;
        report::plans(&self.sessions, self.console);
        report::problems(&mut self.sessions, &mut self.details, "attach to", self.console);
        Ok(())
    }

    fn attach(&mut self, ours: &Environment, parcel: Option<&Parcel>) -> Result<()> {
        let (arguments, console) = (self.arguments, self.console);
        if let Some(start) = arguments.start_at {
            self.approach(start, ours, parcel)?;
        }
        self.plan(ours, parcel, false)?;
        for session in self.sessions.iter().filter(|session| session.is_ready()) {
            console.out(format_args!("Attaching to PID {} using library {LIBRARY}", session.pid));
        }
        // The slow parts come first, so that the attaches themselves start together.
        without_suspension(|| {
            for session in self.sessions.iter_mut() {
                session.with_plan(|plan| plan.ensure_helper(arguments.timeout, console));
                parcel
                    .into_iter()
                    .for_each(|parcel| session.with_plan(|plan| plan.deliver(parcel, arguments.timeout, console)));
            }
            Ok(())
        })?;
        if let Some(start) = arguments.start_at.filter(|_| self.sessions.iter().any(Session::is_ready)) {
            wait(Until::Time(start), &[], console)?;
        }
        console.caught();
        without_suspension(|| batch::run(&mut self.sessions, arguments.timeout, console))?;
        for (session, details) in
            self.sessions.iter().zip(&self.details).filter(|(session, _)| matches!(session.stage, Stage::Attached))
        {
            console.out(format_args!("Attaching to PID {} using library {LIBRARY} :: success", session.pid));
            if let Some(capture) = &details.capture {
                console.out(format_args!("PID {} will write to {}/", session.pid, Shown(&capture.theirs)));
            }
        }
        report::problems(&mut self.sessions, &mut self.details, "attach to", console);
        Ok(())
    }

    /// Waits until shortly before `start`, after a first round of checks that fails early.
    fn approach(&mut self, start: Time, ours: &Environment, parcel: Option<&Parcel>) -> Result<()> {
        let now = clock::wall();
        if now >= start {
            self.console.err(format_args!("warning: the start time passed {} ago; attaching now", Age(now - start)));
        } else if start - now > LEAD {
            self.plan(ours, parcel, true)?;
            if self.sessions.iter().any(Session::is_ready) {
                self.console.out(format_args!("Waiting until {}", Utc(start)));
                wait(Until::Time(start - LEAD), &[], self.console)?;
            }
            self.sessions
                .iter_mut()
                .filter(|session| session.is_ready())
                .for_each(|session| session.stage = Stage::Selected);
        }
        Ok(())
    }

    /// Waits for the end of the capture.
    fn hold(&self) -> Result<()> {
        let attached: Vec<_> = self.sessions.iter().filter_map(|session| Some(session.ticket?.identity)).collect();
        if attached.is_empty() {
            return Ok(());
        }
        let until = match (self.arguments.duration, self.arguments.start_at) {
            (None, _) => Until::Input,
            (Some(duration), None) => Until::Elapsed(duration),
            (Some(duration), Some(start)) => Until::Time(start + duration),
        };
        match self.arguments.duration {
            Some(duration) => self.console.out(format_args!("Attaching for {} msec...\n", duration.as_millis())),
            None => self.console.prompt("Press Enter to detach..."),
        }
        wait(until, &attached, self.console)
    }

    fn detach(&mut self, collector: Option<&Collector>) -> Result<()> {
        let Self { arguments, console, sessions, details } = self;
        console.forget_signals();
        session::prepare_detach(sessions, *console, &mut |index, target| {
            if arguments.command == Command::Detach {
                details[index].capture = harvest::rediscover(target, console);
            }
        });
        for (session, details) in sessions.iter().zip(details.iter_mut()) {
            details.has_exited = session.ticket.is_some()
                && matches!(&session.stage, Stage::Failed(error) if error.cause() == Cause::TargetExited);
        }
        report::plans(sessions, console);
        if sessions.iter().any(Session::is_ready) {
            console.out(format_args!("Detaching. Please wait, this can take up to 1-2 minutes"));
            without_suspension(|| batch::run(sessions, arguments.timeout, *console))?;
        }
        for (session, details) in sessions.iter_mut().zip(details.iter_mut()) {
            let was_attached =
                session.ticket.is_some() || (arguments.command == Command::Detach && details.capture.is_some());
            details.is_left_attached =
                was_attached && matches!(&session.stage, Stage::Failed(error) if !error.cause().ends_capture());
            let is_detached = matches!(session.stage, Stage::Detached);
            if is_detached {
                console.out(format_args!("Detaching from PID {} using library {LIBRARY} :: success", session.pid));
            }
            if (is_detached || details.has_exited)
                && let Err(error) = harvest::harvest(session.pid, details, collector, console)
            {
                console.err(format_args!("error: PID {}: {error}", session.pid));
                details.set_failed();
                session.stage = Stage::Failed(error);
            }
        }
        report::problems(sessions, details, "detach from", console);
        Ok(())
    }
}

/// Ctrl-Z waits until `calls` is done: a thread that we hold would be suspended with us.
fn without_suspension(calls: impl FnOnce() -> Result<()>) -> Result<()> {
    let signals = SignalSet::of(&[SIGTSTP, SIGTTOU]);
    signals.set_blocked(true).to("block signals")?;
    calls().and(signals.set_blocked(false).to("unblock signals"))
}
