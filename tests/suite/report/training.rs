//! Traces of a made-up training job, whose every figure is known. The benchmark uses them too.

use std::fs::File;

use rocinject_profile::model::{
    Detail, End, Frame, Grid, Item, Kind, Name, Process, ProcessId, Sample, Shape, Sink, Span, Stack, Window,
};
use rocinject_profile::trace::TraceWriter;

const ORIGIN: u64 = 1_790_000_000_000_000_000;
const MILLISECOND: u64 = 1_000_000;
const LAYERS: u64 = 24;
/// For each step and rank: two ranges, and a call for each kernel and copy.
pub const EVENTS_PER_STEP: u64 = 2 + 2 * (3 * LAYERS + 2);

/// Times are nanoseconds. A step loads a batch, copies it, runs its layers and reduces, and the ranks wait there.
#[derive(Clone, Copy)]
pub struct Training {
    pub ranks: u32,
    pub steps: u64,
    pub load: u64,
    pub attention: u64,
    /// The last rank's attention takes so much longer.
    pub straggling: u64,
    pub has_samples: bool,
}

impl Training {
    pub const USUAL: Self =
        Self { ranks: 1, steps: 50, load: 4 * MILLISECOND, attention: 1_200_137, straggling: 0, has_samples: true };

    pub fn write(self, path: &str) {
        let mut writer = TraceWriter::new(File::create(path).unwrap(), ORIGIN);
        let ids = (0..self.ranks).map(ProcessId);
        for id in ids.clone() {
            writer.accept(&Item::Process(Box::new(Process {
                id,
                pid: 4121 + id.0,
                host: "node1".into(),
                rank: Some(id.0.into()),
                title: "python train.py".into(),
                kinds: [Kind::Kernel, Kind::Copy, Kind::Marker, Kind::Hip].into_iter().collect(),
                started_at: ORIGIN,
                is_from_start: true,
                ..Process::default()
            })));
        }
        let mut now = ORIGIN;
        for step in 0..self.steps {
            now = ids.clone().map(|id| self.step(id, step, now, &mut writer)).max().unwrap();
        }
        for process in ids {
            let window = Window { start: ORIGIN, end: now };
            writer.accept(&Item::End(Box::new(End { process, window, ..End::default() })));
        }
        writer.finish().1.unwrap();
    }

    /// Returns its end.
    fn step(self, process: ProcessId, step: u64, start: u64, sink: &mut impl Sink) -> u64 {
        let thread = 4121 + process.0;
        let span =
            |kind, name: &Name, start, end| Span { thread, ..Span::new(process, kind, name.clone(), start, end) };
        let delay = if process.0 + 1 == self.ranks { self.straggling } else { 0 };
        let layer = [
            (Name::new("Cijk_Alik_Bljk_BBS_BH_MT256x256x64_MI16x16x1"), 2_000_291),
            (Name::new("attn_fwd"), self.attention + delay),
            (Name::new("void vllm::rms_norm_kernel<c10::BFloat16>(int)"), 100_419),
        ];
        let copy = (Name::new("HOST_TO_DEVICE"), MILLISECOND);
        let reduce = (
            Name::new("void vllm::cross_device_reduce_2stage<8>()"),
            6 * MILLISECOND + LAYERS * (self.straggling - delay),
        );
        let calls = [Name::new("hipMemcpyAsync"), Name::new("hipLaunchKernel")];

        let loaded = start + self.load;
        let mut now = loaded + 10_000;
        let work = [&copy].into_iter().chain(layer.iter().cycle().take(3 * LAYERS as usize)).chain([&reduce]);
        for (index, (name, length)) in (0..).zip(work) {
            let (launched, correlation) = (loaded + 5000 * index, step * EVENTS_PER_STEP + index + 1);
            let (kind, call, detail) = match index {
                0 => (Kind::Copy, &calls[0], Detail::Bytes(32 << 20)),
                _ => (Kind::Kernel, &calls[1], Detail::Grid(Grid { whole: [77_824, 1, 1], group: [256, 1, 1] })),
            };
            sink.accept(&Item::Span(Span { correlation, ..span(Kind::Hip, call, launched, launched + 4000) }));
            sink.accept(&Item::Span(Span { launched, correlation, detail, ..span(kind, name, now, now + length) }));
            now += length;
        }
        for (name, end) in [("next_batch".into(), loaded), (format!("step {step}"), now)] {
            let detail = Detail::Shape(Shape::Nested);
            sink.accept(&Item::Span(Span { detail, ..span(Kind::Marker, &Name::new(&name), start, end) }));
        }
        let period = 10 * MILLISECOND;
        for time in (start.next_multiple_of(period)..now).step_by(period as usize).filter(|_| self.has_samples) {
            let frame = |function: &str, file: &str, line| Frame { function: function.into(), file: file.into(), line };
            let inner =
                if time < loaded { frame("load_batch", "data.py", 31) } else { frame("forward", "model.py", 88) };
            let stack = Stack::new(&[inner, frame("main", "train.py", 140)]);
            sink.accept(&Item::Sample(Sample { process, thread, time, stack }));
        }
        now
    }
}
