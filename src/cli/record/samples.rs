//! Sampling the Python stacks of the threads that launch GPU work.

use std::ops::Range;

use rocinject_core::buffer::pages::PageBox;
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::Process;
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::model::{self, Item, Kind, Loss, LossKind, ProcessId, Sample, Sink, Span};
use rocinject_stacks::Sampler;
use rustix::process::Pid;

use crate::ui::console::Console;

const PERIOD: Time = Time::from_millis(10);
/// How many threads of a process are sampled: those that launched last.
const MAX_THREADS: usize = 16;

/// The sampling of every process of a recording. As a sink, it learns of them and of their launches.
pub struct Samplers<'a> {
    /// By the processes' ids. `None` for one that has no Python that we can read.
    sources: Vec<Option<StackSource>>,
    duration: Time,
    console: &'a Console,
}

struct StackSource {
    id: ProcessId,
    process: PageBox<Process>,
    sampler: Sampler,
    /// By their ids in the process's namespace, the latest last.
    launchers: Vec<u32>,
    /// It is sampled until a launch has been seen, since the window may begin with the GPU idle.
    main_thread: u32,
    /// In Unix time.
    window: Range<Time>,
    /// By the monotonic clock. `None` before the first sample.
    next: Option<Time>,
}

impl<'a> Samplers<'a> {
    pub fn new(duration: Time, console: &'a Console) -> Self {
        Self { sources: Vec::new(), duration, console }
    }

    /// Takes the samples of one process that are due.
    pub fn poll(&mut self, id: ProcessId, sink: &mut dyn Sink) {
        if let Some(source) = self.source(id) {
            source.poll(sink);
        }
    }

    fn source(&mut self, id: ProcessId) -> Option<&mut StackSource> {
        self.sources.get_mut(id.0 as usize)?.as_mut()
    }

    fn open(&self, recorded: &model::Process) -> Option<StackSource> {
        let pid = Pid::from_raw(recorded.pid.try_into().ok()?)?;
        let process = Process::open(pid).ok()?;
        let warn =
            |unsupported| self.console.say(Level::Warning, pid, format_args!("no stacks are sampled: {unsupported}"));
        let sampler = Sampler::new(&process)?.map_err(warn).ok()?;
        let main_thread = process.status().ok()?.inner_pid;
        let window = Time(recorded.started_at)..Time(recorded.started_at) + self.duration;
        Some(StackSource { id: recorded.id, process, sampler, launchers: Vec::new(), main_thread, window, next: None })
    }
}

impl Sink for Samplers<'_> {
    #[inline]
    fn accept(&mut self, item: &Item) {
        match item {
            Item::Span(span) => {
                if let Some(source) = self.source(span.process) {
                    source.note(span);
                }
            }
            Item::Process(process) => {
                let index = process.id.0 as usize;
                self.sources.resize_with(self.sources.len().max(index + 1), || None);
                self.sources[index] = self.open(process);
            }
            _ => {}
        }
    }
}

impl StackSource {
    fn note(&mut self, span: &Span) {
        if self.launchers.last() == Some(&span.thread) || span.thread == 0 || !is_launch(span) {
            return;
        }
        self.launchers.retain(|&known| known != span.thread);
        if self.launchers.len() == MAX_THREADS {
            self.launchers.remove(0);
        }
        self.launchers.push(span.thread);
    }

    fn poll(&mut self, sink: &mut dyn Sink) {
        let (now, process) = (clock::monotonic(), self.id);
        let due = self.next.unwrap_or(now);
        if now < due || !self.window.contains(&clock::wall()) {
            return;
        }
        let missed = (now - due).0 / PERIOD.0;
        self.next = Some(due + Time((missed + 1) * PERIOD.0));
        if missed > 0 {
            sink.accept(&Item::Loss(Loss { process, kind: LossKind::LateSamples, count: missed }));
        }
        let threads = if self.launchers.is_empty() { &[self.main_thread][..] } else { &self.launchers };
        for &thread in threads {
            if let Some(stack) = self.sampler.sample(&self.process, thread, now) {
                sink.accept(&Item::Sample(Sample { process, thread, time: clock::wall().0, stack }));
            }
        }
    }
}

/// The work itself can be reported much later than the call that launched it.
fn is_launch(span: &Span) -> bool {
    match span.kind {
        Kind::Kernel | Kind::Copy | Kind::Rccl => true,
        Kind::Hip => ["Launch", "Memcpy", "Memset"].iter().any(|part| span.name.as_str().contains(part)),
        _ => false,
    }
}
