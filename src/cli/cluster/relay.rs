//! On a node: the process between the command and Slurm's streams.
//!
//! It answers the head while the command is busy, and ends the command when the head says so or has gone.

use linux_raw_sys::general::{SIGHUP, SIGINT, SIGPIPE, SIGTERM};
use rocinject_core::buffer::text::{decimal, pieces};
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::signal::SignalSet;
use rocinject_core::sys::stdio::{STDERR, STDIN, STDOUT};
use rocinject_core::sys::{exec, file};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{self, Errno};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid};
use rustix::stdio::{dup2_stdin, dup2_stdout};

use super::child;
use super::message::{Instruction, NodeMessage, Order};
use super::uplink::Uplink;
use super::wire::{self, FrameReader, GREETING};

/// The first argument of a step's task. The numbers of the job's parts follow it.
pub const OPTION: &str = "--node-of-job=";

/// The head pings twice a second. A login node that dies closes no connection.
const LEASE: Time = Time::from_secs(30);
/// With this much unsent, the command has to wait.
const BACKLOG: usize = 256 << 10;

/// If the first argument says that we are a step's task, removes it and becomes the relay. Only the command returns.
pub fn interpose(arguments: &mut Vec<&[u8]>, ours: &Environment) -> Result<Option<Uplink>> {
    let Some(ids) = arguments.get(1).and_then(|first| first.strip_prefix(OPTION.as_bytes())) else { return Ok(None) };
    let job_ids = pieces(ids, b",").filter_map(decimal).collect();
    arguments.remove(1);
    // The copy has no name, and `ps` would show a number.
    let _ = rustix::thread::set_name(c"rocinject");
    file::write_all(STDOUT, format!("\n{GREETING}\n").as_bytes()).to("greet the head")?;

    // A step that fails to start on one node runs on the others for some seconds, but gets no input.
    let mut orders = FrameReader::default();
    if !child::read(STDIN, orders.buffer()) {
        exec::exit(0);
    }
    let (command_input, to_command) = child::input_pipe().to("make a pipe")?;
    let (from_command, command_output) = child::output_pipe().to("make a pipe")?;
    let Some(command) = exec::fork().to("start a process")? else {
        set_parent_process_death_signal(Some(Signal::TERM)).to("follow the relay")?;
        // Nothing but the relay's lines may reach standard output.
        dup2_stdin(command_input).and(dup2_stdout(STDERR)).to("follow the relay")?;
        fcntl_setfl(STDIN, OFlags::NONBLOCK).to("follow the relay")?;
        return Ok(Some(Uplink::new(command_output, job_ids)));
    };
    drop((command_input, command_output));
    // `scancel --signal` reaches the command too, and we stay to pass on its last messages.
    let _ = SignalSet::of(&[SIGPIPE, SIGINT, SIGTERM, SIGHUP]).set_blocked(true);
    let _ = fcntl_setfl(STDOUT, OFlags::NONBLOCK);
    let relay = Relay {
        node: ours.get("SLURMD_NODENAME").unwrap_or_default().to_vec(),
        command: Some(command),
        to_command,
        from_command: Some(from_command),
        orders,
        messages: FrameReader::default(),
        unsent: Vec::new(),
        heard: Some(clock::monotonic()),
    };
    relay.run(command);
    // The command's status went in a message. Any other here would only make `srun` complain.
    exec::exit(0)
}

struct Relay {
    node: Vec<u8>,
    /// `None` once it must get no further signal.
    command: Option<Pid>,
    to_command: OwnedFd,
    /// `None` once the command has ended.
    from_command: Option<OwnedFd>,
    orders: FrameReader,
    messages: FrameReader,
    unsent: Vec<u8>,
    /// When the head last spoke. `None` once it has gone.
    heard: Option<Time>,
}

impl Relay {
    fn run(mut self, command: Pid) {
        self.obey();
        while self.from_command.is_some() {
            self.turn();
        }
        let status = waitpid(Some(command), WaitOptions::empty()).ok().flatten().map(|(_, status)| status);
        // Its PID may now be another's.
        self.command = None;
        self.send(&match status.and_then(|status| status.terminating_signal()) {
            Some(signal) => NodeMessage::Killed { signal: signal as u32 },
            None => NodeMessage::Exited { status: status.and_then(|status| status.exit_status()).unwrap_or(1) as u8 },
        });
        while self.heard.is_some() && !self.unsent.is_empty() {
            self.turn();
        }
    }

    fn turn(&mut self) {
        let has_room = self.unsent.len() < BACKLOG;
        let sources = [
            self.heard.map(|_| (STDIN, PollFlags::IN)),
            self.unsent.first().map(|_| (STDOUT, PollFlags::OUT)),
            self.from_command.as_ref().filter(|_| has_room).map(|pipe| (pipe.as_fd(), PollFlags::IN)),
        ];
        let sources = sources.into_iter().flatten().map(|(source, flags)| PollFd::from_borrowed_fd(source, flags));
        let mut sources: Vec<_> = sources.collect();
        let _ = poll(&mut sources, Some(&clock::timespec(Time::from_secs(1))));
        if self.heard.is_some() && !sources[0].revents().is_empty() {
            self.heard = child::read(STDIN, self.orders.buffer()).then(clock::monotonic);
            self.obey();
        }
        if has_room {
            self.forward();
        }
        match io::write(STDOUT, &self.unsent) {
            Ok(count) => drop(self.unsent.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => self.heard = None,
        }
        if self.heard.is_none_or(|heard| clock::since(heard) > LEASE) {
            self.heard = None;
            self.unsent.clear();
            self.stop();
        }
    }

    /// Passes on only whole frames, so that our own can go between them.
    fn forward(&mut self) {
        self.from_command.take_if(|pipe| !child::read(pipe, self.messages.buffer()));
        let mut whole = Vec::new();
        loop {
            match self.messages.next_frame() {
                Ok(Some(frame)) => whole.extend_from_slice(frame.0),
                Ok(None) => break,
                Err(_) => {
                    // The head refuses this frame's length too, and reports the node.
                    whole.append(self.messages.buffer());
                    self.from_command = None;
                    self.stop();
                }
            }
        }
        wire::push_lines(&mut self.unsent, &whole);
    }

    fn obey(&mut self) {
        loop {
            let order = self.orders.next_frame().and_then(|frame| frame.map(|frame| frame.message()).transpose());
            let Order { node, instruction } = match order {
                Ok(Some(order)) => order,
                Ok(None) => return,
                Err(_) => return self.heard = None,
            };
            match instruction {
                _ if node.is_some_and(|node| node.as_bytes() != self.node) => {}
                Instruction::Ping { sent } => self.send(&NodeMessage::Pong { sent, answered: clock::wall().0 }),
                Instruction::Stop => self.stop(),
                Instruction::Start { .. } | Instruction::Cut => {
                    let mut frame = Vec::new();
                    wire::push_frame(&mut frame, &instruction);
                    // A pipe takes so short a write whole or not at all.
                    let _ = io::write(&self.to_command, &frame);
                }
            }
        }
    }

    fn send(&mut self, message: &NodeMessage) {
        let mut frame = Vec::new();
        wire::push_frame(&mut frame, message);
        wire::push_lines(&mut self.unsent, &frame);
    }

    /// Only once: a second signal would make the command give up its detach.
    fn stop(&mut self) {
        if let Some(command) = self.command.take() {
            let _ = kill_process(command, Signal::TERM);
        }
    }
}
