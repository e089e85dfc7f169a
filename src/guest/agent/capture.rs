//! The life of a capture: its attach, and its end by a `detach`, the timer or the job's exit.

use alloc::ffi::CString;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::agent::{Field, Obstacle, Operation, Phase, StateWord, flag};
use rocinject_runtime::libc;
use rocinject_runtime::lock::Lock;
use rocinject_runtime::sys::time::{Clock, MILLISECOND, SECOND};

use crate::disk::Counter;
use crate::environment::{self, Variables};
use crate::loader::Loader;
use crate::request::Request;
use crate::rocm::{self, Functions};
use crate::spill::Spill;
use crate::stock::StockCapture;
use crate::timer::{self, Deadline};
use crate::{detour, fork, state, statics, watchdog};

/// How often the timer tries again to end a capture that it could not.
const RETRY: u64 = SECOND;
/// For how long a call into the stock tool keeps the job from forking. The call may need a lock that `fork` holds.
const FORK_WAIT: u64 = 5 * SECOND;
/// Long enough for a call that has just begun to say that it is one of those.
const FORK_WAIT_OTHERWISE: u64 = 20 * MILLISECOND;

/// By the monotonic clock.
static FORKS_WAIT_UNTIL: AtomicU64 = AtomicU64::new(0);

/// If the timer, a `detach` and the process's exit coincide, this lock lets only one of them end the capture.
pub static AGENT: Lock<Agent> = Lock::new(Agent::new());

pub struct Agent {
    loader: Loader,
    capture: Option<Capture>,
    counter: Counter,
    /// The stock tool keeps its first spill directory for good.
    spill: Option<CString>,
    /// Whether the stock tool's settings are those under which it writes nothing.
    is_silenced: bool,
    /// Whether the stock tool has been kept from harming a forked child, and from being torn down too early.
    is_tool_guarded: bool,
    has_exit_hook: bool,
    is_exiting: bool,
}

struct Capture {
    functions: Functions,
    tool: CString,
    /// Set if the tool is the stock one.
    stock: Option<StockCapture>,
    deadline: Option<Deadline>,
}

impl Agent {
    pub const fn new() -> Self {
        Self {
            loader: Loader::with(Variables::new()),
            capture: None,
            counter: Counter::new(),
            spill: None,
            is_silenced: false,
            is_tool_guarded: false,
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
        capture.stock.is_some().then(delay_forks);
        let mut begin = || self.begin(&capture, request);
        let refuses_handlers = !request.has(flag::KEEP_HANDLERS) && state::read(StateWord::Since) == 0;
        if let Err(code) = if request.has(flag::STOCK) { detour::during(refuses_handlers, begin) } else { begin() } {
            timer::cancel();
            capture.stock.inspect(|stock| stock.clear(code));
            return Err(code);
        }
        if let Some(stock) = &mut capture.stock {
            self.guard_tool(stock);
        }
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
        if capture.stock.is_some() || !core::mem::replace(&mut self.has_exit_hook, true) {
            libc::at_exit(end_at_exit);
        }
        self.capture = Some(capture);
        Self::announce(request.get(Field::Since), until);
        Ok(())
    }

    fn guard_tool(&mut self, stock: &mut StockCapture) {
        stock.find_tool();
        if let Some(tool) = stock.tool
            && !core::mem::replace(&mut self.is_tool_guarded, true)
        {
            fork::prepare(tool, stock.spill());
            statics::keep_first(end_at_exit);
        }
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
        if let Some(stock) = &capture.stock {
            stock.prepare(request.has(flag::CLAIM))?;
        }
        // Its thread waits for the lock, and so for the deadline to be known.
        if request.has(flag::TIMED | flag::UNTIL | flag::STOCK) {
            timer::start(run_timer).map_err(|errno| Obstacle::NoTimer.code(errno))?;
        }
        if let Some(stock) = &capture.stock {
            if self.spill.replace(stock.spill().into()).is_none() {
                libc::at_exit(clear_at_exit);
            }
            // Records that came after the last detach belong to no capture.
            if core::mem::take(&mut self.is_silenced) && !request.has(flag::FOREIGN) {
                stock.drop_records();
            }
            if request.has(flag::NUMBERED) {
                self.counter.put_back();
            }
        }
        let is_first_of_stock = capture.stock.is_some() && state::read(StateWord::Since) == 0;
        let result = self.loader.load(request, || {
            let result = request.functions.attach(request.settings, request.tool);
            is_first_of_stock.then(rocm::prepare_database_writer);
            result
        });
        if capture.stock.is_some() {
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
        let Some(Capture { functions, tool, stock, .. }) = &self.capture else { return 0 };
        let now = Clock::Wall.now();
        let result = match stock {
            Some(stock) => {
                delay_forks();
                detour::during(false, || stock.detach(&mut self.loader, *functions, tool, must_end))
            }
            None => self.loader.again(&[], || functions.detach()),
        };
        if result == 0 {
            self.is_silenced = self.capture.take().is_some_and(|capture| capture.stock.is_some());
            timer::cancel();
            state::set(StateWord::Until, now);
        }
        state::enter(if result == 0 { Phase::Ended } else { Phase::Attached });
        result
    }

    /// As [`Self::end`], when nobody is there to be told. `shortage` is why it ends before its time.
    fn end_alone(&mut self, shortage: Option<u16>) {
        state::enter(Phase::Ending);
        self.end(true);
        if let Some(errno) = shortage.filter(|_| self.capture.is_none() && state::read(StateWord::Failure) == 0) {
            state::set(StateWord::Failure, Obstacle::EndedEarly.code(errno) as u64);
        }
    }
}

impl Capture {
    fn of(request: &Request) -> Self {
        let stock = request.has(flag::STOCK).then(|| StockCapture::of(request));
        Self { functions: request.functions, tool: request.tool.into(), stock, deadline: None }
    }
}

/// Runs `work` under the lock. `None` in a forked child, and on a thread that is already in a call.
pub fn with_agent<R>(work: impl FnOnce(&mut Agent) -> R) -> Option<R> {
    state::is_owner().then(|| AGENT.with(work))?
}

/// The timer's work. Returns when to come again, or `None` once its window is not open any more.
fn end_if_due(is_open: &dyn Fn() -> bool) -> Option<Deadline> {
    with_agent(|agent| {
        let capture = agent.capture.as_mut().filter(|_| is_open())?;
        let left = capture.deadline.map(|(clock, time)| time.saturating_sub(clock.now()));
        let shortage = capture.stock.as_mut().filter(|_| left != Some(0)).and_then(StockCapture::check_room);
        if left != Some(0) && shortage.is_none() {
            let is_check_next = capture.stock.is_some() && left.is_none_or(|left| left > watchdog::INTERVAL);
            return if is_check_next { Some(after(watchdog::INTERVAL)) } else { capture.deadline };
        }
        agent.end_alone(shortage);
        is_open().then(|| after(RETRY))
    })?
}

fn after(delay: u64) -> Deadline {
    (Clock::Monotonic, Clock::Monotonic.now() + delay)
}

/// A child that is forked in the middle of a call would inherit the tool's locks, and could hang in its exit.
pub extern "C" fn before_fork() {
    if state::is_owner() {
        let soon = Clock::Monotonic.now() + FORK_WAIT_OTHERWISE;
        if !AGENT.before_fork(|| FORKS_WAIT_UNTIL.load(Relaxed).max(soon)) && detour::is_active() {
            fork::prepare_in_mid_call();
        }
    }
}

pub extern "C" fn after_fork() {
    AGENT.after_fork();
}

fn delay_forks() {
    FORKS_WAIT_UNTIL.store(Clock::Monotonic.now() + FORK_WAIT, Relaxed);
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
        if agent.capture.as_ref().is_some_and(|capture| capture.stock.is_some()) {
            agent.end_alone(None);
        }
    });
    if !state::is_owner() {
        fork::drop_records_in_child();
    }
}

/// This runs after the stock tool's own hook, which may make the directories once more.
extern "C" fn clear_at_exit(_: usize) {
    with_agent(|agent| agent.spill.as_deref().map(|spill| Spill(spill).remove()));
}
