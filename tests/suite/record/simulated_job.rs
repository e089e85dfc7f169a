//! A Slurm job of many nodes with no Slurm, for tests and for the benchmark.
//!
//! Scripts play `squeue`, `scontrol` and `srun`. The last hands its streams to a thread of ours, which speaks for every
//! node through the program's own encoder. Node N is called `nN`, and its clock is N seconds ahead. Each of its eight
//! ranks runs one kernel each millisecond from the start.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::UNIX_EPOCH;

use rocinject_cli::protocol::wire::{self, FrameReader};
use rocinject_cli::protocol::{ARRIVED, Encoder, FileHeader, Instruction, NodeMessage, Notice, Order};
use rocinject_profile::model::{End, Item, Kind, Name, Process, ProcessId, Sink, Span, Window};
use rocinject_profile::totals::{Settings, Summary, Totals};

use crate::support::{Launch, TempDir, binary, command};

pub const RANKS: u32 = 8;
const KERNELS: u64 = 50;
const TAKES: u64 = 100_000;
const PERIOD: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;
/// How many events each rank of a node sends before the next node has its turn. A batch must fit in the pipe, or we
/// and the head would take turns instead of working at once, as real nodes do.
const BATCH: u64 = 200;

#[derive(Clone, Copy, Default)]
pub struct Scenario {
    pub nodes: usize,
    /// For each rank.
    pub events: u64,
    /// In this rank, `kernel_3` takes five times as long.
    pub slow_rank: Option<u64>,
    /// What node `n1` does wrong.
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "the benchmark has no faults")]
pub enum Fault {
    /// Its stream ends before it has finished.
    Cut,
    /// It announces a frame of 4 GiB.
    Huge,
    /// A few of its bytes are changed, at places that the seed decides.
    Noise { seed: u64 },
    /// It stays connected, and says no more.
    Mute,
    /// Its names and messages hold what a terminal would act on.
    Escapes,
    /// It sends a file whose name leads out of the directory.
    Path,
    /// It sends a file of 3 MiB.
    Large,
}

/// Job 7 runs, and job 8 waits.
pub struct SimulatedJob(pub TempDir);

impl SimulatedJob {
    pub fn new(scenario: Scenario) -> Self {
        let directory = TempDir::private();
        let [started, taken] = ["started", "taken"].map(|name| directory.path(name));
        command("mkfifo").args([&started, &taken]).run().succeeds();
        let names: String = (0..scenario.nodes).map(|node| format!(" n{node}")).collect();
        let scripts = [
            ("squeue", "echo '8|8|PENDING|'; echo '7|7|RUNNING|nodes'".into()),
            ("scontrol", format!("echo{names}")),
            ("sinfo", String::new()),
            ("srun", format!("echo $$ >{started}; read -r _ <{taken}")),
        ];
        for (name, script) in scripts {
            fs::write(directory.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(directory.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        std::thread::spawn(move || {
            let summaries = [false, true].map(|is_slow| summary(scenario.events, is_slow));
            while let Ok(pid) = fs::read_to_string(&started) {
                let stream = |number: u8| {
                    let path = format!("/proc/{}/fd/{number}", pid.trim());
                    File::options().read(number == 0).write(number != 0).open(path).unwrap()
                };
                let mut step = Step { scenario, input: stream(0), output: stream(1), errors: stream(2) };
                fs::write(&taken, "\n").unwrap();
                // The head may leave before it has read everything.
                let _ = step.serve(&summaries);
            }
        });
        Self(directory)
    }

    /// Makes `command` find this job's scripts, and run in their directory.
    pub fn reach(&self, mut command: Command) -> Command {
        command.env("PATH", format!("{}:{}", self.0.path(""), std::env::var("PATH").unwrap())).current_dir(&self.0);
        command
    }
}

fn names(prefix: &str) -> Vec<Name> {
    (0..KERNELS).map(|kernel| Name::new(&format!("{prefix}{kernel}"))).collect()
}

fn process(id: u32, rank: u64, started_at: u64) -> Process {
    let kinds = [Kind::Kernel].into_iter().collect();
    let title = "worker".into();
    Process { id: ProcessId(id), pid: 100 + id, rank: Some(rank), title, kinds, started_at, ..Process::default() }
}

fn kernel(id: u32, names: &[Name], index: u64, start: u64, is_slow: bool) -> Item {
    let (kernel, start) = (index % KERNELS, start + index * PERIOD);
    let end = start + if is_slow && kernel == 3 { 5 * TAKES } else { TAKES };
    let span = Span::new(ProcessId(id), Kind::Kernel, names[kernel as usize].clone(), start, end);
    Item::Span(Span { thread: 100, queue: 1, ..span })
}

fn end(id: u32, start: u64, events: u64) -> Item {
    let window = Window { start, end: start + events * PERIOD };
    Item::End(Box::new(End { process: ProcessId(id), window, ..End::default() }))
}

/// Of a rank that began at one second. Making one for each rank would take longer than what the head does.
fn summary(events: u64, is_slow: bool) -> Summary {
    let (mut totals, names) = (Totals::new(&Settings::default()), names("kernel_"));
    totals.accept(&Item::Process(Box::new(process(0, 0, SECOND))));
    (0..events).for_each(|index| totals.accept(&kernel(0, &names, index, SECOND, is_slow)));
    totals.accept(&end(0, SECOND, events));
    totals.take_summaries().remove(0)
}

/// The streams of `srun`.
struct Step {
    scenario: Scenario,
    input: File,
    output: File,
    errors: File,
}

impl Step {
    fn serve(&mut self, summaries: &[Summary; 2]) -> io::Result<()> {
        for node in 0..self.scenario.nodes {
            writeln!(self.output, "{node}: A task prolog says this.\n{node}: {ARRIVED}n{node}")?;
            writeln!(self.output, "{node}: {}", wire::GREETING)?;
            self.say(node, &NodeMessage::Ready { earliest: None })?;
        }
        io::copy(&mut (&self.input).take(1 + fs::metadata(binary())?.len()), &mut io::sink())?;
        let (starts, wants_items) = self.await_starts()?;
        for node in 0..starts.len() {
            self.say(node, &NodeMessage::Recording { processes: RANKS })?;
        }
        if wants_items {
            self.send_items(&starts)?;
        }
        for (node, &start) in starts.iter().enumerate() {
            let mut frames = Vec::new();
            for (id, rank) in ranks(node) {
                let mut summary = summaries[usize::from(self.scenario.slow_rank == Some(rank))].clone();
                summary.shift((start - SECOND) as i64);
                summary.process = process(id, rank, start);
                if self.fault(node) == Some(Fault::Escapes) {
                    summary.kernels[0].name = Name::new("\x1b[2Jkernel");
                    summary.kernels[0].key = Name::new("\x1b[2Jkernel");
                    summary.kernels[0].total *= 10;
                }
                wire::push_frame(&mut frames, &NodeMessage::Summary(Box::new(summary)));
            }
            self.send(node, frames)?;
            self.conclude(node)?;
        }
        if self.scenario.fault == Some(Fault::Mute) {
            io::copy(&mut self.input, &mut io::sink())?;
        }
        Ok(())
    }

    /// Answers pings until every node has its start.
    fn await_starts(&mut self) -> io::Result<(Vec<u64>, bool)> {
        let (mut orders, mut starts, mut block) = (FrameReader::default(), Vec::new(), [0; 4096]);
        loop {
            let Some(frame) = orders.next_frame().unwrap() else {
                match self.input.read(&mut block)? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    count => orders.buffer().extend(&block[..count]),
                }
                continue;
            };
            match frame.message::<Order>().unwrap().instruction {
                Instruction::Ping { sent } => {
                    for node in 0..self.scenario.nodes {
                        let answered = UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64 + node as u64 * SECOND;
                        self.say(node, &NodeMessage::Pong { sent, answered })?;
                    }
                }
                Instruction::Start { at, wants_items } => {
                    starts.push(at);
                    if starts.len() == self.scenario.nodes {
                        return Ok((starts, wants_items));
                    }
                }
                Instruction::Cut | Instruction::Stop => {}
            }
        }
    }

    fn send_items(&mut self, starts: &[u64]) -> io::Result<()> {
        let Scenario { events, slow_rank, .. } = self.scenario;
        let (names, mut encoders) = (names("kernel_"), starts.iter().map(|_| Encoder::default()).collect::<Vec<_>>());
        for first in (0..events).step_by(BATCH as usize) {
            for (node, (encoder, &start)) in encoders.iter_mut().zip(starts).enumerate() {
                for (id, rank) in ranks(node) {
                    if first == 0 {
                        encoder.accept(&Item::Process(Box::new(process(id, rank, start))));
                    }
                    for index in first..events.min(first + BATCH) {
                        encoder.accept(&kernel(id, &names, index, start, slow_rank == Some(rank)));
                    }
                    if first + BATCH >= events && self.fault(node) != Some(Fault::Cut) {
                        encoder.accept(&end(id, start, events));
                    }
                }
                self.send(node, std::mem::take(encoder.frames()))?;
            }
        }
        Ok(())
    }

    fn conclude(&mut self, node: usize) -> io::Result<()> {
        match self.fault(node) {
            Some(Fault::Cut | Fault::Mute) => return Ok(()),
            Some(Fault::Huge) => self.send(node, vec![0xff; 4])?,
            Some(Fault::Escapes) => {
                writeln!(self.errors, "{node}: \x1b[2Jcomplaint")?;
                self.say(node, &NodeMessage::Notice(Notice::Line("\x1b[2Jline".into())))?;
            }
            Some(Fault::Path) => {
                let header = FileHeader { path: b"x".into(), name: b"../../../escape".into(), size: 0, mode: 0o600 };
                self.say(node, &NodeMessage::File(header))?;
            }
            Some(Fault::Large) => {
                let header = FileHeader { path: b"x".into(), name: b"x".into(), size: 3 << 20, mode: 0o600 };
                self.say(node, &NodeMessage::File(header))?;
                (0..96).try_for_each(|_| self.say(node, &NodeMessage::Chunk(vec![b'x'; 32 << 10])))?;
            }
            Some(Fault::Noise { .. }) | None => {}
        }
        self.say(node, &NodeMessage::Exited { status: 0 })
    }

    fn fault(&self, node: usize) -> Option<Fault> {
        self.scenario.fault.filter(|_| node == 1)
    }

    fn say(&mut self, node: usize, message: &NodeMessage) -> io::Result<()> {
        let mut frame = Vec::new();
        wire::push_frame(&mut frame, message);
        self.send(node, frame)
    }

    fn send(&mut self, node: usize, mut frames: Vec<u8>) -> io::Result<()> {
        if let (Some(Fault::Noise { seed }), 100..) = (self.fault(node), frames.len()) {
            let random = (seed + frames.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let place = (random >> 32) as usize % frames.len();
            frames[place] = random as u8;
        }
        let (mut lines, mut labelled) = (Vec::new(), Vec::new());
        wire::push_lines(&mut lines, &frames);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &lines) {
            write!(labelled, "{node}: ")?;
            labelled.extend_from_slice(&lines[start..=end]);
            start = end + 1;
        }
        self.output.write_all(&labelled)
    }
}

/// The number of each of a node's processes, and its rank.
fn ranks(node: usize) -> impl Iterator<Item = (u32, u64)> {
    (0..RANKS).map(move |id| (id, node as u64 * u64::from(RANKS) + u64::from(id)))
}
