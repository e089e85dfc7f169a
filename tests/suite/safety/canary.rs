//! The canary program of `tests/fixtures/safety`, running and asleep in its wait.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::LazyLock;

use super::{attach_with, detach, program, sleeps_in};
use crate::support::{Host, Launch, Line, Rocm, command, fixture, wait_until};

/// Every wait that the program knows and that a thread may be taken from.
pub const WAITS: &str = "read poll poll-timed ppoll select epoll epoll-timed nanosleep sleep sleep-until futex \
    futex-timed futex-until future sigtimedwait sigsuspend pause recv-timed";

/// The program, a ROCm with no helper thread, and the tool, for one C library.
pub struct Build {
    program: String,
    register: String,
    pub tool: String,
}

pub static GLIBC: LazyLock<Build> = LazyLock::new(|| Build::new("cc", &Rocm::v7_2()));

impl Build {
    pub fn new(compiler: &str, rocm: &Rocm) -> Self {
        Self {
            program: program(compiler, "canary.c", &["state.c", "waits.c", "registers.S"]),
            register: rocm.register(),
            tool: fixture(compiler, "safety/tool.c", &["-shared", "-fPIC"]),
        }
    }
}

pub struct Canary {
    pub host: Host,
    pub tid: u32,
    call: i64,
    tool: String,
    title: String,
}

impl Canary {
    #[track_caller]
    pub fn start(wait: &str, options: &str) -> Self {
        Self::start_from(&GLIBC, &[], wait, options)
    }

    /// `launcher` is a command that runs its further arguments.
    #[track_caller]
    pub fn start_from(build: &Build, launcher: &[&str], wait: &str, options: &str) -> Self {
        let words = [launcher, &[&build.program, &build.register, wait, options]].concat();
        let host = Host::start(command(words[0]).args(&words[1..]).env("ROCP_TOOL_ATTACH", "1"));
        if options.contains("gated") {
            host.directory.fifo("gate");
        }
        let title = format!("{launcher:?} {wait} {options}");
        let mut canary = Self { host, tid: 0, call: 0, tool: build.tool.clone(), title };
        canary.await_next_wait();
        canary
    }

    #[track_caller]
    fn await_next_wait(&mut self) {
        let waiting = self.host.expect("waiting");
        (self.tid, self.call) = (waiting.field("tid"), waiting.field("call"));
        self.await_sleep();
    }

    /// Waits until the thread is in its wait, and says whether that goes on from a restart block.
    #[track_caller]
    pub fn await_sleep(&self) -> bool {
        let mut call = None;
        wait_until(&format!("the canary sleeps ({})", self.title), || {
            call = sleeps_in(self.tid);
            call == Some(self.call) || call == Some(libc::SYS_restart_syscall)
        });
        call != Some(self.call)
    }

    pub fn pid(&self) -> u32 {
        self.host.pid()
    }

    pub fn attach(&self) -> Command {
        attach_with(self.pid(), &self.tool)
    }

    #[track_caller]
    pub fn capture(&mut self) {
        self.attach().run().succeeds();
        self.called("attach");
        detach(self.pid()).run().succeeds();
        self.called("detach");
    }

    /// Waits for a call, which must have found what a C function expects. Says whether it ran on
    /// the canary's thread.
    #[track_caller]
    pub fn called(&mut self, function: &str) -> bool {
        let call = self.host.expect(&format!("called {function}"));
        assert_eq!(call.field::<String>("entry"), "clean", "{function} in {}", self.title);
        call.field::<u8>("canary") == 1
    }

    #[track_caller]
    pub fn open_gate(&self) {
        let gate = self.host.directory.path("gate");
        let open = || File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&gate).is_ok();
        wait_until("a call is at the gate", open);
    }

    /// Ends the wait, which must not have ended before, and checks every canary.
    #[track_caller]
    pub fn check(&mut self) -> Line {
        use libc::{SYS_epoll_pwait, SYS_epoll_wait, SYS_poll, SYS_ppoll, SYS_read, SYS_select};
        self.await_sleep();
        let expected =
            if [SYS_read, SYS_poll, SYS_ppoll, SYS_select, SYS_epoll_wait, SYS_epoll_pwait].contains(&self.call) {
                self.host.send("");
                "woke result=1 damage=none wakers=0 "
            } else {
                self.host.signal(libc::SIGUSR1);
                "woke result=-4 damage=none wakers=1 "
            };
        let woke = self.host.expect("woke");
        assert!(woke.0.starts_with(expected), "{}: {woke:?}", self.title);
        self.await_next_wait();
        woke
    }
}
