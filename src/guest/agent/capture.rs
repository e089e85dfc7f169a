//! The life of a capture: its attach, and its end by a `detach`, the timer or the job's exit.

use alloc::ffi::CString;

use rocinject_abi::agent::{Field, Obstacle, Operation, Phase, StateWord, flag};
use rocinject_runtime::libc;
use rocinject_runtime::lock::Lock;
use rocinject_runtime::sys::time::Clock;

use crate::disk::Counter;
use crate::loader::Loader;
use crate::request::Request;
use crate::rocm::{self, Functions};
use crate::spill::Spill;
use crate::stock::CapturePaths;
use crate::timer::{self, Deadline};
use crate::{environment, state};

/// How often the timer tries again to end a capture that it could not.
const RETRY: u64 = 1_000_000_000;

/// If the timer, a `detach` and the process's exit coincide, this lock lets only one of them end the capture.
pub static AGENT: Lock<Agent> = Lock::new(Agent::new());

pub struct Agent {
    loader: Loader,
    capture: Option<Capture>,
    counter: Counter,
    /// The stock tool keeps its first spill directory for good.
    spill: Option<CString>,
    /// Those of the last capture, while the stock tool's settings are those under which it writes nothing.
    quiet: Option<CapturePaths>,
    has_exit_hook: bool,
    is_exiting: bool,
}

struct Capture {
    functions: Functions,
    tool: CString,
    /// Set if the tool is the stock one.
    paths: Option<CapturePaths>,
    deadline: Option<Deadline>,
}

impl Agent {
    pub const fn new() -> Self {
        Self {
            loader: Loader::new(),
            capture: None,
            counter: Counter::new(),
            spill: None,
            quiet: None,
            has_exit_hook: false,
            is_exiting: false,
        }
    }

    pub fn serve(&mut self, request: &Request) -> i32 {
        let is = |operation: Operation| request.get(Field::Operation) == operation as u64;
        // From here on ROCm is being torn down. A capture that has ended can still be reported.
        if self.is_exiting && (self.capture.is_some() || !is(Operation::Detach) || request.has(flag::FOREIGN)) {
            Obstacle::Exiting.code(0)
        } else if is(Operation::Detach) {
            self.detach(request)
        } else if is(Operation::Attach) {
            self.attach(request).err().unwrap_or(0)
        } else {
            self.loader.load(request, || {
                request.variables.iter().for_each(|(name, value)| environment::set(name, value));
                request.functions.attach(request.settings, request.tool)
            })
        }
    }

    fn attach(&mut self, request: &Request) -> Result<(), i32> {
        if self.capture.is_some() || (request.has(flag::FOREIGN) && rocm::is_recording()) {
            return Err(Obstacle::Attached.code(0));
        }
        let mut capture = Capture::of(request);
        if let Err(code) = self.begin(&capture, request) {
            timer::cancel();
            capture.paths.inspect(CapturePaths::clear);
            return Err(code);
        }
        capture.paths.iter_mut().for_each(CapturePaths::find_tool);
        let (window, now) = (request.get(Field::Window), Clock::Wall.now());
        let until = if request.has(flag::UNTIL) {
            capture.deadline = Some((Clock::Wall, window));
            window
        } else if request.has(flag::TIMED) {
            capture.deadline = Some((Clock::Monotonic, Clock::Monotonic.now().saturating_add(window)));
            now.saturating_add(window)
        } else {
            0
        };
        // Only a hook that is newer than the stock tool's statics runs while they are alive.
        if capture.paths.is_some() || !core::mem::replace(&mut self.has_exit_hook, true) {
            libc::at_exit(end_at_exit);
        }
        self.capture = Some(capture);
        Self::announce(request.get(Field::Since), until);
        Ok(())
    }

    fn announce(since: u64, until: u64) {
        for (word, value) in
            [(StateWord::Since, since), (StateWord::Until, until), (StateWord::Failure, 0), (StateWord::FallbackDir, 0)]
        {
            state::set(word, value);
        }
        state::enter(Phase::Attached);
    }

    fn begin(&mut self, capture: &Capture, request: &Request) -> Result<(), i32> {
        capture.paths.as_ref().map_or(Ok(()), CapturePaths::prepare)?;
        // Its thread waits for the lock, and so for the deadline to be known.
        if request.has(flag::TIMED | flag::UNTIL) {
            timer::start(run_timer).map_err(|errno| Obstacle::NoTimer.code(errno))?;
        }
        if let Some(paths) = &capture.paths {
            if self.spill.replace(paths.spill().into()).is_none() {
                libc::at_exit(clear_at_exit);
            }
            // Records that came after the last detach belong to no capture.
            if self.quiet.take().is_some() && !request.has(flag::FOREIGN) {
                paths.drop_records();
            }
            if request.has(flag::NUMBERED) {
                self.counter.put_back();
            }
        }
        let is_first_of_stock = capture.paths.is_some() && state::read(StateWord::Since) == 0;
        let result = self.loader.load(request, || {
            let result = request.functions.attach(request.settings, request.tool);
            is_first_of_stock.then(rocm::prepare_database_writer);
            result
        });
        if capture.paths.is_some() {
            self.counter.keep_later(Counter::take());
        }
        if result != 0 {
            return Err(result);
        }
        rocm::announce_loaded_code();
        Ok(())
    }

    fn detach(&mut self, request: &Request) -> i32 {
        if self.capture.is_none() && request.has(flag::FOREIGN) && rocm::is_recording() {
            self.counter.keep_later(Counter::take());
            self.capture = Some(Capture::of(request));
            Self::announce(request.get(Field::Since), 0);
        }
        let is_reported = state::read(StateWord::Reported) == state::read(StateWord::Since);
        if self.capture.is_none() && is_reported { Obstacle::NotAttached.code(0) } else { self.end(false) }
    }

    /// Detaches, unless that has been done. On failure the capture goes on.
    fn end(&mut self, must_end: bool) -> i32 {
        let Some(Capture { functions, tool, paths, .. }) = &self.capture else { return 0 };
        let now = Clock::Wall.now();
        let result = match paths {
            Some(paths) => paths.detach(&mut self.loader, *functions, tool, must_end),
            None => self.loader.again(&[], || functions.detach()),
        };
        if result == 0 {
            self.quiet = self.capture.take().and_then(|capture| capture.paths);
            timer::cancel();
            state::set(StateWord::Until, now);
        }
        state::enter(if result == 0 { Phase::Ended } else { Phase::Attached });
        result
    }

    /// As [`Self::end`], when nobody is there to be told.
    fn end_alone(&mut self) {
        state::enter(Phase::Ending);
        self.end(true);
    }
}

impl Capture {
    fn of(request: &Request) -> Self {
        let paths = request.has(flag::STOCK).then(|| CapturePaths::of(request));
        Self { functions: request.functions, tool: request.tool.into(), paths, deadline: None }
    }
}

/// Runs `work` under the lock. `None` in a forked child, and on a thread that is already in a call.
pub fn with_agent<R>(work: impl FnOnce(&mut Agent) -> R) -> Option<R> {
    state::is_owner().then(|| AGENT.with(work))?
}

/// The same with a forked child's copy of its parent's agent, unless that was in the middle of a call.
fn with_inherited_agent(work: impl FnOnce(&mut Agent)) {
    if !state::is_owner() && AGENT.is_free() {
        AGENT.with(work);
    }
}

/// The timer's work. Returns when to come again, or `None` once its window is not open any more.
fn end_if_due(is_open: &dyn Fn() -> bool) -> Option<Deadline> {
    with_agent(|agent| {
        let (clock, time) = agent.capture.as_ref().filter(|_| is_open())?.deadline?;
        if clock.now() < time {
            return Some((clock, time));
        }
        agent.end_alone();
        is_open().then(|| (Clock::Monotonic, Clock::Monotonic.now() + RETRY))
    })?
}

extern "C" fn run_timer(window: usize) -> usize {
    timer::serve(window, end_if_due);
    0
}

/// Taking the lock also lets a detach that is writing its files finish.
extern "C" fn end_at_exit(_: usize) {
    with_agent(|agent| {
        agent.is_exiting = true;
        timer::cancel();
        // Any other tool ends a capture in its own way.
        if agent.capture.as_ref().is_some_and(|capture| capture.paths.is_some()) {
            agent.end_alone();
        }
    });
    with_inherited_agent(|agent| {
        let paths = agent.capture.take().and_then(|capture| capture.paths).or(agent.quiet.take());
        paths.inspect(|paths| paths.drop_in_child(&mut agent.loader));
    });
}

/// This runs after the stock tool's own hook, which may make the directories once more.
extern "C" fn clear_at_exit(_: usize) {
    with_agent(|agent| agent.spill.as_deref().map(|spill| Spill(spill).remove()));
}
