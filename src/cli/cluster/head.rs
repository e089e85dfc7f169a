//! Where the command was typed: starting the nodes together, and gathering their results.

use rocinject_core::error;
use rocinject_core::error::{Error, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::model::{Sink, SortedMap};
use rocinject_profile::totals::Summary;

use super::inbox::Inbox;
use super::message::Instruction;
use super::node::{Context, Node, Stage};
use super::nodes::{Nodes, Progress, STRAGGLE_LIMIT};
use super::slurm::Job;
use super::step::Program;
use crate::os::time::Utc;
use crate::record::pump::{Flow, Source};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::notice::enumerate;
use crate::ui::process_result::ProcessResult;

/// From the order to the start: time for it to arrive, and for the stock tool's checks.
pub const RECORDER_LEAD: Time = Time::from_millis(400);
pub const STOCK_LEAD: Time = Time::from_secs(1);

/// When the nodes of a command begin, if they wait for one another.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub lead: Time,
    pub start_at: Option<Time>,
    pub duration: Option<Time>,
    /// What a kept ring holds may lie before the zero of the trace, so a node that reads one cannot join late.
    pub may_join_late: bool,
    pub wants_items: bool,
}

/// All nodes as one source of items.
pub struct Head<'a> {
    nodes: Nodes<'a>,
    console: &'a Console,
    schedule: Option<Schedule>,
    ready: Progress,
    start: Option<Time>,
    origin: Option<Time>,
    is_cutting: bool,
}

/// What the nodes sent, but for the items.
pub struct Gathered {
    pub node_count: usize,
    pub summaries: Vec<Summary>,
    pub results: Vec<ProcessResult>,
    lost: Vec<(String, Error)>,
    /// Whether every node left the selected processes to the others.
    has_no_rank: bool,
    pub exit: Exit,
}

impl Gathered {
    /// Tells the user of the nodes that were lost. Each of them gets a result, after those of the processes.
    pub fn sum_up(mut self, console: &Console) -> (Vec<ProcessResult>, Exit) {
        if self.has_no_rank && self.results.is_empty() {
            let error = error!(NoMatch, "nothing matches on any node");
            console.err(format_args!("error: {error}"));
            return (vec![ProcessResult::failed(None, None, &error)], Exit::Failure);
        }
        let mut by_reason = SortedMap::<_, Vec<_>>::new();
        for (host, error) in &self.lost {
            by_reason.entry(error.to_string()).or_default().push(format!("node {host}"));
        }
        for (reason, nodes) in by_reason {
            console.err(format_args!("error: {}: {reason}", enumerate(&nodes)));
        }
        for (host, error) in self.lost {
            self.results.push(ProcessResult { host, ..ProcessResult::failed(None, None, &error) });
        }
        (self.results, self.exit)
    }
}

/// How much of a job is being recorded.
pub struct Coverage {
    pub processes: usize,
    pub nodes: usize,
    pub all_nodes: usize,
}

impl<'a> Head<'a> {
    pub fn launch(
        job: Job,
        program: Program,
        schedule: Option<Schedule>,
        inbox: Option<&'a Inbox>,
        console: &'a Console,
    ) -> Result<Self> {
        let nodes = Nodes::launch(job, program, Context { console, inbox, shared: Default::default() })?;
        Ok(Self { nodes, console, schedule, ready: Progress::new(), start: None, origin: None, is_cutting: false })
    }

    /// The zero of the trace. It is known before any item comes.
    pub fn origin(&self) -> Option<Time> {
        self.origin
    }

    /// `None` until every started node has said.
    pub fn recording(&self) -> Option<Coverage> {
        let all = &self.nodes.all;
        let is_known = !all.iter().any(|node| node.stage == Stage::Started && node.recording.is_none());
        let counts = || all.iter().filter_map(|node| node.recording).filter(|&count| count > 0);
        let processes = counts().map(|count| count as usize).sum();
        (is_known && processes > 0).then(|| Coverage { processes, nodes: counts().count(), all_nodes: all.len() })
    }

    /// Asks every node to end its windows and begin the next, unless one has yet to answer the last time.
    pub fn cut(&mut self) {
        if std::mem::replace(&mut self.is_cutting, true) {
            return;
        }
        // A node that is still to join would not answer.
        self.nodes.live().for_each(|node| node.owes_cut = node.recording.is_some());
        if self.nodes.live().all(|node| node.owes_cut) {
            return self.nodes.order(None, Instruction::Cut);
        }
        for index in 0..self.nodes.all.len() {
            if self.nodes.all[index].owes_cut {
                self.nodes.order(Some(index), Instruction::Cut);
            }
        }
    }

    /// The summaries of the windows that [`Self::cut`] ended, once all have come.
    pub fn take_cut(&mut self) -> Option<Vec<Summary>> {
        if !self.is_cutting || self.nodes.live().any(|node| node.owes_cut) {
            return None;
        }
        self.is_cutting = false;
        Some(self.nodes.all.iter_mut().filter_map(|node| node.cut.take()).flatten().collect())
    }

    /// Decides the start once every node is ready, or no more are worth waiting for.
    fn decide_start(&mut self, schedule: Schedule) {
        let (live, ready) = (self.nodes.count(|node| node.is_live()), self.nodes.count(|node| node.can_start()));
        let has_waited = self.ready.idle(ready) > STRAGGLE_LIMIT;
        if ready == 0 || ready < live && !has_waited {
            return;
        }
        let soonest = clock::wall() + schedule.lead;
        let start = schedule.start_at.unwrap_or(soonest);
        if start > soonest {
            self.console.remark(format_args!("waiting until {}", Utc(start)));
        }
        let ready = self.nodes.live().filter(|node| node.can_start());
        let earliest = ready.filter_map(|node| Some(Time(node.earliest?.saturating_sub_signed(node.fix_clock()))));
        self.origin = Some(earliest.fold(start.max(soonest) - schedule.lead, Time::min));
        self.start = Some(start);
    }

    /// A node that is ready late joins the window.
    fn start_nodes(&mut self, start: Time, schedule: Schedule) {
        let is_over = schedule.duration.is_some_and(|length| clock::wall() > start + length + STRAGGLE_LIMIT);
        for index in 0..self.nodes.all.len() {
            let node = &mut self.nodes.all[index];
            if node.stage >= Stage::Started || node.is_stopping {
                continue;
            }
            if node.can_start() {
                node.stage = Stage::Started;
                let at = start.0.saturating_add_signed(node.fix_clock());
                self.nodes.order(Some(index), Instruction::Start { at, wants_items: schedule.wants_items });
            } else if is_over || !schedule.may_join_late {
                self.nodes.stop(index);
            }
        }
    }

    pub fn finish(self) -> Gathered {
        let nodes = self.nodes.finish();
        let mut gathered = Gathered {
            node_count: nodes.len(),
            summaries: Vec::new(),
            results: Vec::new(),
            lost: Vec::new(),
            has_no_rank: nodes.iter().all(|node| node.has_no_rank),
            exit: exit_status(&nodes),
        };
        for node in nodes {
            gathered.summaries.extend(node.summaries);
            gathered.results.extend(node.results);
            gathered.lost.extend(node.exit.and_then(Result::err).map(|error| (node.name, error)));
        }
        gathered
    }
}

impl Source for Head<'_> {
    fn poll(&mut self, sink: &mut dyn Sink) -> Flow {
        self.nodes.poll(sink);
        if self.console.interrupts() > 1 {
            self.nodes.abandon();
        }
        if let Some(schedule) = self.schedule {
            if self.start.is_none() {
                self.decide_start(schedule);
            }
            self.start.inspect(|&start| self.start_nodes(start, schedule));
        }
        if self.nodes.live().next().is_some() {
            return Flow::Idle;
        }
        self.nodes.all.iter_mut().for_each(|node| node.cut_short(sink));
        Flow::Ended
    }

    fn wait(&mut self) {
        self.nodes.wait();
    }

    fn stop(&mut self) {
        self.nodes.all.iter_mut().for_each(|node| node.is_stopping = true);
        self.nodes.order(None, Instruction::Stop);
    }
}

fn exit_status(nodes: &[Node]) -> Exit {
    let is = |node: &Node, exit: Exit| matches!(node.exit, Some(Ok(ended)) if ended == exit);
    let has_worked = |node: &Node| is(node, Exit::Success) && !node.has_no_rank || is(node, Exit::Partial);
    let common = [Exit::Success, Exit::Usage].into_iter().find(|&exit| nodes.iter().all(|node| is(node, exit)));
    common.unwrap_or(if nodes.iter().any(has_worked) { Exit::Partial } else { Exit::Failure })
}
