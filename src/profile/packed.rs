//! Spans in few bytes, as the nodes of a job send them. A batch holds spans of one process.

use serde::{Deserialize, Serialize};

use crate::model::{Detail, Item, Kind, Map, Name, ProcessId, Sink, Span};

/// No span takes more.
const LONGEST: usize = 128;

/// Small numbers take fewer bytes, and times that are close differ only in their low bits. So each time is the
/// exclusive or of itself and another.
#[derive(Serialize, Deserialize)]
struct Packed {
    kind: Kind,
    name: u32,
    thread: u32,
    /// With the start of the span before.
    start: u64,
    /// With the start.
    end: u64,
    gpu: u16,
    queue: u32,
    /// With the start.
    launched: Option<u64>,
    correlation: u64,
    detail: Detail,
}

#[derive(Default)]
pub struct Packer {
    /// The number of each name that the receiver knows.
    pub names: Map<Name, u32>,
    bytes: Vec<u8>,
    last_start: u64,
}

impl Packer {
    /// Adds a span to the batch. Returns false, and adds nothing, if its name has no number yet.
    pub fn push(&mut self, span: &Span) -> bool {
        let Some(&name) = self.names.get(&span.name) else { return false };
        let &Span { kind, thread, start, end, gpu, queue, launched, correlation, detail, .. } = span;
        let packed = Packed {
            kind,
            name,
            thread,
            start: start ^ std::mem::replace(&mut self.last_start, start),
            end: end ^ start,
            gpu,
            queue,
            launched: (launched != 0).then_some(launched ^ start),
            correlation,
            detail,
        };
        let length = self.bytes.len();
        self.bytes.extend_from_slice(&[0; LONGEST]);
        let added = postcard::to_slice(&packed, &mut self.bytes[length..]).map_or(0, |added| added.len());
        self.bytes.truncate(length + added);
        true
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Ends the batch.
    pub fn take(&mut self) -> Vec<u8> {
        self.last_start = 0;
        std::mem::take(&mut self.bytes)
    }
}

/// What the receiver knows of a batch.
pub struct Unpacker<'a> {
    pub process: ProcessId,
    pub names: &'a [Name],
    /// By how many nanoseconds the sender's clock is ahead of ours.
    pub ahead: i64,
}

impl Unpacker<'_> {
    /// Passes the spans on, and returns the last end of work on a GPU, or 0. `None` if the batch is damaged.
    pub fn unpack(&self, bytes: &[u8], sink: &mut dyn Sink) -> Option<u64> {
        let ours = |time: u64| time.saturating_sub_signed(self.ahead);
        let (mut rest, mut start, mut last_gpu_end) = (bytes, 0, 0);
        while !rest.is_empty() {
            let packed: Packed;
            (packed, rest) = postcard::take_from_bytes(rest).ok()?;
            let Packed { kind, thread, gpu, queue, correlation, detail, .. } = packed;
            start ^= packed.start;
            let end = Some(packed.end ^ start).filter(|&end| end >= start).map(ours)?;
            if kind.is_on_gpu() {
                last_gpu_end = end.max(last_gpu_end);
            }
            sink.accept(&Item::Span(Span {
                process: self.process,
                kind,
                name: self.names.get(packed.name as usize)?.clone(),
                thread,
                start: ours(start),
                end,
                gpu,
                queue,
                launched: packed.launched.map_or(0, |launched| ours(launched ^ start)),
                correlation,
                detail,
            }));
        }
        Some(last_gpu_end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Grid;

    #[test]
    fn the_longest_span_and_the_shortest_come_back() {
        let (process, names) = (ProcessId(3), [Name::new("k")]);
        let shortest = Span::new(process, Kind::Hip, names[0].clone(), 0, 0);
        let longest = Span {
            kind: Kind::Kernel,
            thread: u32::MAX,
            start: u64::MAX / 2,
            end: u64::MAX,
            gpu: u16::MAX,
            queue: u32::MAX,
            launched: u64::MAX,
            correlation: u64::MAX,
            detail: Detail::Grid(Grid { whole: [u32::MAX; 3], group: [u32::MAX; 3] }),
            ..shortest.clone()
        };
        let (mut packer, mut items) = (Packer::default(), Vec::new());
        assert!(!packer.push(&longest));
        packer.names.insert(names[0].clone(), 0);
        assert!(packer.push(&longest) && packer.push(&shortest));
        let unpacker = Unpacker { process, names: &names, ahead: 0 };
        assert_eq!(unpacker.unpack(&packer.take(), &mut items), Some(u64::MAX));
        assert_eq!(items, [longest, shortest].map(Item::Span));
    }
}
