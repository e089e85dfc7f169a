//! A recording is a stream of [`Item`]s, which go from a source to a [`Sink`].
//!
//! Times are Unix nanoseconds, and nothing refers to a target's memory, so an item can come from any node or file.

mod name;
mod process;
mod span;
mod stack;

use serde::{Deserialize, Serialize};

pub use self::name::{Name, NameCache, Names, is_plain};
pub use self::process::{ClockOffset, End, Exit, Failure, Loss, LossKind, Process, Source, Warning, Window};
pub use self::span::{Detail, Grid, Kind, Kinds, ProcessId, Shape, Span, UNKNOWN_GPU};
pub use self::stack::{Frame, Sample, Stack, Stacks};

/// A hash map that needs no random seed from the system. Its order must never reach an output.
pub type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

pub type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;

/// A map in the order of its keys, for a few thousand at most. It takes far less code than a `BTreeMap`.
pub type SortedMap<K, V> = litemap::LiteMap<K, V>;

/// A process's [`Process`] comes before its other items, and its [`End`] after them. In between there is no fixed
/// order: calls and ranges arrive when they end, and kernels in late batches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Process(Box<Process>),
    Span(Span),
    Sample(Sample),
    Loss(Loss),
    End(Box<End>),
}

impl Item {
    pub fn process(&self) -> ProcessId {
        match self {
            Self::Process(process) => process.id,
            Self::Span(span) => span.process,
            Self::Sample(sample) => sample.process,
            Self::Loss(loss) => loss.process,
            Self::End(end) => end.process,
        }
    }
}

/// Where items go. A sink that can fail keeps its error until it is finished, so that the others miss nothing.
pub trait Sink {
    fn accept(&mut self, item: &Item);
}

impl Sink for Vec<Item> {
    fn accept(&mut self, item: &Item) {
        self.push(item.clone());
    }
}

impl<S: Sink + ?Sized> Sink for &mut S {
    fn accept(&mut self, item: &Item) {
        (**self).accept(item);
    }
}

impl<S: Sink> Sink for Option<S> {
    fn accept(&mut self, item: &Item) {
        if let Some(sink) = self {
            sink.accept(item);
        }
    }
}

impl<A: Sink, B: Sink> Sink for (A, B) {
    fn accept(&mut self, item: &Item) {
        self.0.accept(item);
        self.1.accept(item);
    }
}
