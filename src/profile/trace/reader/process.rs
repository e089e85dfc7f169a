//! What the reader keeps of each process until the trace ends.

use super::super::facts::EndFacts;
use super::Gap;
use super::event::Event;
use crate::model::{End, Item, Kind, Process, Sink, Span, Warning, Window};

pub struct ProcessState {
    pub process: Process,
    pub origin: u64,
    pub is_format1: bool,
    /// The kinds of its spans, by their numbers.
    pub has_kind: [bool; Kind::ALL.len()],
    pub events: u64,
    /// From the first start to the last end.
    pub extent: Window,
    pub last_gpu_end: Option<u64>,
    pub unfinished: Vec<Span>,
    /// It is given out last, since sorting can put spans after it.
    pub ending: Option<EndFacts>,
}

impl ProcessState {
    pub fn new(process: Process, origin: u64, is_format1: bool) -> Self {
        Self {
            process,
            origin,
            is_format1,
            has_kind: Default::default(),
            events: 0,
            extent: Window { start: u64::MAX, end: 0 },
            last_gpu_end: None,
            unfinished: Vec::new(),
            ending: None,
        }
    }

    #[inline(always)]
    pub fn time_of(&self, event: &Event) -> u64 {
        self.origin.saturating_add_signed(event.arguments.start.or(event.time).unwrap_or(0))
    }

    #[inline(always)]
    pub fn count(&mut self, start: u64, end: u64) {
        self.events += 1;
        self.extent = Window { start: self.extent.start.min(start), end: self.extent.end.max(end) };
    }

    pub fn gap(&self, is_cut: bool) -> Option<Gap> {
        match &self.ending {
            None if self.is_format1 => is_cut.then_some(Gap::Cut),
            None => Some(Gap::NoEnding),
            Some(ending) if ending.events != self.events => {
                Some(Gap::Edited { written: ending.events, found: self.events })
            }
            Some(_) => None,
        }
    }

    pub fn finish(mut self, is_incomplete: bool, sink: &mut dyn Sink) {
        if self.is_format1 {
            self.process.started_at = if self.events > 0 { self.extent.start } else { self.origin };
            self.process.kinds = Kind::ALL.into_iter().filter(|&kind| self.has_kind[kind as usize]).collect();
            sink.accept(&Item::Process(Box::new(self.process.clone())));
        }
        let mut end = self.ending.map(End::from).unwrap_or_else(|| {
            // Kernels are written later than calls. After the last one, a GPU is not known to have been idle.
            let last = self.last_gpu_end.filter(|_| is_incomplete).unwrap_or(self.extent.end);
            let start = self.process.started_at;
            End { window: Window { start, end: last.max(start) }, ..End::default() }
        });
        end.process = self.process.id;
        end.unfinished = self.unfinished;
        end.warnings.extend(is_incomplete.then_some(Warning::TraceCutShort));
        sink.accept(&Item::End(Box::new(end)));
    }
}
