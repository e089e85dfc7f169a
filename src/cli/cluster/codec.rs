//! Spans and summaries as frames. Each name travels once.

use std::collections::BTreeMap;
use std::rc::Rc;

use rocinject_abi::ring::{Domain, Event};
use rocinject_core::bail;
use rocinject_core::error::Result;
use rustix::process::Pid;

use super::wire::{Fields, Frame, damaged, told};
use crate::record::span::{Name, Remote, Span, Who};
use crate::record::totals::{Summary, Table, Total, Totals};

/// How many bytes of names both ends remember. Markers can have a new one each time.
const NAMES: usize = 2 << 20;
/// How much memory one node may make us hold. Eight ranks with every table full take less.
const NODE_SHARE: usize = 512 << 20;
/// What a name or a row costs besides its text.
const OVERHEAD: usize = 200;

#[derive(Default)]
pub struct Encoder {
    pub buffer: Vec<u8>,
    /// The number of each name, by its digest.
    names: BTreeMap<u64, u64>,
    size: usize,
    known: Vec<Pid>,
}

impl Encoder {
    pub fn span(&mut self, who: &Who, span: &Span) {
        let process = self.process(who);
        self.event(told::SPAN, process, span);
    }

    pub fn summary(&mut self, summary: &Summary) {
        let Summary { who, window, totals, unfinished, dropped, untracked, has_exited } = summary;
        let process = self.process(who);
        let about = [process, window.start, window.end, totals.events, *dropped, *untracked, u64::from(*has_exited)];
        let frame = Frame::new(&mut self.buffer, told::SUMMARY).numbers(&about);
        totals.gpus.iter().fold(frame, |frame, (&gpu, busy)| frame.numbers(&[gpu.into(), busy.total()]));
        for table in Table::ALL {
            for row in totals.table(table).iter() {
                let numbers = [table as u64, self.name(&row.name), row.count, row.time, row.longest, row.bytes];
                Frame::new(&mut self.buffer, told::TOTAL).numbers(&numbers);
            }
        }
        unfinished.iter().for_each(|span| self.event(told::UNFINISHED, process, span));
        totals.last.iter().for_each(|span| self.event(told::LAST, process, span));
    }

    fn process(&mut self, who: &Who) -> u64 {
        self.known.iter().position(|&pid| pid == who.pid).unwrap_or_else(|| {
            let (pid, rank) = (who.pid.as_raw_pid() as u64, who.rank.map_or(0, |rank| rank.wrapping_add(1)));
            let numbers = [pid, rank, who.is_event_timed.into(), who.domains];
            Frame::new(&mut self.buffer, told::PROCESS).numbers(&numbers).rest(&who.title);
            self.known.push(who.pid);
            self.known.len() - 1
        }) as u64
    }

    fn name(&mut self, name: &Name) -> u64 {
        if let Some(&number) = self.names.get(&name.digest) {
            return number;
        }
        if self.size > NAMES {
            Frame::new(&mut self.buffer, told::FORGET);
            (self.names, self.size) = (BTreeMap::new(), 0);
        }
        Frame::new(&mut self.buffer, told::NAME).rest(&name.text);
        self.size += OVERHEAD + name.text.len();
        let number = self.names.len() as u64;
        self.names.insert(name.digest, number);
        number
    }

    fn event(&mut self, kind: u8, process: u64, Span { event, name }: &Span) {
        let Event { domain, thread, gpu, queue, start, end, launched, detail: [first, second], .. } = *event;
        let place = [process, self.name(name), domain as u64, thread.into(), gpu.into(), queue.into()];
        Frame::new(&mut self.buffer, kind).numbers(&place).numbers(&[start, end - start, launched, first, second]);
    }
}

/// What the decoders of all nodes have in common.
#[derive(Default)]
pub struct Shared {
    /// Every rank runs the same kernels, so each name is kept once.
    names: BTreeMap<u64, Rc<Name>>,
    /// How many were in use at the last look.
    in_use: usize,
    processes: usize,
}

impl Shared {
    fn name(&mut self, text: &[u8]) -> Rc<Name> {
        if self.names.len() > 2 * self.in_use {
            let used = std::mem::take(&mut self.names).into_iter().filter(|(_, name)| Rc::strong_count(name) > 1);
            used.for_each(|(digest, name)| drop(self.names.insert(digest, name)));
            self.in_use = self.names.len();
        }
        let name = Name::new(text.into());
        self.names.entry(name.digest).or_insert(name).clone()
    }
}

pub struct Decoder {
    host: Rc<str>,
    /// How far the node's clock is ahead of ours. All times that come out are by ours.
    pub offset: i64,
    names: Vec<Rc<Name>>,
    size: usize,
    processes: Vec<Who>,
    /// The bytes that the processes take, and those that `coming` takes.
    held: [usize; 2],
    coming: Vec<Summary>,
    /// The latest that came whole.
    pub summaries: Vec<Summary>,
}

impl Decoder {
    pub fn new(host: Rc<str>) -> Self {
        let (names, processes, coming, summaries) = Default::default();
        Self { host, offset: 0, names, size: 0, processes, held: [0; 2], coming, summaries }
    }

    pub fn ours(&self, time: u64) -> u64 {
        time.saturating_sub_signed(self.offset)
    }

    /// Gives the span, if the frame was one for the trace.
    pub fn take(&mut self, kind: u8, mut fields: Fields, shared: &mut Shared) -> Result<Option<(&Who, Span)>> {
        match kind {
            told::SPAN => return self.span(fields).map(Some),
            told::NAME if self.size <= NAMES => {
                self.size += OVERHEAD + fields.0.len();
                self.names.push(shared.name(fields.0));
            }
            told::FORGET => (self.names, self.size) = (Vec::new(), 0),
            told::PROCESS => {
                let [pid, rank, is_event_timed, domains] = fields.numbers()?;
                let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or_else(damaged)?;
                shared.processes += 1;
                let remote = Some(Remote { host: self.host.clone(), number: shared.processes });
                let (rank, title, is_event_timed) = (rank.checked_sub(1), fields.0.into(), is_event_timed != 0);
                self.processes.push(Who { pid, rank, title, is_event_timed, domains, remote });
                self.held[0] += OVERHEAD + fields.0.len();
            }
            told::SUMMARY => self.begin_summary(fields)?,
            told::TOTAL => {
                let [table, name, count, time, longest, bytes] = fields.numbers()?;
                let table = *Table::ALL.get(table as usize).filter(|_| count > 0).ok_or_else(damaged)?;
                let total = Total { name: self.name(name)?, count, time, longest, bytes };
                self.add_to_summary(&total.name)?.totals.table_mut(table).add(&total);
            }
            told::UNFINISHED | told::LAST => {
                let span = self.span(fields)?.1;
                let summary = self.add_to_summary(&span.name)?;
                if kind == told::LAST { summary.totals.last = Some(span) } else { summary.unfinished.push(span) }
            }
            told::ROUND => (self.summaries, self.held[1]) = (std::mem::take(&mut self.coming), 0),
            _ => return Err(damaged()),
        }
        if self.held.iter().sum::<usize>() > NODE_SHARE {
            bail!(Limit, "its tables take more than {} MiB", NODE_SHARE >> 20);
        }
        Ok(None)
    }

    fn begin_summary(&mut self, mut fields: Fields) -> Result<()> {
        let [process, start, end, events, dropped, untracked, has_exited] = fields.numbers()?;
        let (who, mut totals) = (self.process(process)?.clone(), Totals::default());
        totals.events = events;
        while !fields.0.is_empty() {
            let [gpu, busy] = fields.numbers()?;
            totals.gpus.entry(gpu as u16).or_default().add(0, busy);
        }
        self.held[1] += size_of::<Summary>() + who.title.len() + OVERHEAD * totals.gpus.len();
        let (window, unfinished, has_exited) = (self.ours(start)..self.ours(end), Vec::new(), has_exited != 0);
        self.coming.push(Summary { who, window, totals, unfinished, dropped, untracked, has_exited });
        Ok(())
    }

    fn add_to_summary(&mut self, name: &Name) -> Result<&mut Summary> {
        self.held[1] += OVERHEAD + name.text.len();
        self.coming.last_mut().ok_or_else(damaged)
    }

    fn process(&self, number: u64) -> Result<&Who> {
        self.processes.get(number as usize).ok_or_else(damaged)
    }

    fn name(&self, number: u64) -> Result<Rc<Name>> {
        self.names.get(number as usize).cloned().ok_or_else(damaged)
    }

    fn span(&self, mut fields: Fields) -> Result<(&Who, Span)> {
        let [process, name, domain, thread, gpu, queue, start, length, launched, detail @ ..] =
            fields.numbers::<11>()?;
        let event = Event::new(Domain::of(domain).ok_or_else(damaged)?, thread as u32, 0, self.ours(start));
        let (end, launched) = (event.start.saturating_add(length), if launched == 0 { 0 } else { self.ours(launched) });
        let event = Event { gpu: gpu as u16, queue: queue as u32, end, launched, detail, ..event };
        Ok((self.process(process)?, Span { event, name: self.name(name)? }))
    }
}
