//! Samples of a thread's Python stack.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::quality::FixedState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Map, Name, ProcessId};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Name,
    /// The path as the interpreter has it.
    pub file: Name,
    /// 0 if it is not known.
    pub line: u32,
}

impl Frame {
    /// Such as `load_batch (data.py:31)`. It is not escaped.
    pub fn label(&self) -> String {
        let function = self.function.as_str();
        let file = self.file.as_str().rsplit('/').next().unwrap_or_default();
        match self.line {
            0 => format!("{function} ({file})"),
            line => format!("{function} ({file}:{line})"),
        }
    }
}

/// Frames, the innermost first. It is cheap to clone, hash and compare.
#[derive(Debug, Clone, Eq)]
pub struct Stack {
    digest: u64,
    frames: Rc<[Frame]>,
}

impl Stack {
    pub fn new(frames: &[Frame]) -> Self {
        Self { digest: digest(frames), frames: frames.into() }
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }
}

fn digest(frames: &[Frame]) -> u64 {
    FixedState::default().hash_one(frames)
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.frames, &other.frames) || (self.digest == other.digest && self.frames == other.frames)
    }
}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

impl Serialize for Stack {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.frames().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Stack {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|frames| Self::new(&frames))
    }
}

/// Gives equal frames one [`Stack`]. It starts afresh when it is full.
#[derive(Default)]
pub struct Stacks {
    known: Map<u64, Stack>,
    frames: usize,
}

impl Stacks {
    const MAX_FRAMES: usize = 1 << 17;

    pub fn intern(&mut self, frames: &[Frame]) -> Stack {
        if let Some(stack) = self.known.get(&digest(frames)).filter(|stack| stack.frames() == frames) {
            return stack.clone();
        }
        if self.frames > Self::MAX_FRAMES {
            self.known.clear();
            self.frames = 0;
        }
        let stack = Stack::new(frames);
        self.frames += frames.len();
        self.known.insert(stack.digest, stack.clone());
        stack
    }
}

/// Where a thread was at one moment. `S` is a [`Stack`], or on a wire the number of one that was sent before.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample<S = Stack> {
    pub process: ProcessId,
    /// In the target's namespace, like a span's.
    pub thread: u32,
    pub time: u64,
    pub stack: S,
}
