//! On a node: the process between the command and Slurm's streams.
//!
//! It answers the head while the command is busy, and ends the command when the head says so or has gone.

use linux_raw_sys::general::{SIGHUP, SIGINT, SIGPIPE, SIGTERM};
use rocinject_core::error::{Attempt, Result};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::signal::SignalSet;
use rocinject_core::sys::stdio::{STDIN, STDOUT};
use rocinject_core::sys::{exec, file};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::AsFd;
use rustix::fs::{AtFlags, CWD, OFlags, fcntl_setfl, unlinkat};
use rustix::io::{self, Errno};
use rustix::process::{Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid};

use super::child::{self, Child, Side};
use super::uplink::Uplink;
use super::wire::{self, Fields, Frame, GREETING, PAD, order, relayed};

/// The first argument of a step, which also says whether the program is a copy.
pub const COPY: &[u8] = b"--relay-and-remove-this-copy";
pub const INSTALLED: &[u8] = b"--relay";

/// The head pings twice a second. A login node that dies closes no connection.
const LEASE: Time = Time::from_secs(30);
/// With this much unsent, the command has to wait.
const BACKLOG: usize = 256 << 10;

/// If the first argument says that we are a step, removes it and becomes the relay. Only the command returns.
pub fn interpose(arguments: &mut Vec<&[u8]>) -> Result<Option<Uplink>> {
    if !matches!(arguments.get(1), Some(&(COPY | INSTALLED))) {
        return Ok(None);
    }
    // Before anything else, since Slurm can kill a step at any time.
    if arguments.remove(1) == COPY {
        let path = file::link(CWD, c"/proc/self/exe").to("find our own program")?;
        unlinkat(CWD, &path[..], AtFlags::empty()).to("remove the copy of rocinject")?;
    }
    match child::fork().to("start a process")? {
        Side::Child(pipe) => {
            set_parent_process_death_signal(Some(Signal::TERM)).to("follow the relay")?;
            Ok(Some(Uplink::new(pipe)))
        }
        Side::Parent(command) => {
            // `scancel --signal` reaches the command too, and we stay to pass on its last words.
            let _ = SignalSet::of(&[SIGPIPE, SIGINT, SIGTERM, SIGHUP]).set_blocked(true);
            let _ = fcntl_setfl(STDOUT, OFlags::NONBLOCK);
            let (unsent, heard) = ([b"\n", GREETING.as_bytes()].concat(), Some(clock::monotonic()));
            Relay { command, orders: Vec::new(), unsent, heard, is_stopping: false }.run();
            // The command's status went in a frame. Any other here would only make `srun` complain.
            exec::exit(0)
        }
    }
}

struct Relay {
    command: Child,
    orders: Vec<u8>,
    unsent: Vec<u8>,
    /// `None` once the head has gone.
    heard: Option<Time>,
    is_stopping: bool,
}

impl Relay {
    fn run(mut self) {
        while !self.command.has_closed() {
            self.turn();
        }
        let status = waitpid(Some(self.command.pid), WaitOptions::empty()).ok().flatten();
        let code = status.and_then(|(_, status)| status.exit_status().or(status.terminating_signal().map(|n| 128 + n)));
        // Its PID may now be another's.
        self.is_stopping = true;
        self.send(relayed::EXIT, &[code.unwrap_or(1) as u64], &[]);
        while self.heard.is_some() && !self.unsent.is_empty() {
            self.turn();
        }
    }

    fn turn(&mut self) {
        let has_room = self.unsent.len() < BACKLOG;
        let outputs =
            self.command.outputs.iter().flatten().filter(|_| has_room).map(|end| (end.as_fd(), PollFlags::IN));
        let sources =
            [self.heard.map(|_| (STDIN, PollFlags::IN)), self.unsent.first().map(|_| (STDOUT, PollFlags::OUT))];
        let sources = sources.into_iter().flatten().chain(outputs);
        let mut sources: Vec<_> = sources.map(|(source, flags)| PollFd::from_borrowed_fd(source, flags)).collect();
        let _ = poll(&mut sources, Some(&clock::timespec(Time::from_secs(1))));
        if self.heard.is_some() && !sources[0].revents().is_empty() {
            self.obey();
        }
        for (output, kind) in [relayed::TEXT, relayed::DATA].into_iter().enumerate().filter(|_| has_room) {
            let mut piece = Vec::new();
            self.command.read(output, &mut piece);
            if !piece.is_empty() {
                self.send(kind, &[], &piece);
            }
        }
        match io::write(STDOUT, &self.unsent) {
            Ok(count) => drop(self.unsent.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => self.heard = None,
        }
        if self.heard.is_none_or(|heard| clock::since(heard) > LEASE) {
            (self.heard, self.unsent) = (None, Vec::new());
            self.stop();
        }
    }

    fn obey(&mut self) {
        let mut orders = std::mem::take(&mut self.orders);
        let is_open = child::read(STDIN, &mut orders);
        let mut obey = |kind, mut fields: Fields| {
            match kind {
                order::PING => self.send(relayed::PONG, &[fields.numbers::<1>()?[0], clock::wall().0], &[]),
                order::START => drop(io::write(&self.command.input, fields.0)),
                _ => self.stop(),
            }
            Ok(())
        };
        self.heard = (wire::drain(&mut orders, &mut obey).is_ok() && is_open).then(clock::monotonic);
        self.orders = orders;
    }

    fn send(&mut self, kind: u8, numbers: &[u64], bytes: &[u8]) {
        Frame::new(&mut self.unsent, kind).numbers(numbers).rest(bytes);
        self.unsent.push(PAD);
    }

    /// Only once: a second signal would make the command give up its detach.
    fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            let _ = kill_process(self.command.pid, Signal::TERM);
        }
    }
}
