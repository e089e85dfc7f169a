//! Where the command was typed: starting a step on each node, and keeping them in step.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{self, Age, Time};
use rustix::event::{PollFd, PollFlags};

use super::inbox::Inbox;
use super::merge::Merge;
use super::node::{Node, PING_EVERY};
use super::slurm::{self, Slurm};
use crate::options::Action;
use crate::os::io::has_lost_reader;
use crate::os::raise_file_limit;
use crate::os::time::Utc;
use crate::record::output::Output;
use crate::record::tables;
use crate::ui::console::Console;
use crate::ui::exit::Exit;

/// How long a node is waited for, after the latest of the others got as far.
const PATIENCE: Time = Time::from_secs(10);
/// How long the first node may take to answer. `srun` has its own limit for a step that is not granted.
const FIRST_ANSWER: Time = Time::from_secs(90);
/// From the order to the start: time for it to arrive, and for the stock tool's checks.
const RECORDER_LEAD: Time = Time::from_millis(400);
const STOCK_LEAD: Time = Time::from_secs(1);
const REMOVAL_LIMIT: Time = Time::from_secs(3);

struct Head<'a> {
    action: &'a Action,
    console: &'a Console,
    nodes: Vec<Node<'a>>,
    merge: Merge<'a>,
    greeted: Progress,
    ready: Progress,
    start: Option<Time>,
    has_announced: bool,
}

/// How many nodes have got somewhere, and when the latest did.
struct Progress {
    count: usize,
    since: Time,
}

impl Progress {
    /// How long it has been since the count rose.
    fn idle(&mut self, count: usize) -> Time {
        if count > self.count {
            *self = Self { count, since: clock::monotonic() };
        }
        clock::since(self.since)
    }
}

/// `typed` are the arguments as they were given, which each node gets too.
pub fn run(job: u64, typed: &[&[u8]], action: &Action, ours: &Environment, console: &Console) -> Result<Exit> {
    let slurm = Slurm::new(job, ours)?;
    let names = slurm.nodes()?;
    if action.is_dry_run() {
        let typed: Vec<_> = typed.iter().copied().filter(|&word| word != b"--dry-run").collect();
        names.iter().for_each(|name| console.out(format_args!("{}", slurm::typed(&slurm.step(name, &typed)))));
        return Ok(Exit::Success);
    }
    // Before any node is touched.
    let inbox = action.files().and_then(|files| files.collect.as_deref()).map(Inbox::new).transpose()?;
    console.io.signals.catch()?;
    let traced = action.record().filter(|options| !options.keeps && options.file.as_deref() != Some(b"/dev/null"));
    let output = traced.map(|options| Output::open(options.file.as_deref(), console)).transpose()?.flatten();
    raise_file_limit();

    let nodes = names.iter().map(|name| Node::new(name, slurm.start(&slurm.step(name, typed)))).collect();
    let [greeted, ready] = [(); 2].map(|()| Progress { count: 0, since: clock::monotonic() });
    let merge = Merge::new(action, console, output, inbox.as_ref());
    let mut head = Head { action, console, nodes, merge, greeted, ready, start: None, has_announced: false };
    let served = console.without_waiting(|| head.serve());
    remove_copies(&slurm, &head.nodes, console);
    let exit = head.merge.finish(head.nodes);
    served.map(|()| exit)
}

impl<'a> Head<'a> {
    fn serve(&mut self) -> Result<()> {
        let mut ticked = clock::monotonic();
        while self.nodes.iter().any(|node| node.step.is_some()) {
            for index in self.wait(ticked + PING_EVERY - clock::monotonic())? {
                self.nodes[index].read(&mut self.merge);
            }
            if clock::since(ticked) >= PING_EVERY {
                ticked = clock::monotonic();
                self.live().for_each(Node::tick);
                self.merge.refresh(&self.nodes);
            }
            self.drop_the_absent();
            self.end_if_asked();
            if starts_together(self.action) {
                self.start();
                self.announce();
            }
        }
        Ok(())
    }

    fn live(&mut self) -> impl Iterator<Item = &mut Node<'a>> {
        self.nodes.iter_mut().filter(|node| node.step.is_some())
    }

    /// Gives the nodes that have something to read.
    fn wait(&self, limit: Time) -> Result<Vec<usize>> {
        let (mut owners, mut sources) = (Vec::new(), Vec::new());
        for (index, node) in self.nodes.iter().enumerate() {
            for source in node.step.iter().flat_map(|step| step.outputs.iter().flatten()) {
                owners.push(index);
                sources.push(PollFd::new(source, PollFlags::IN));
            }
        }
        self.console.io.sleep(&mut sources, Some(limit)).to("wait")?;
        let mut sources = sources.iter();
        owners.retain(|_| sources.next().is_some_and(|source| !source.revents().is_empty()));
        Ok(owners)
    }

    fn drop_the_absent(&mut self) {
        let count = self.nodes.iter().filter(|node| node.has_greeted).count();
        let limit = if count == 0 { FIRST_ANSWER } else { PATIENCE };
        if self.greeted.idle(count) > limit {
            let absent = self.live().filter(|node| !node.has_greeted);
            absent.for_each(|node| node.give_up(error!(NodeFailed, "its step did not start within {}", Age(limit))));
        }
    }

    fn end_if_asked(&mut self) {
        let is_unread = self.merge.has_lost_reader() || matches!(self.action, Action::Top(_)) && has_lost_reader();
        match self.console.interrupts() {
            0 if !is_unread => {}
            0 | 1 => self.live().for_each(Node::stop),
            _ => self.live().for_each(|node| node.give_up(error!(Interrupted, "interrupted before it had finished"))),
        }
    }

    /// Gives the order once every node is ready, or no more are worth waiting for. A late one joins the window.
    fn start(&mut self) {
        let (live, ready) = (self.live().count(), self.live().filter(|node| node.is_ready()).count());
        let has_waited = self.ready.idle(ready) > PATIENCE;
        if self.start.is_none() && ready > 0 && (ready == live || has_waited) {
            let is_stock = matches!(self.action, Action::Capture(_));
            let soonest = clock::wall() + if is_stock { STOCK_LEAD } else { RECORDER_LEAD };
            let start = self.action.timing().start_at.unwrap_or(soonest);
            if start > soonest {
                self.console.remark(format_args!("waiting until {}", Utc(start)));
            }
            let mut origin = start.max(soonest) - RECORDER_LEAD;
            for node in self.live().filter(|node| node.is_ready()) {
                node.fix_clock();
                let earliest = node.earliest.filter(|&earliest| earliest != 0);
                origin = earliest.map_or(origin, |earliest| origin.min(Time(node.decoder.ours(earliest))));
            }
            self.merge.begin(origin);
            // What a ring holds may lie before the zero of the trace, so a late one cannot join.
            if self.action.record().is_some_and(|options| options.reads_last) {
                self.live().filter(|node| !node.is_ready()).for_each(Node::stop);
            }
            self.start = Some(start);
        }
        let (Some(start), wants_spans) = (self.start, self.merge.trace.is_some()) else { return };
        let is_over = self.action.timing().duration.is_some_and(|length| clock::wall() > start + length + PATIENCE);
        for node in self.live().filter(|node| !node.has_started && !node.is_stopping) {
            match node.is_ready() {
                true => node.start(start, wants_spans),
                false if is_over => node.stop(),
                false => {}
            }
        }
    }

    fn announce(&mut self) {
        if self.has_announced || self.live().any(|node| node.has_started && node.recording.is_none()) {
            return;
        }
        let counts = self.nodes.iter().filter_map(|node| node.recording).filter(|&count| count > 0);
        let (nodes, count) = counts.fold((0, 0u64), |(nodes, sum), count| (nodes + 1, sum.saturating_add(count)));
        self.has_announced = count > 0;
        if self.has_announced {
            let how_long = match self.action.timing().duration {
                Some(Time(length)) => format!("for {}", tables::time(length)),
                None if self.action.record().is_some_and(|options| options.keeps) => "until `rocinject detach`".into(),
                None => "until Ctrl-C".into(),
            };
            let (ending, all) = (if count == 1 { "" } else { "es" }, self.nodes.len());
            self.console.remark(format_args!("recording {count} process{ending} on {nodes} of {all} nodes {how_long}"));
        }
    }
}

/// Whether the nodes wait for one another before they begin.
fn starts_together(action: &Action) -> bool {
    matches!(action, Action::Capture(_) | Action::Record(_) | Action::Top(_)) && !action.is_doctor()
}

/// A copy removes itself as it starts. This is for those that never did, as under a `noexec` mount.
fn remove_copies(slurm: &Slurm, nodes: &[Node], console: &Console) {
    let start = |node: &Node| Some((node.name.clone(), slurm.start(&slurm.removal(&node.name)?).ok()?));
    let steps: Vec<_> = nodes.iter().filter(|node| !node.has_greeted).filter_map(start).collect();
    let began = clock::monotonic();
    for (name, step) in steps {
        if !step.succeeds_by(began + REMOVAL_LIMIT, console) {
            let copy = slurm.copy_on(&name).unwrap_or_default();
            console.err(format_args!("warning: {name}: if {} got there, it could not be removed", Escaped(&copy)));
        }
    }
}
