//! Reading every thread of many processes together.

use rocinject_core::error;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::frontend::Backoff;
use rocinject_core::inject::Tracer;
use rocinject_core::process::{Process, access};
use rocinject_core::symbols::{LinkMap, is_library};
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::model::SortedMap;

use crate::memory::Live;
use crate::model::{Dump, Role, Thread};
use crate::native::{AddressSpace, Ending, Libraries, Maps, demangle};
use crate::python::{FrameNames, Runtime};
use crate::queues::{WATCH_TIME, Watch};
use crate::thread::{Obstacle, Python, Reading, Target};

struct Job<'p, 't> {
    target: Target<'p>,
    threads: Vec<Reading<'t>>,
    queues: Option<Watch>,
    dump: Dump,
}

/// A result for each process, in their order.
///
/// Dropping `tracer` waits for any thread that got stuck in the kernel just as it was asked to stop.
pub fn dump(processes: &[&Process], tracer: &Tracer) -> Vec<Result<Dump>> {
    let mut libraries = Libraries::default();
    let mut jobs: Vec<_> = processes.iter().map(|process| Job::start(process)).collect();
    let watched_since = clock::monotonic();
    read_threads(&mut jobs, &mut libraries, tracer);
    let backoff = Backoff::new(tracer.frontend, WATCH_TIME - clock::since(watched_since));
    let mut is_over = false;
    while !jobs.iter_mut().flatten().fold(true, |all, job| job.queues_have_moved() & all) && !is_over {
        is_over = !backoff.wait();
    }
    jobs.into_iter().map(|job| job?.finish(&mut libraries)).collect()
}

fn read_threads<'t>(jobs: &mut [Result<Job<'_, 't>>], libraries: &mut Libraries, tracer: &'t Tracer) {
    let mut backoff = Backoff::new(tracer.frontend, Time::MAX);
    loop {
        let (mut is_finished, mut has_asked) = (true, false);
        for Job { target, threads, .. } in jobs.iter_mut().flatten() {
            for thread in threads.iter_mut().filter(|thread| !thread.is_finished()) {
                let was_stopping = thread.is_stopping();
                thread.poll(target, libraries, tracer);
                is_finished &= thread.is_finished();
                has_asked |= thread.is_stopping() && !was_stopping;
            }
        }
        if is_finished {
            return;
        }
        // A thread that has stopped must not wait for a long sleep of ours.
        if has_asked {
            backoff = Backoff::new(tracer.frontend, Time::MAX);
        }
        backoff.wait();
        tracer.release_stopped();
    }
}

impl<'p> Job<'p, '_> {
    fn start(process: &'p Process) -> Result<Self> {
        if !process.is_traceable() {
            access::check(process)?;
        }
        let maps = Maps::parse(&process.file("maps").to("read its mappings")?);
        let mut dump = Dump { role: role(process, &maps), ..Dump::default() };
        let mut target = Target { process, space: AddressSpace::new(process, maps), python: None };
        let mut queues = None;
        match process.auxv().map(|auxv| LinkMap::read(process, auxv.executable)) {
            Some(Ok(libraries)) => {
                target.python = find_python(process, &libraries, &mut dump);
                queues = Watch::start(process, &libraries);
            }
            _ => dump
                .warnings
                .push("its list of libraries cannot be read, so Python frames and GPU queues are missing".into()),
        }
        let mut threads = Vec::new();
        process.any_thread(&mut |tid| {
            threads.extend(Reading::new(process, tid));
            false
        });
        Ok(Self { target, threads, queues, dump })
    }

    fn queues_have_moved(&mut self) -> bool {
        self.queues.as_mut().is_none_or(|queues| queues.is_settled(self.target.process))
    }

    fn finish(self, libraries: &mut Libraries) -> Result<Dump> {
        let Self { target, threads, queues, mut dump } = self;
        dump.queues = queues.map(Watch::finish).unwrap_or_default();
        for name in dump.queues.iter_mut().flat_map(|queue| queue.waiting.iter_mut().chain(&mut queue.unconfirmed)) {
            *name = demangle(name.as_bytes());
        }
        let mut obstacles = SortedMap::new();
        for reading in threads.into_iter().filter(|reading| !reading.has_exited()) {
            if let Some(obstacle) = reading.obstacle {
                *obstacles.entry(obstacle).or_default() += 1;
            }
            if reading.lacks_python {
                dump.warnings.push(format!("the Python frames of its thread {} cannot be read", reading.thread.tid));
            }
            let locations = reading.native.iter().flat_map(|native| &native.frames);
            let native = locations.map(|&at| target.space.name(libraries, Some(target.process), at)).collect();
            let is_whole = reading.native.is_some_and(|native| native.ending == Ending::Outermost);
            dump.threads.push(Thread { native, truncated: reading.thread.truncated || !is_whole, ..reading.thread });
        }
        dump.warnings.extend(obstacles.into_iter().map(|(obstacle, count)| explain(obstacle, count, target.process)));
        if dump.threads.is_empty() { Err(error!(TargetExited, "the process has exited")) } else { Ok(dump) }
    }
}

fn role(process: &Process, maps: &Maps) -> Role {
    // The driver keeps its mappings out of a forked child.
    if maps.paths().any(|path| path == b"/dev/kfd") {
        Role::HasOpenedGpu
    } else if process.stat.is_fork_only {
        Role::Forked
    } else if maps.paths().any(|path| is_library(path, "libamdhip64")) {
        Role::HasLoadedHip
    } else {
        Role::Plain
    }
}

fn find_python(process: &Process, libraries: &LinkMap, dump: &mut Dump) -> Option<Python> {
    let runtime = match Runtime::find(process, libraries)? {
        Ok(runtime) => runtime,
        Err(unsupported) => {
            dump.python = Some(unsupported.0.to_string());
            dump.warnings.push(unsupported.to_string());
            return None;
        }
    };
    dump.python = Some(runtime.version.to_string());
    let Some(states) = runtime.thread_states(&Live(process)) else {
        dump.warnings.push("its list of Python threads cannot be read".into());
        return None;
    };
    Some(Python { runtime, states, names: FrameNames::default() })
}

fn explain(obstacle: Obstacle, count: usize, process: &Process) -> String {
    let reason = match obstacle {
        Obstacle::StopRefused => {
            let refusal = process
                .status()
                .and_then(|status| access::check_untraced(&status))
                .and_then(|()| access::check(process));
            refusal.err().unwrap_or_else(access::traced_from_outside).detail().to_string()
        }
        Obstacle::StopUnsafe => "only a stop would give them, and it could disturb a system call".into(),
        Obstacle::NeverStopped => "a stop was not reached in time".into(),
    };
    format!("the native frames of {count} of its threads are missing: {reason}")
}
