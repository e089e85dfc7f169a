//! The life of a capture: its attach, and its end by a `detach`, the timer or the job's exit.

use alloc::ffi::CString;

use rocinject_abi::agent::{Field, Obstacle, Operation, Phase, Post, flag};
use rocinject_runtime::libc;
use rocinject_runtime::sys::time::Clock;

use crate::disk::Counter;
use crate::entry::{Request, with_agent, with_inherited_agent};
use crate::loader::Loader;
use crate::rocm::{self, Functions, StockTool};
use crate::spill::Spill;
use crate::stock::Places;
use crate::timer::{self, Deadline};
use crate::{board, environment};

/// How often the timer tries again to end a capture that it could not.
const RETRY: u64 = 1_000_000_000;

pub struct Agent {
    loader: Loader,
    capture: Option<Capture>,
    counter: Counter,
    /// The stock tool keeps its first spill directory for good.
    spill: Option<CString>,
    /// Those of the last capture, while the stock tool's settings are those under which it writes nothing.
    quiet: Option<Places>,
    has_exit_hook: bool,
    is_exiting: bool,
}

struct Capture {
    functions: Functions,
    tool: CString,
    /// Set if the tool is the stock one.
    places: Option<Places>,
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
            capture.places.inspect(Places::clear);
            return Err(code);
        }
        capture.places.iter_mut().for_each(Places::find_tool);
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
        if capture.places.is_some() || !core::mem::replace(&mut self.has_exit_hook, true) {
            libc::at_exit(end_at_exit);
        }
        self.capture = Some(capture);
        Self::announce(request.get(Field::Since), until);
        Ok(())
    }

    fn announce(since: u64, until: u64) {
        for (word, value) in [(Post::Since, since), (Post::Until, until), (Post::Trouble, 0), (Post::Refuge, 0)] {
            board::post(word, value);
        }
        board::enter(Phase::Attached);
    }

    fn begin(&mut self, capture: &Capture, request: &Request) -> Result<(), i32> {
        capture.places.as_ref().map_or(Ok(()), Places::prepare)?;
        // Its thread waits for the lock, and so for the deadline to be known.
        if request.has(flag::TIMED | flag::UNTIL) {
            timer::start().map_err(|errno| Obstacle::NoTimer.code(errno))?;
        }
        if let Some(places) = &capture.places {
            if self.spill.replace(places.spill().into()).is_none() {
                libc::at_exit(clear_at_exit);
            }
            // Records that came after the last detach belong to no capture.
            if self.quiet.take().is_some() && !request.has(flag::FOREIGN) {
                StockTool::find().inspect(|tool| tool.flush());
            }
            if request.has(flag::NUMBERED) {
                self.counter.put_back();
            }
        }
        let is_first_of_stock = capture.places.is_some() && board::read(Post::Since) == 0;
        let result = self.loader.load(request, || {
            let result = request.functions.attach(request.settings, request.tool);
            is_first_of_stock.then(rocm::prepare_database_writer);
            result
        });
        if capture.places.is_some() {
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
        let is_reported = board::read(Post::Reported) == board::read(Post::Since);
        if self.capture.is_none() && is_reported { Obstacle::NotAttached.code(0) } else { self.end(false) }
    }

    /// Detaches, unless that has been done. On failure the capture goes on.
    fn end(&mut self, must_end: bool) -> i32 {
        let Some(Capture { functions, tool, places, .. }) = &self.capture else { return 0 };
        let now = Clock::Wall.now();
        let result = match places {
            Some(places) => places.detach(&mut self.loader, *functions, tool, must_end),
            None => self.loader.again(&[], || functions.detach()),
        };
        if result == 0 {
            self.quiet = self.capture.take().and_then(|capture| capture.places);
            timer::cancel();
            board::post(Post::Until, now);
        }
        board::enter(if result == 0 { Phase::Ended } else { Phase::Attached });
        result
    }

    /// As [`Self::end`], when nobody is there to be told.
    fn end_alone(&mut self) {
        board::enter(Phase::Ending);
        self.end(true);
    }
}

impl Capture {
    fn of(request: &Request) -> Self {
        let places = request.has(flag::STOCK).then(|| Places::of(request));
        Self { functions: request.functions, tool: request.tool.into(), places, deadline: None }
    }
}

/// The timer's work. Returns when to come again, or `None` once its window is not open any more.
pub fn end_if_due(is_open: impl Fn() -> bool) -> Option<Deadline> {
    with_agent(|agent| {
        let (clock, time) = agent.capture.as_ref().filter(|_| is_open())?.deadline?;
        if clock.now() < time {
            return Some((clock, time));
        }
        agent.end_alone();
        is_open().then(|| (Clock::Monotonic, Clock::Monotonic.now() + RETRY))
    })?
}

/// Taking the lock also lets a detach that is writing its files finish.
extern "C" fn end_at_exit(_: usize) {
    with_agent(|agent| {
        agent.is_exiting = true;
        timer::cancel();
        // Any other tool ends a capture in its own way.
        if agent.capture.as_ref().is_some_and(|capture| capture.places.is_some()) {
            agent.end_alone();
        }
    });
    with_inherited_agent(|agent| {
        let places = agent.capture.take().and_then(|capture| capture.places).or(agent.quiet.take());
        places.inspect(|places| places.disown(&mut agent.loader));
    });
}

/// This runs after the stock tool's own hook, which may make the directories once more.
extern "C" fn clear_at_exit(_: usize) {
    with_agent(|agent| agent.spill.as_deref().map(|spill| Spill(spill).remove()));
}
