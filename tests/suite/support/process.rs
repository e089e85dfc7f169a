//! Child processes whose output is awaited under a deadline, and which never outlive their test.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::{DEADLINE, Outcome, poll};

/// A command with all three streams piped and none of the caller's ROCm, Slurm or rank variables.
/// It starts with no signal ignored or blocked, even if the tests run under `nohup`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    const PREFIXES: [&str; 12] = [
        "ROCP",
        "ROCATTACH_",
        "STANDIN_",
        "SLURM_",
        "OMPI_",
        "MV2_",
        "PMI",
        "PALS_",
        "ALPS_",
        "FLUX_",
        "RANK",
        "LOCAL_RANK",
    ];
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    // Cargo sets this for tests, and it would decide which libraries a child finds.
    command.env_remove("LD_LIBRARY_PATH");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // This makes `std` use `fork`, whose cost the benchmarks would count as the command's.
    if env!("CARGO_CRATE_NAME") == "suite" {
        reset_signals(&mut command);
    }
    command
}

/// With raw system calls, since libc's wrappers refuse the signals that it keeps for itself.
#[allow(unsafe_code)]
fn reset_signals(command: &mut Command) {
    let reset = || {
        // Zeros are both the default action and the empty set.
        let zeros = [0_u64; 4];
        let call = |number, first: i32| {
            // SAFETY: both calls only read `zeros`, which is as large as the kernel's `sigaction`.
            let result = unsafe { libc::syscall(number, first, zeros.as_ptr(), 0_usize, size_of::<u64>()) };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        for signal in (1..=64).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
            call(libc::SYS_rt_sigaction, signal)?;
        }
        call(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK)
    };
    // SAFETY: the closure only makes system calls, and neither locks nor allocates.
    unsafe { command.pre_exec(reset) };
}

/// The two ways to launch a [`command`].
pub trait Launch {
    /// Starts the command and leaves its stdin open.
    fn start(&mut self) -> Process;

    /// Runs the command to its end, with no input.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Launch for Command {
    #[track_caller]
    fn start(&mut self) -> Process {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        let title = format!("{:.2000}", words.collect::<Vec<_>>().join(" ".as_ref()).to_string_lossy());
        let mut child = match self.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start `{title}`: {error}"),
        };
        Process {
            stdout: Stream::collect(child.stdout.take()),
            stderr: Stream::collect(child.stderr.take()),
            taken: HashSet::new(),
            searched: 0,
            title,
            child,
        }
    }
}

/// A running child. Dropping it kills it.
pub struct Process {
    child: Child,
    title: String,
    stdout: Arc<Stream>,
    stderr: Arc<Stream>,
    /// The offsets of the lines that `expect` has returned.
    taken: HashSet<usize>,
    /// Every line before this offset has been returned.
    searched: usize,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Writes a line to stdin.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("stdin is closed");
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            self.fail(&format!("cannot send {line:?}: {error}"));
        }
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// Sends a signal, such as `libc::SIGINT`.
    #[allow(unsafe_code)]
    #[track_caller]
    pub fn signal(&mut self, signal: i32) {
        if self.child.try_wait().unwrap().is_some() {
            self.fail("cannot signal a process that has ended");
        }
        // SAFETY: `kill` touches no memory, and the id is still our child's: it is not yet reaped.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    /// Waits for a line on stdout that begins with these whole words. Each line is returned once;
    /// lines that do not match stay for later calls.
    #[track_caller]
    pub fn expect(&mut self, words: &str) -> Line {
        self.expect_within(DEADLINE, words)
    }

    /// Like [`Self::expect`], for work that may rightly take longer than the usual deadline.
    #[track_caller]
    pub fn expect_within(&mut self, limit: Duration, words: &str) -> Line {
        let found = self.stdout.wait_for(limit, |bytes| {
            let mut offset = self.searched;
            for line in bytes[offset..].split_inclusive(|&byte| byte == b'\n') {
                if !self.taken.contains(&offset) {
                    if let Some(line) = Line::beginning_with(words, line) {
                        self.taken.insert(offset);
                        return Some(line);
                    }
                } else if offset == self.searched {
                    self.searched += line.len();
                }
                offset += line.len();
            }
            None
        });
        match found {
            Some(line) => line,
            None => self.fail(&format!("no line begins with {words:?}")),
        }
    }

    /// Waits until stdout holds `text` anywhere, as for a prompt that ends no line.
    #[track_caller]
    pub fn expect_stdout(&self, text: &str) {
        if !self.stdout.wait_for_text(text) {
            self.fail(&format!("stdout lacks {text:?}"));
        }
    }

    /// Waits until stderr holds `text` anywhere.
    #[track_caller]
    pub fn expect_stderr(&self, text: &str) {
        if !self.stderr.wait_for_text(text) {
            self.fail(&format!("stderr lacks {text:?}"));
        }
    }

    /// All lines so far that begin with these words, returned by `expect` or not. To be sure that
    /// none is on its way, wait for a later line first.
    pub fn lines(&self, words: &str) -> Vec<Line> {
        let text = self.stdout.text();
        let lines = text.split_inclusive('\n');
        lines.filter_map(|line| Line::beginning_with(words, line.as_bytes())).collect()
    }

    /// Waits for the process to end by itself, with stdin left as it is.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        self.wait_within(DEADLINE)
    }

    /// Like [`Self::wait`], for work that may rightly take longer than the usual deadline.
    #[track_caller]
    pub fn wait_within(&mut self, limit: Duration) -> Outcome {
        if !self.ends_within(limit) {
            self.fail("the process did not end");
        }
        for stream in [&self.stdout, &self.stderr] {
            stream.wait_for(DEADLINE, |_| None::<()>);
        }
        Outcome {
            title: self.title.clone(),
            status: self.child.wait().unwrap(),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }

    /// Closes stdin and waits for the end.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        self.close_stdin();
        self.wait()
    }

    fn ends_within(&mut self, limit: Duration) -> bool {
        poll(limit, || !matches!(self.child.try_wait(), Ok(None)))
    }

    #[track_caller]
    fn fail(&self, problem: &str) -> ! {
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        panic!("{problem}\n`{}` (PID {})\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.title, self.pid());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // Bounded, since a tracer that is dropped later can keep the child from being reaped.
        self.ends_within(Duration::from_secs(2));
    }
}

/// A line of output, without its newline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line(pub String);

impl Line {
    fn beginning_with(words: &str, line: &[u8]) -> Option<Self> {
        let line = line.strip_suffix(b"\n")?;
        let rest = line.strip_prefix(words.as_bytes())?;
        matches!(rest.first(), None | Some(b' ')).then(|| Self(String::from_utf8_lossy(line).into()))
    }

    /// The value of the word `name=VALUE`.
    #[track_caller]
    pub fn field<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        let mut words = self.0.split(' ');
        match words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')) {
            Some(value) => value.parse().unwrap(),
            None => panic!("no {name}= in {:?}", self.0),
        }
    }

    /// What follows the first word.
    #[track_caller]
    pub fn value<T: FromStr<Err: Debug>>(&self) -> T {
        self.0.split_once(' ').unwrap_or_default().1.parse().unwrap()
    }
}

/// Everything that has come out of one pipe. A thread drains it, so the child never blocks on it.
#[derive(Default)]
struct Stream {
    received: Mutex<Received>,
    changed: Condvar,
}

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    open: bool,
}

impl Stream {
    fn collect(pipe: Option<impl Read + Send + 'static>) -> Arc<Self> {
        let stream = Arc::new(Self::default());
        if let Some(pipe) = pipe {
            stream.received.lock().unwrap().open = true;
            let stream = stream.clone();
            std::thread::spawn(move || stream.drain(pipe));
        }
        stream
    }

    fn drain(&self, mut pipe: impl Read) {
        let mut chunk = vec![0; 1 << 16];
        loop {
            let length = pipe.read(&mut chunk).unwrap_or(0);
            let mut received = self.received.lock().unwrap();
            received.bytes.extend_from_slice(&chunk[..length]);
            received.open = length > 0;
            self.changed.notify_all();
            if !received.open {
                return;
            }
        }
    }

    /// Waits until `find` gives a value, the pipe closes, or the deadline passes.
    fn wait_for<T>(&self, limit: Duration, mut find: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        let mut found = None;
        let received = self.received.lock().unwrap();
        drop(self.changed.wait_timeout_while(received, limit, |received| {
            found = find(&received.bytes);
            found.is_none() && received.open
        }));
        found
    }

    fn wait_for_text(&self, text: &str) -> bool {
        self.wait_for(DEADLINE, |bytes| String::from_utf8_lossy(bytes).find(text)).is_some()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.received.lock().unwrap().bytes).into()
    }
}
