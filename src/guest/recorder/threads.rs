//! What the recorder keeps for each thread of the job, and the slots in which it shows what the thread has open.
//!
//! Open events are apart from the ring, so that a thread that polls in a hung job cannot push out what the others are
//! waiting in.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::v2::{Counter, Total};
use rocinject_abi::ring::{Event, NOWHERE, seal};
use rocinject_runtime::sys::process;
use rocinject_runtime::weak;

use crate::header;
use crate::recording::Recording;
use crate::ring;

const DEEPEST_CALL: usize = 8;
const DEEPEST_RANGE: usize = 256;
/// Set in every key, so that none is 0.
pub const KEY_BIT: u64 = 1 << 63;

// SAFETY: these are the standard declarations.
unsafe extern "C" {
    safe fn calloc(count: usize, size: usize) -> *mut c_void;
    fn free(memory: *mut c_void);
}

/// The C library's key, plus 1. A thread-local variable would need the loader as a dependency.
static KEY: AtomicU32 = AtomicU32::new(0);

/// One of the host's open slots, by its index plus 1. The default is none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct OpenSlot(u16);

impl OpenSlot {
    /// The lowest that is free, so that a reader has few to copy.
    #[inline(never)]
    pub fn claim(recording: Recording) -> Self {
        let take_lowest = |bits: u64| (bits != u64::MAX).then(|| bits | (bits + 1));
        let found = recording.tables().claims.iter().enumerate().find_map(|(word, bits)| {
            Some(word * 64 + bits.fetch_update(Acquire, Relaxed, take_lowest).ok()?.trailing_ones() as usize)
        });
        let used = recording.total(Total::HostOpenUsed);
        if let Some(index) = found.filter(|&index| index as u64 >= used.load(Relaxed)) {
            used.fetch_max(index as u64 + 1, Relaxed);
        }
        found.map_or_else(Self::default, Self::at)
    }

    pub fn at(index: usize) -> Self {
        Self(index as u16 + 1)
    }

    pub fn index(self) -> Option<usize> {
        usize::from(self.0).checked_sub(1)
    }

    #[inline(always)]
    pub fn show(self, recording: Recording, event: &Event, key: u64) {
        if let Some(cells) = self.cells(recording) {
            header::put(cells, seal(NOWHERE, Event { end: key | KEY_BIT, ..*event }.encode()));
        }
    }

    pub fn event(self, recording: Recording) -> Option<Event> {
        let [words @ .., _] = header::load(self.cells(recording)?);
        Event::decode(words)
    }

    #[inline(always)]
    fn hide(self, recording: Recording) {
        self.cells(recording).inspect(|cells| cells[Event::KEY].store(0, Release));
    }

    pub fn release(self, recording: Recording) {
        self.hide(recording);
        if let Some((bits, index)) =
            self.index().and_then(|index| Some((recording.tables().claims.get(index / 64)?, index)))
        {
            bits.fetch_and(!(1 << (index % 64)), Release);
        }
    }

    #[inline(always)]
    fn cells(self, recording: Recording) -> Option<&'static header::Cells> {
        recording.host_open().get(self.index()?)
    }
}

/// A HIP call between its entry and its exit. The call's own block has no room, since another tool may be using it.
pub struct HipCall {
    /// The call as an event, and whether that is to be recorded.
    pub event: Cell<Event>,
    pub is_recorded: Cell<bool>,
    /// The index of its hook, and of its entry in the table of calls that start work.
    pub hook: Cell<u8>,
    pub operation: Cell<u8>,
    /// The functions of a tool that had the hook before us, or 0.
    pub chained_enter: Cell<usize>,
    pub chained_exit: Cell<usize>,
    /// The id under which its work is open, or 0.
    pub launch: Cell<u64>,
    pub stream: Cell<u64>,
    /// A `hipFunction_t` whose name has yet to be looked up, or 0.
    pub function: Cell<u64>,
    /// How often HIP has asked whether its work is wanted, and said that a record will follow.
    pub questions: Cell<u32>,
    pub commits: Cell<u32>,
    pub is_untimed: Cell<bool>,
}

/// All zeros is a new one. Only its own thread uses it.
pub struct Thread {
    id: Cell<u32>,
    /// That of the recording in which the slots below were claimed.
    generation: Cell<u64>,
    call_depth: Cell<usize>,
    /// These stay claimed between calls, so that a call needs no locked instruction.
    call_slots: [Cell<OpenSlot>; DEEPEST_CALL],
    pub range_depth: Cell<usize>,
    pub range_slots: [Cell<OpenSlot>; DEEPEST_RANGE],
    /// Set while the thread makes HIP calls for the recorder, which are not the job's.
    pub is_ours: Cell<bool>,
    pub is_in_wrapper: Cell<bool>,
    pub hip_depth: Cell<usize>,
    pub hip_calls: [HipCall; 4],
}

impl Thread {
    /// Must come before any source starts.
    pub fn prepare() -> Option<()> {
        type Create = extern "C" fn(&mut c_uint, unsafe extern "C" fn(*mut Thread)) -> c_int;
        let mut key = 0;
        if KEY.load(Relaxed) == 0 {
            (weak!(pthread_key_create: Create)?(&mut key, Self::end) == 0).then(|| KEY.store(key + 1, Release))?;
        }
        Some(())
    }

    /// `None` if the recorder has never seen this thread.
    #[inline(always)]
    pub fn known() -> Option<&'static Self> {
        let get = weak!(pthread_getspecific: extern "C" fn(c_uint) -> *const Thread)?;
        // SAFETY: the value is null or this thread's own, which lasts until it ends.
        unsafe { get(KEY.load(Relaxed).checked_sub(1)?).as_ref() }
    }

    #[inline(always)]
    pub fn current(recording: Recording) -> Option<&'static Self> {
        Some(Self::known().or_else(|| Self::create(recording))?.renewed(recording))
    }

    #[cold]
    fn create(recording: Recording) -> Option<&'static Self> {
        let set = weak!(pthread_setspecific: extern "C" fn(c_uint, *mut c_void) -> c_int)?;
        let (key, thread) = (KEY.load(Relaxed).checked_sub(1)?, calloc(1, size_of::<Self>()));
        if thread.is_null() || set(key, thread) != 0 {
            // SAFETY: it is null or came from `calloc`.
            unsafe { free(thread) };
            recording.count(Counter::Dropped, 1);
        }
        Self::known()
    }

    /// # Safety
    /// `thread` must be the value of the key, in a thread that is ending.
    unsafe extern "C" fn end(thread: *mut Thread) {
        // SAFETY: it came from `calloc`, and the C library has taken it out of the key.
        unsafe {
            if let Some(recording) = Recording::current() {
                let ending = (*thread).renewed(recording);
                ending.call_slots.iter().chain(&ending.range_slots).for_each(|slot| slot.get().release(recording));
            }
            free(thread.cast());
        }
    }

    #[inline(always)]
    fn renewed(&self, recording: Recording) -> &Self {
        if self.generation.get() != recording.generation() {
            self.forget_slots(recording);
        }
        self
    }

    #[cold]
    #[inline(never)]
    fn forget_slots(&self, recording: Recording) {
        // After a fork it has another id.
        self.id.set(process::thread_id());
        self.generation.set(recording.generation());
        self.range_depth.set(0);
        self.call_slots.iter().chain(&self.range_slots).for_each(|slot| slot.set(OpenSlot::default()));
    }

    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.id.get()
    }

    /// Shows a call as open. [`Self::end_call`] must follow, whatever has become of the recording.
    #[inline(always)]
    pub fn begin_call(&self, recording: Recording, event: &Event) {
        let slot = self.call_slots.get(self.call_depth.replace(self.call_depth.get() + 1));
        if let Some(slot) = slot.filter(|slot| slot.get().index().is_none()) {
            slot.set(OpenSlot::claim(recording));
        }
        match slot.map(Cell::get).filter(|slot| slot.index().is_some()) {
            Some(slot) => slot.show(recording, event, 0),
            None => recording.count(Counter::Untracked, 1),
        }
    }

    #[inline(always)]
    pub fn end_call(&self, event: &Event, now: u64) {
        self.call_depth.set(self.call_depth.get().saturating_sub(1));
        if let Some(recording) = Recording::current() {
            ring::push(recording, &Event { end: now.max(event.start), ..*event });
            if let Some(slot) = self.renewed(recording).call_slots.get(self.call_depth.get()) {
                slot.get().hide(recording);
            }
        }
    }
}
