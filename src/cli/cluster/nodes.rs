//! The nodes of a job and the step that reaches them: who is speaking, and who has been lost.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Error, Result};
use rocinject_core::sys::clock::{self, Age, Time};
use rocinject_profile::model::Sink;
use rocinject_profile::model::{Map, Set};

use super::message::Instruction;
use super::node::{Context, Node, Stage};
use super::slurm::Job;
use super::step::{ARRIVED, Line, Program, Step};

const PING_EVERY: Time = Time::from_millis(500);
/// So that each period of `top` ends on time.
const LONGEST_SLEEP: Time = Time::from_millis(50);
/// A node is lost when this many pings in a row bring nothing. Counting them leaves out time in which we were held up.
const UNANSWERED: u32 = 20;
/// How long a node is waited for, after the latest of the others got as far.
pub const STRAGGLE_LIMIT: Time = Time::from_secs(10);
/// How long the first node may take. `srun` has its own limit for a step that is not granted.
const FIRST_LIMIT: Time = Time::from_secs(90);
/// How many different lines of standard error are remembered, so as to show each once.
const REMEMBERED_LINES: usize = 256;

pub struct Nodes<'a> {
    pub all: Vec<Node<'a>>,
    job: Job,
    program: Program,
    step: Step,
    context: Context<'a>,
    /// The index of each task's node, by the task's label.
    tasks: Map<Vec<u8>, usize>,
    complaints: Set<Vec<u8>>,
    launch: Progress,
    /// By the monotonic clock.
    ticked: Time,
    /// By the wall clock.
    last_ping: u64,
    /// Whether `srun` would wait for a task that will never end.
    is_stuck: bool,
}

/// A count that rises, and when it last did.
pub struct Progress {
    count: usize,
    since: Time,
}

impl Progress {
    pub fn new() -> Self {
        Self { count: 0, since: clock::monotonic() }
    }

    /// How long it has been since the count rose.
    pub fn idle(&mut self, count: usize) -> Time {
        if count > self.count {
            *self = Self { count, since: clock::monotonic() };
        }
        clock::since(self.since)
    }
}

impl<'a> Nodes<'a> {
    pub fn launch(job: Job, program: Program, context: Context<'a>) -> Result<Self> {
        let mut all: Vec<_> = job.nodes().map(|name| Node::new(name)).collect();
        for name in &job.dead {
            all.push_mut(Node::new(name)).give_up(error!(NodeFailed, "Slurm says that it does not respond"));
        }
        let mut nodes = Self {
            all,
            step: Step::start(&job, &program)?,
            job,
            program,
            context,
            tasks: Map::default(),
            complaints: Set::default(),
            launch: Progress::new(),
            ticked: clock::monotonic(),
            last_ping: 0,
            is_stuck: false,
        };
        nodes.ping();
        Ok(nodes)
    }

    pub fn live(&mut self) -> impl Iterator<Item = &mut Node<'a>> {
        self.all.iter_mut().filter(|node| node.is_live())
    }

    pub fn count(&self, counts: impl Fn(&Node) -> bool) -> usize {
        self.all.iter().filter(|node| counts(node)).count()
    }

    /// `node` is `None` for an order to every node.
    pub fn order(&mut self, node: Option<usize>, instruction: Instruction) {
        self.step.order(node.map(|index| self.all[index].name.as_str()), instruction);
    }

    pub fn stop(&mut self, index: usize) {
        if !std::mem::replace(&mut self.all[index].is_stopping, true) {
            self.order(Some(index), Instruction::Stop);
        }
    }

    /// Sends the orders, and sleeps until a node speaks or the next ping is due.
    pub fn wait(&mut self) {
        self.step.flush();
        let until_ping = self.ticked + PING_EVERY - clock::monotonic();
        let _ = self.context.console.io.sleep(&mut self.step.awaited(), Some(until_ping.min(LONGEST_SLEEP)));
    }

    /// Takes in what has come, and gives up the nodes that are late or silent.
    pub fn poll(&mut self, sink: &mut dyn Sink) {
        self.read(sink);
        if clock::since(self.ticked) >= PING_EVERY {
            self.tick();
        } else if self.all.iter().any(|node| node.is_live() && !node.clock.is_measured())
            && self.all.iter().all(|node| !node.is_live() || node.answered_ping == self.last_ping)
        {
            self.ping();
        }
        self.watch_launch();
        if self.step.has_ended() {
            self.live().for_each(|node| node.give_up(ended_early(node.stage)));
        }
    }

    fn read(&mut self, sink: &mut dyn Sink) {
        let Self { all, step, context, tasks, complaints, .. } = self;
        let mut failed = Vec::new();
        step.read(&mut |Line { is_error, label, text }| match tasks.get(label) {
            Some(&index) if !is_error => {
                if let Err(error) = all[index].read(text, context, sink) {
                    all[index].give_up(error);
                    failed.push(index);
                }
            }
            None if !is_error => {
                let name = text.strip_prefix(ARRIVED.as_bytes());
                let is_it = |node: &Node| node.stage == Stage::Launching && Some(node.name.as_bytes()) == name;
                if let Some(index) = all.iter().position(is_it) {
                    all[index].stage = Stage::Arrived;
                    tasks.insert(label.into(), index);
                }
            }
            _ if complaints.contains(text) => {}
            task => {
                complaints.extend((complaints.len() < REMEMBERED_LINES).then(|| text.to_vec()));
                let speaker = task.map_or(label, |&index| all[index].name.as_bytes());
                let colon = if speaker.is_empty() { "" } else { ": " };
                context.console.err(format_args!("{}{colon}{}", Escaped(speaker), Escaped(text)));
            }
        });
        failed.into_iter().for_each(|index| self.stop(index));
        if self.tasks.len() == self.job.nodes().count() {
            self.step.open_input();
        }
    }

    fn tick(&mut self) {
        self.ticked = clock::monotonic();
        for node in self.all.iter_mut().filter(|node| node.is_live() && node.stage >= Stage::Running) {
            node.silent_for += 1;
            if node.silent_for > UNANSWERED {
                node.give_up(error!(NodeFailed, "it stopped answering"));
                self.is_stuck = true;
            }
        }
        self.ping();
    }

    fn ping(&mut self) {
        self.last_ping = clock::wall().0;
        self.order(None, Instruction::Ping { sent: self.last_ping });
    }

    fn watch_launch(&mut self) {
        if !self.all.iter().any(|node| node.stage < Stage::Running) {
            return;
        }
        let running = self.count(|node| node.answered_ping != 0);
        let arrived = self.tasks.len();
        let is_missing_some = self.all.iter().any(|node| node.stage == Stage::Launching);
        let limit = if running > 0 || arrived > 0 && is_missing_some { STRAGGLE_LIMIT } else { FIRST_LIMIT };
        if self.launch.idle(arrived + running) <= limit && !self.step.has_ended() {
            return;
        }
        let may_retry = is_missing_some && self.all.iter().any(has_arrived) && self.count(|node| node.is_stopping) == 0;
        let has_ended = self.step.has_ended();
        let late = if may_retry { Stage::Launching } else { Stage::Greeted };
        for node in self.all.iter_mut().filter(|node| node.stage <= late) {
            let too_late = || error!(NodeFailed, "its step did not start within {}", Age(limit));
            node.give_up(if has_ended { ended_early(node.stage) } else { too_late() });
        }
        self.is_stuck = true;
        if may_retry {
            self.relaunch();
        }
    }

    /// No task gets any input while one node is missing, and Slurm ends the step when it finds that node dead. So
    /// this is the one case that takes a second step.
    fn relaunch(&mut self) {
        for part in &mut self.job.parts {
            part.nodes.retain(|name| self.all.iter().any(|node| node.name == *name && node.is_live()));
        }
        match Step::start(&self.job, &self.program) {
            Ok(step) => std::mem::replace(&mut self.step, step).kill(),
            Err(error) => return self.live().for_each(|node| node.give_up(error!(NodeFailed, "{}", error.detail()))),
        }
        self.live().for_each(|node| *node = Node::new(&node.name));
        self.tasks.clear();
        self.launch = Progress::new();
        self.is_stuck = false;
        self.ping();
    }

    /// Stops waiting for the nodes, and leaves them to finish by themselves.
    pub fn abandon(&mut self) {
        if self.all.iter().any(Node::is_live) {
            self.live().for_each(|node| node.give_up(error!(Interrupted, "interrupted before it had finished")));
            self.is_stuck = false;
        }
    }

    pub fn finish(mut self) -> Vec<Node<'a>> {
        // Why a task could not run may still be on its way.
        let has_failed = self.all.iter().any(|node| node.answered_ping == 0);
        let deadline = clock::monotonic() + Time::from_secs(1);
        while has_failed && !self.is_stuck && !self.step.has_ended() && clock::monotonic() < deadline {
            self.wait();
            self.poll(&mut Vec::new());
        }
        if self.is_stuck && !self.step.has_ended() {
            self.step.kill();
        }
        self.all
    }
}

fn has_arrived(node: &Node) -> bool {
    matches!(node.stage, Stage::Arrived | Stage::Greeted)
}

fn ended_early(stage: Stage) -> Error {
    match stage {
        Stage::Launching | Stage::Arrived => error!(NodeFailed, "srun could not run rocinject there"),
        _ => error!(NodeFailed, "its step ended early"),
    }
}
