//! Writing a file for each rank in the dialect of PyTorch's profiler, Kineto, which HolisticTraceAnalysis (HTA) loads.

use std::io::{self, Write};

use rocinject_profile::model::{
    Detail, Grid, Item, Kind, Map, Name, Process, ProcessId, Set, Shape, Sink, SortedMap, Span,
};
use rocinject_profile::totals::{Classifier, Settings};
use rocinject_profile::trace::json_text::JsonText;

/// There is a buffer for each rank.
const FLUSH_AT: usize = 16 << 10;
/// Names are forgotten beyond this many.
const MAX_NAMES: usize = 1 << 12;

pub struct KinetoFile {
    pub name: String,
    /// HTA cannot break down a process with no work on a GPU, so its file should be removed.
    pub has_gpu_work: bool,
}

struct Rank<W> {
    file: KinetoFile,
    out: W,
    text: JsonText,
    /// `None` until the end for a process with no rank of its own, since a later one may have any rank.
    rank: Option<u64>,
    pid: u32,
    streams: Map<(u16, Option<u32>), u64>,
}

pub struct KinetoWriter<W, F> {
    /// Makes the file of this name.
    create: F,
    ranks: SortedMap<ProcessId, Rank<W>>,
    taken: Set<u64>,
    classifier: Classifier,
    kernel_names: Map<Name, Name>,
    failure: Option<io::Error>,
}

impl<W: Write, F: FnMut(&str) -> io::Result<W>> Sink for KinetoWriter<W, F> {
    fn accept(&mut self, item: &Item) {
        if self.failure.is_none() {
            self.failure = match item {
                Item::Process(process) if !self.ranks.contains_key(&process.id) => self.begin(process).err(),
                Item::Span(span) if span.detail != Detail::Shape(Shape::Instant) => self.span(span).err(),
                _ => None,
            };
        }
    }
}

impl<W: Write, F: FnMut(&str) -> io::Result<W>> KinetoWriter<W, F> {
    pub fn new(settings: &Settings, create: F) -> Self {
        Self {
            create,
            ranks: SortedMap::new(),
            taken: Set::default(),
            classifier: Classifier::new(&settings.collectives),
            kernel_names: Map::default(),
            failure: None,
        }
    }

    /// Ends every file. They are listed even if one could not be written.
    pub fn finish(mut self) -> (Vec<KinetoFile>, io::Result<()>) {
        let mut free = (0..).filter(|rank| !self.taken.contains(rank));
        let mut files = Vec::new();
        for (_, Rank { file, mut out, mut text, rank, .. }) in self.ranks {
            text.raw("\n]");
            if rank.is_none() && file.has_gpu_work {
                write_rank(text.raw(",\n"), free.next().unwrap_or(0));
            }
            if self.failure.is_none() {
                self.failure = out.write_all(text.raw("}\n").as_bytes()).err();
            }
            files.push(file);
        }
        (files, self.failure.map_or(Ok(()), Err))
    }

    fn begin(&mut self, process: &Process) -> io::Result<()> {
        let rank = process.rank.filter(|&rank| self.taken.insert(rank));
        let name = match rank {
            Some(rank) => format!("rank-{rank}.json"),
            None => format!("process-{}-pid-{}.json", self.ranks.len(), process.pid),
        };
        let out = (self.create)(&name)?;
        let mut text = JsonText::default();
        text.raw(r#"{"schemaVersion": 1,"#);
        if let Some(rank) = rank {
            write_rank(&mut text, rank).raw(",");
        }
        text.raw("\n\"traceEvents\": [\n")
            .raw(r#"{"ph":"M","name":"process_name","ts":"#)
            .number(micros(process.started_at));
        text.key("pid").number(process.pid.into()).raw(r#","tid":0,"args":{"name":"#).value(&process.title).raw("}}");
        let file = KinetoFile { name, has_gpu_work: false };
        self.ranks.insert(process.id, Rank { file, out, text, rank, pid: process.pid, streams: Map::default() });
        Ok(())
    }

    fn span(&mut self, span: &Span) -> io::Result<()> {
        let (category, name) = match span.kind {
            Kind::Kernel => ("kernel", self.kernel_name(&span.name)),
            Kind::Copy => ("gpu_memcpy", copy_name(span.name.as_str())),
            Kind::Marker => ("user_annotation", span.name.clone()),
            Kind::Hip => ("cuda_runtime", span.name.clone()),
            _ => ("cpu_op", span.name.clone()),
        };
        let Some(Rank { file, out, text, pid, streams, .. }) = self.ranks.get_mut(&span.process) else { return Ok(()) };
        let start = micros(span.start);
        text.raw(",\n{\"ph\":\"X\",\"cat\":\"").raw(category).raw(r#"","name":"#).raw(name.json());
        text.key("ts").number(start).key("dur").number(micros(span.end).saturating_sub(start));
        if span.kind.is_on_gpu() {
            file.has_gpu_work = true;
            let next = streams.len() as u64 + 1;
            let stream = *streams.entry((span.gpu, (span.kind == Kind::Kernel).then_some(span.queue))).or_insert(next);
            text.key("pid").number(span.gpu.into()).key("tid").number(stream).key("args").raw("{");
            text.key("device").number(span.gpu.into()).key("stream").number(stream);
        } else {
            text.key("pid").number((*pid).into()).key("tid").number(span.thread.into()).key("args").raw("{");
        }
        if span.correlation != 0 {
            text.key("correlation").number(span.correlation);
        }
        match span.detail {
            Detail::Grid(Grid { whole, group }) => {
                let groups = [0, 1, 2].map(|axis| whole[axis].div_ceil(group[axis].max(1)));
                text.key("grid").sizes(groups).key("block").sizes(group);
            }
            Detail::Bytes(bytes) => {
                let bandwidth = bytes as f64 / span.duration().max(1) as f64;
                text.key("bytes").number(bytes).key("memory bandwidth (GB/s)").value(&bandwidth);
            }
            _ => {}
        }
        if text.raw("}}").as_bytes().len() >= FLUSH_AT {
            out.write_all(text.as_bytes())?;
            text.clear();
        }
        Ok(())
    }

    /// HTA takes a kernel for communication only if its name starts with `nccl` and has `Kernel` in it.
    fn kernel_name(&mut self, name: &Name) -> Name {
        if self.kernel_names.len() > MAX_NAMES {
            self.kernel_names.clear();
        }
        let rename = || {
            let text = name.as_str();
            let is_known_to_hta = text.starts_with("nccl") && text.contains("Kernel");
            let needs_prefix = !is_known_to_hta && self.classifier.is_communication(text);
            if needs_prefix { Name::new(&format!("ncclKernel: {text}")) } else { name.clone() }
        };
        self.kernel_names.entry(name.clone()).or_insert_with(rename).clone()
    }
}

/// HTA finds the rank with a pattern that needs the space after the colon.
fn write_rank(text: &mut JsonText, rank: u64) -> &mut JsonText {
    text.raw(r#""distributedInfo": {"rank": "#).number(rank).raw("}")
}

/// HTA works in whole microseconds. Given fractions it rounds both ends inwards, which takes one from every kernel.
fn micros(nanoseconds: u64) -> u64 {
    nanoseconds.saturating_add(500) / 1000
}

fn copy_name(name: &str) -> Name {
    let direction = match name {
        "HOST_TO_DEVICE" => "HtoD",
        "DEVICE_TO_HOST" => "DtoH",
        "DEVICE_TO_DEVICE" => "DtoD",
        "HOST_TO_HOST" => "HtoH",
        other => other,
    };
    Name::new(&format!("Memcpy {direction}"))
}
