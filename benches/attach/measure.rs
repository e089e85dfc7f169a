//! Running one command and measuring it, with as little of our own in the figure as possible.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::support::{TempDir, status_field};

pub struct Run {
    /// From before the spawn until after the reaping.
    pub milliseconds: f64,
    /// Both streams.
    pub output: String,
}

/// Runs a command that must succeed. `std` spawns it with `vfork`, so our own size costs nothing, and its output goes
/// to a file, so no reader competes with it.
pub fn run(command: &mut Command) -> Run {
    let directory = TempDir::private();
    let path = directory.path("output");
    let log = File::create(&path).unwrap();
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    let start = Instant::now();
    let status = command.status();
    let milliseconds = since(start);
    let output = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    assert!(status.as_ref().is_ok_and(|status| status.success()), "{command:?} ended with {status:?}\n{output}");
    Run { milliseconds, output }
}

/// In milliseconds.
pub fn since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The samples of each contender. They take turns, and each round starts with the next one, so that no drift in the
/// machine's speed favours any. With more than two, each mostly follows the one before it, whose caches it finds.
pub fn interleaved<C, T>(rounds: usize, contenders: &[C], mut sample: impl FnMut(&C) -> T) -> Vec<Vec<T>> {
    let mut samples: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            samples[index].push(sample(&contenders[index]));
        }
    }
    samples
}

/// The most memory that the command ever had resident, in MiB. `ru_maxrss` would count ours from before the `exec`, so
/// this stops the command as it exits and reads `VmHWM`.
#[allow(unsafe_code)]
pub fn peak_memory(command: &mut Command) -> f64 {
    fn trace(request: libc::c_uint, pid: i32, data: i32) -> io::Result<()> {
        // SAFETY: none of the requests below takes a pointer.
        let result = unsafe { libc::ptrace(request, pid, 0_usize, data as usize) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure makes one system call, and neither locks nor allocates.
    unsafe { command.pre_exec(|| trace(libc::PTRACE_TRACEME, 0, 0)) };
    let pid = command.spawn().unwrap().id() as i32;
    let mut peak = None;
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live integer.
        assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
        if !libc::WIFSTOPPED(status) {
            assert_eq!(status, 0, "{command:?} failed");
            return peak.expect("it stopped at its exit");
        }
        if status >> 16 == libc::PTRACE_EVENT_EXIT {
            let field = status_field(pid as u32, "VmHWM").unwrap();
            peak = Some(field.trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0);
        }
        let signal = Some(libc::WSTOPSIG(status)).filter(|&signal| signal != libc::SIGTRAP);
        trace(libc::PTRACE_SETOPTIONS, pid, libc::PTRACE_O_TRACEEXIT).unwrap();
        trace(libc::PTRACE_CONT, pid, signal.unwrap_or(0)).unwrap();
    }
}
