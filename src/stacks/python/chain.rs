//! Following a thread's frames from the innermost to the outermost, even while it runs.

use std::hash::{BuildHasher, Hash, Hasher};

use rocinject_core::memory::{Address, Source};
use rocinject_profile::model::Set;

use super::{Layout, Runtime, ThreadState};
use crate::memory::{Memory, Prefetch, field, read_array, word};

/// Four times Python's default limit on recursion. Of a deeper stack, these are the innermost.
pub const MAX_FRAMES: usize = 4096;

/// How many reads of a running thread must agree. A tight loop tears about one in five in the same way, so eight
/// would let one false stack in a million through.
const READS: usize = 12;
/// Only the innermost frames change quickly enough for that, so the later reads stop after this many.
const INNER_FRAMES: usize = 8;
/// How many reads may be tried in all.
const MAX_READS: usize = 96;
/// How many of a thread's stacks are remembered as real.
const MAX_CONFIRMED: usize = 1024;

/// A place in a code object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub code: u64,
    /// An index before 3.11, and then an address.
    pub instruction: u64,
    /// Which copy of the bytecode that address is in.
    pub copy: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Link {
    frame: Address,
    pub place: Place,
}

/// A thread's frames before they are named, the outermost first.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Chain(pub(super) Vec<Link>);

enum Kind {
    Executing,
    Generator,
    /// It has returned or yielded, or is about to start. Only 3.9 and 3.10 say so.
    Inactive,
    /// The interpreter's own mark of a call from C.
    Entry,
}

impl Runtime {
    /// Reads the frames once, which is enough if the thread does not run meanwhile.
    pub fn chain(&self, memory: &dyn Source, state: ThreadState) -> Option<Chain> {
        self.walk(memory, state, None)
    }

    /// The same, but it goes no further out than the frame `last`.
    fn walk(&self, memory: &dyn Source, state: ThreadState, last: Option<Address>) -> Option<Chain> {
        let layout = &self.layout;
        let pointer = |base: Address, offset: usize| memory.pointer(base + offset as u64).ok();
        // The state may have been freed, and given to another thread.
        pointer(state.address, layout.pthread).filter(|&pthread| pthread == state.pthread)?;
        let current = pointer(state.address, layout.current_frame)?;
        let mut frame = layout.cframe_frame.map_or(Some(current), |offset| pointer(current, offset))?;
        let (mut links, mut mark) = (Vec::new(), Address::NULL);
        // Each frame may have an entry frame beside it.
        for step in 1..=2 * MAX_FRAMES {
            if frame == Address::NULL || links.len() == MAX_FRAMES {
                break;
            }
            // Frames that were read at different moments can form a cycle, which soon comes back to the mark.
            if frame == mark {
                return None;
            }
            if step.is_power_of_two() {
                mark = frame;
            }
            let (kind, place, caller) = self.read_frame(memory, frame)?;
            match kind {
                // A generator forgets its caller when it yields, so we came too late.
                Kind::Generator | Kind::Inactive if caller == Address::NULL => return None,
                // From 3.11, a frame that has returned stays whole in memory, and a stale pointer can lead to it.
                Kind::Executing if links.is_empty() && is_at_return(layout, memory, place) => {}
                Kind::Executing | Kind::Generator => links.push(Link { frame, place }),
                Kind::Inactive => links.clear(),
                Kind::Entry => {}
            }
            frame = if Some(frame) == last { Address::NULL } else { caller };
        }
        if frame != Address::NULL && !is_deep_stack(&links) {
            return None;
        }
        links.reverse();
        Some(Chain(links))
    }

    fn read_frame(&self, memory: &dyn Source, frame: Address) -> Option<(Kind, Place, Address)> {
        let layout = &self.layout;
        let mut bytes = [0; 128];
        // The state is the last of the fields that we need.
        let bytes = bytes.get_mut(..=layout.frame_state)?;
        memory.read(frame, bytes).ok()?;
        let kind = match (layout.minor, bytes[layout.frame_state]) {
            (9, 1) | (10.., 0) => Kind::Executing,
            (9 | 10, _) | (_, 2) => Kind::Inactive,
            (_, 1) => Kind::Generator,
            (12.., 3 | 4) => Kind::Entry,
            _ => return None,
        };
        let number = |offset| field(bytes, offset).map(i32::from_le_bytes);
        let place = Place {
            // From 3.14, the low bits say whether the frame owns a reference.
            code: word(bytes, layout.frame_code)? & !7,
            instruction: match layout.code_instructions {
                Some(_) => word(bytes, layout.frame_instruction)?,
                None => i64::from(number(layout.frame_instruction)?) as u64,
            },
            copy: layout.frame_copy.map_or(Some(0), number)? as u32,
        };
        Some((kind, place, Address(word(bytes, layout.frame_caller)?)))
    }
}

/// Whether the instruction is `RETURN_VALUE` or `RETURN_CONST`. Before 3.11, a frame itself says if it has returned.
fn is_at_return(layout: &Layout, memory: &dyn Source, place: Place) -> bool {
    let returns: &[u8] = match layout.minor {
        11 => &[83],
        12 => &[83, 121],
        13 => &[36, 103],
        14 => &[35],
        _ => return false,
    };
    read_array(memory, Address(place.instruction)).is_some_and(|[opcode]| returns.contains(&opcode))
}

/// Whether a walk that reached its limit found that many different frames, rather than a cycle.
fn is_deep_stack(links: &[Link]) -> bool {
    links.len() == MAX_FRAMES
        && links.split_last().is_some_and(|(last, rest)| rest.iter().all(|link| link.frame != last.frame))
}

/// Reads the frames of a thread that may be running.
///
/// One read can mix frames that were never on the stack together. So it reads several times, and keeps the outer
/// frames on which all reads agree. A call that lasts only microseconds thus counts as part of its caller.
/// A job goes through the same stacks in every step, so one that has been confirmed in this way needs no more reads.
pub struct Follower {
    state: ThreadState,
    whole: Prefetch,
    inner: Prefetch,
    /// The hashes of the stacks on which all reads have agreed.
    confirmed: Set<u64>,
}

impl Follower {
    pub fn new(state: ThreadState) -> Self {
        Self { state, whole: Prefetch::default(), inner: Prefetch::default(), confirmed: Set::default() }
    }

    /// `None` if the thread has ended, or the reads had nothing in common.
    pub fn read(&mut self, runtime: &Runtime, memory: &dyn Memory) -> Option<Chain> {
        let mut agreed = Chain::default();
        let mut reads = 0;
        for _ in 0..MAX_READS {
            let outer = if reads < 2 { 0 } else { agreed.0.len().saturating_sub(INNER_FRAMES) };
            let (prefetch, last) = match outer {
                0 => (&mut self.whole, None),
                _ => (&mut self.inner, Some(agreed.0[outer].frame)),
            };
            let Some(chain) = runtime.walk(&prefetch.begin(memory), self.state, last) else { continue };
            match common_frames(&agreed.0[outer..], &chain.0) {
                Some(count) if reads > 0 => {
                    agreed.0.truncate(outer + count);
                    reads += 1;
                }
                _ if outer > 0 => {
                    agreed.0.truncate(outer);
                    reads = 1;
                }
                _ => {
                    agreed = chain;
                    reads = 1;
                }
            }
            let hash = self.hash(&agreed);
            if self.confirmed.contains(&hash) {
                return Some(agreed);
            }
            if reads == READS {
                if self.confirmed.len() == MAX_CONFIRMED {
                    self.confirmed.clear();
                }
                self.confirmed.insert(hash);
                return Some(agreed);
            }
        }
        None
    }

    /// It leaves out where the frames lie, which is not shown and can differ from call to call.
    fn hash(&self, chain: &Chain) -> u64 {
        let mut hasher = self.confirmed.hasher().build_hasher();
        chain.0.iter().for_each(|link| link.place.hash(&mut hasher));
        hasher.finish()
    }
}

/// How many of the outermost frames two reads share. A frame that has moved on is the last: what it called has
/// returned. `None` if they do not start with the same frame.
fn common_frames(first: &[Link], second: &[Link]) -> Option<usize> {
    let unchanged = first.iter().zip(second).take_while(|(one, other)| one == other).count();
    let has_moved_on = matches!((first.get(unchanged), second.get(unchanged)),
        (Some(one), Some(other)) if one.frame == other.frame && one.place.code == other.place.code);
    let count = unchanged + usize::from(has_moved_on);
    (count > 0 || first == second).then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames that lie one after another, each given by its code and its instruction.
    fn links(places: &[(u64, u64)]) -> Vec<Link> {
        let link =
            |(frame, &(code, instruction))| Link { frame: Address(frame), place: Place { code, instruction, copy: 0 } };
        (0..).zip(places).map(link).collect()
    }

    #[test]
    fn two_reads_agree_up_to_the_first_frame_that_moved_on() {
        let first = links(&[(1, 10), (2, 20), (3, 30)]);
        let cases = [
            (links(&[(1, 10), (2, 20), (3, 30)]), Some(3)),
            (links(&[(1, 10), (2, 20), (3, 31), (4, 40)]), Some(3)),
            (links(&[(1, 10), (2, 21), (3, 30)]), Some(2)),
            (links(&[(1, 10), (5, 20), (3, 30)]), Some(1)),
            (links(&[(1, 10)]), Some(1)),
            (links(&[(6, 10), (2, 20)]), None),
            (links(&[]), None),
        ];
        for (second, expected) in cases {
            assert_eq!(common_frames(&first, &second), expected, "{second:?}");
        }
        assert_eq!(common_frames(&[], &[]), Some(0));
    }
}
