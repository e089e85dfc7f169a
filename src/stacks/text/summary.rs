//! One process in a few lines: which of its threads matter, and which of their frames.

use rocinject_profile::model::Frame;
use rocinject_profile::order::Order;

use super::{Entry, gpu};
use crate::model::{NativeFrame, State, Thread};

/// How the functions start by which a program waits for a GPU or for other ranks.
const GPU_CALLS: [&str; 9] = ["hip", "nccl", "rccl", "hsa_", "rocblas_", "rocshmem_", "miopen", "MPI_", "PMPI_"];
/// The libraries in which the stacks of ROCm's own threads lie.
const RUNTIME_LIBRARIES: [&str; 4] = ["libamdhip64", "librccl", "libhsa-runtime64", "libstdc++"];

/// Modules of the standard library in which a thread waits for work.
const IDLE_MODULES: [&str; 7] = [
    "/threading.py",
    "/queue.py",
    "/selectors.py",
    "/multiprocessing/connection.py",
    "/multiprocessing/queues.py",
    "/multiprocessing/synchronize.py",
    "/concurrent/futures/thread.py",
];

/// Parts of the names of system calls, and of the kernel's functions, in which a native thread waits for work.
const IDLE_WAITS: [&str; 11] = [
    "futex",
    "poll",
    "select",
    "sleep",
    "pause",
    "sigsuspend",
    "sigtimedwait",
    "restart_syscall",
    "accept",
    "ioctl",
    "kfd_wait",
];

/// Files and functions that only pass a call on.
const WRAPPERS: [(&str, &[&str]); 4] = [
    ("/threading.py", &["_bootstrap", "_bootstrap_inner", "run"]),
    ("/torch/nn/modules/module.py", &["_call_impl", "_wrapped_call_impl"]),
    ("/torch/utils/_contextlib.py", &["decorate_context"]),
    ("<frozen importlib._bootstrap>", &["_call_with_frames_removed", "_load_unlocked", "_find_and_load_unlocked"]),
];

/// Its text is not yet escaped.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub prefix: String,
    /// The innermost first.
    pub frames: Vec<String>,
}

#[derive(Default)]
pub struct Summary {
    /// The stacks by which processes are compared. The main thread's is first.
    pub stacks: Vec<Line>,
    /// What may differ between processes that are alike.
    pub extras: Vec<Line>,
    /// How many threads are left out.
    pub folded: usize,
    pub is_in_gpu_call: bool,
}

impl Summary {
    pub fn of(entry: &Entry) -> Self {
        let has_python = entry.dump.threads.iter().any(|thread| !thread.python.is_empty());
        let mut summary = Self::default();
        let (mut others, mut extras) = (Vec::new(), Vec::new());
        for (index, thread) in entry.dump.threads.iter().enumerate() {
            let is_in_gpu_call = gpu_call(thread).is_some();
            let stands_out = is_in_gpu_call || matches!(thread.state, State::Uninterruptible);
            if index == 0 {
                summary.stacks.push(line(thread));
            } else if stands_out || (!thread.python.is_empty() && !is_idle(thread)) {
                others.push(line(thread));
            } else if has_python || is_idle(thread) || thread.name.starts_with("rocinject-") {
                summary.folded += 1;
            } else {
                extras.push(line(thread));
            }
            summary.is_in_gpu_call |= is_in_gpu_call;
        }
        summary.stacks.extend(counted(others));
        summary.extras = counted(extras);
        summary.extras.extend(gpu::lines(entry.dump).into_iter().map(|prefix| Line { prefix, frames: Vec::new() }));
        summary
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.stacks == other.stacks
    }
}

/// One line for the threads that are in the same place.
fn counted(mut lines: Vec<Line>) -> Vec<Line> {
    lines.order();
    let count = |same: &[Line]| {
        let threads = if same.len() == 1 { "another thread".into() } else { format!("{} other threads", same.len()) };
        Line { prefix: format!("{threads}: {}", same[0].prefix), frames: same[0].frames.clone() }
    };
    lines.chunk_by(Line::eq).map(count).collect()
}

fn line(thread: &Thread) -> Line {
    let mut frames = if thread.python.is_empty() { native_frames(thread) } else { python_frames(thread) };
    let prefix = match thread.state {
        State::Stopped | State::Uninterruptible => format!("({}) ", state_name(thread.state)),
        State::Running | State::Sleeping => String::new(),
    };
    if frames.is_empty() {
        frames.push(if thread.state == State::Running { "running" } else { "no frames" }.into());
    }
    let repeated =
        |run: &[String]| if run.len() == 1 { run[0].clone() } else { format!("{} {} times", run[0], run.len()) };
    Line { prefix, frames: frames.chunk_by(String::eq).map(repeated).collect() }
}

/// The one native call that says most, and then the Python frames.
fn python_frames(thread: &Thread) -> Vec<String> {
    let is_wrapper = |frame: &Frame| {
        let function = frame.function.as_str().rsplit('.').next().unwrap_or_default();
        WRAPPERS.iter().any(|(file, functions)| frame.file.as_str().ends_with(file) && functions.contains(&function))
    };
    let call = match gpu_call(thread) {
        Some(index) => thread.native[index].function.clone(),
        None if thread.state == State::Running || thread.system_call.is_none() => extension_call(thread),
        None => waiting_call(thread),
    };
    let frames = thread.python.iter().enumerate().filter(|(index, frame)| *index == 0 || !is_wrapper(frame));
    call.into_iter().chain(frames.map(|(_, frame)| frame.label())).collect()
}

/// From the call that says most outwards, without the C library's code that starts a thread.
fn native_frames(thread: &Thread) -> Vec<String> {
    let (call, outer) = match gpu_call(thread) {
        Some(index) => (None, &thread.native[index..]),
        None => {
            let wait = thread.system_call.as_ref().and_then(|_| waiting_call(thread));
            (wait, &thread.native[..])
        }
    };
    let own = outer.iter().filter(|frame| !is_libc(frame) && frame.function.as_deref() != Some("_start"));
    let mut frames: Vec<_> = call.into_iter().collect();
    for frame in own {
        let name = frame.function.clone().unwrap_or_else(|| format!("? ({})", file_name(frame)));
        if frame.function.is_some() || frames.last() != Some(&name) {
            frames.push(name);
        }
    }
    frames
}

/// The native frames that the innermost Python frame has led to, or all of them.
fn called_from_python(thread: &Thread) -> &[NativeFrame] {
    let is_interpreter =
        |frame: &NativeFrame| frame.function.as_ref().is_some_and(|name| name.starts_with("_PyEval_EvalFrame"));
    thread.native.split(is_interpreter).next().unwrap_or_default()
}

/// The index of the frame in which the program entered HIP, RCCL or their kin.
fn gpu_call(thread: &Thread) -> Option<usize> {
    let is_call = |name: &String| !name.contains("::") && GPU_CALLS.iter().any(|start| name.starts_with(start));
    let index = called_from_python(thread).iter().rposition(|frame| frame.function.as_ref().is_some_and(is_call))?;
    // These libraries have threads of their own, such as RCCL's `ncclProxyService`, which no program has called.
    let is_program = |frame: &NativeFrame| {
        !is_libc(frame) && !RUNTIME_LIBRARIES.iter().any(|start| file_name(frame).starts_with(start))
    };
    (!thread.python.is_empty() || thread.native[index + 1..].iter().any(is_program)).then_some(index)
}

/// The function of the C library that a thread waits in, or else its system call.
fn waiting_call(thread: &Thread) -> Option<String> {
    let in_libc = thread.native.iter().take_while(|frame| is_libc(frame));
    let mut public =
        in_libc.filter_map(|frame| frame.function.as_ref()).filter(|name| !name.starts_with('_') && *name != "syscall");
    public.next().or(thread.system_call.as_ref()).cloned()
}

/// Of a thread that is computing: the outermost function outside Python. The inner ones change all the time.
fn extension_call(thread: &Thread) -> Option<String> {
    let called = called_from_python(thread);
    let interpreter = thread.native.get(called.len())?;
    let is_python = |frame: &NativeFrame| {
        frame.library == interpreter.library
            || file_name(frame).starts_with("libffi")
            || frame.library.as_ref().is_some_and(|path| path.contains("/lib-dynload/"))
    };
    let mut outside = called.iter().rev().filter(|frame| !is_python(frame) && !is_libc(frame));
    outside.find_map(|frame| frame.function.clone())
}

fn is_idle(thread: &Thread) -> bool {
    if thread.state == State::Running {
        return false;
    }
    if let Some(innermost) = thread.python.first() {
        return IDLE_MODULES.iter().any(|module| innermost.file.as_str().ends_with(module));
    }
    let is_lock = |name: &String| name.starts_with("pthread_") && name.ends_with("lock");
    thread.system_call.as_ref().is_some_and(|call| IDLE_WAITS.iter().any(|wait| call.contains(wait)))
        && !waiting_call(thread).as_ref().is_some_and(is_lock)
}

fn file_name(frame: &NativeFrame) -> &str {
    frame.library.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("no file")
}

fn is_libc(frame: &NativeFrame) -> bool {
    let starts = ["libc.", "libc-", "libm.", "libm-", "libpthread", "ld-musl", "[vdso]"];
    starts.iter().any(|start| file_name(frame).starts_with(start))
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Sleeping => "sleeping",
        State::Uninterruptible => "uninterruptible",
        State::Stopped => "stopped",
    }
}
