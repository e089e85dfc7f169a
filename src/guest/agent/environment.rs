//! Showing ROCm its variables for the length of a call, without their ever being the job's.
//!
//! ROCm takes its settings by `setenv`, and `unsetenv` would move the job's entries under a
//! concurrent `getenv`. So `environ` is pointed at a copy that already has a place for each of our
//! names, in which `setenv` only replaces a pointer, and is pointed back afterwards. No array
//! that was once `environ` is ever freed.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use rocinject_runtime::lock::ForkVisible;
use rocinject_runtime::sys::futex;
use rocinject_runtime::sys::time::{Clock, SECOND};

type Slot = AtomicPtr<c_char>;

// SAFETY: these are the standard declarations. An atomic has the layout of the plain pointer.
unsafe extern "C" {
    safe static environ: AtomicPtr<Slot>;
    fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
    fn strcspn(text: *const c_char, ends: *const c_char) -> usize;
}

/// The swap of the call that is running, for a child that is forked meanwhile.
static ACTIVE: ForkVisible<Swap> = ForkVisible::new();

/// 1 while the environment may name a tool.
static IS_SHOWN: AtomicU32 = AtomicU32::new(0);
/// Far longer than ROCm takes to load. It is a limit only since the call may need a lock that the waiter holds.
const LONGEST_WAIT: u64 = 30 * SECOND;

/// The published variables, for a child whose copy of the others may be in the middle of a call.
static PUBLISHED: AtomicPtr<Slot> = AtomicPtr::new(null_mut());

/// A `NAME=value` string that lasts at least as long as it is in the environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry(*mut c_char);

impl Entry {
    pub const fn fixed(text: &'static CStr) -> Self {
        Self(text.as_ptr().cast_mut())
    }

    /// It is never freed, since `getenv` may have handed it out.
    pub fn new(name: &[u8], value: &[u8]) -> Self {
        Self(CString::new([name, b"=", value].concat()).unwrap_or_default().into_raw())
    }

    fn value(&self) -> &[u8] {
        // SAFETY: an entry is such a string.
        unsafe { CStr::from_ptr(self.0) }.to_bytes().get(self.name().len() + 1..).unwrap_or_default()
    }

    fn name(&self) -> &[u8] {
        // SAFETY: an entry is such a string, and `strcspn` stops inside it.
        unsafe { core::slice::from_raw_parts(self.0.cast(), strcspn(self.0, c"=".as_ptr())) }
    }
}

/// ROCm's variables, as the calls so far have left them.
pub struct Variables {
    kept: Vec<Entry>,
    /// The same, for rocinject to read.
    published: &'static [Slot],
    /// What `environ` is during a call.
    shown: &'static [Slot],
}

/// What a call adds to the kept variables.
#[derive(Default)]
pub struct Additions<'a> {
    /// Names that the call will set.
    pub names: &'a [&'a [u8]],
    /// For names that neither we nor the job have a value for.
    pub defaults: &'a [Entry],
    /// For this call alone.
    pub overrides: &'a [Entry],
    /// If set, only the kept variables whose names it accepts are shown.
    pub only: Option<fn(&[u8]) -> bool>,
}

/// How to put the environment back. Names are copies, since musl frees an entry that it replaces.
struct Swap {
    original: *mut Slot,
    shown: *mut Slot,
    our_names: Names,
    /// The job's entries that stay in view, and those that one of ours hides.
    visible: Vec<Entry>,
    hidden: Vec<Entry>,
    /// The names of the job's own ROCm variables.
    their_names: Vec<Vec<u8>>,
}

/// Sorted, since the job and we may each have thousands of variables.
#[derive(Default)]
struct Names(Vec<Vec<u8>>);

impl Names {
    fn place_of(&self, name: &[u8]) -> Result<usize, usize> {
        self.0.binary_search_by(|other| other[..].cmp(name))
    }

    fn contains(&self, name: &[u8]) -> bool {
        self.place_of(name).is_ok()
    }

    /// False if it was there already.
    fn insert(&mut self, name: &[u8]) -> bool {
        self.place_of(name).map_err(|place| self.0.insert(place, name.to_vec())).is_err()
    }
}

impl Variables {
    pub const fn new() -> Self {
        Self { kept: Vec::new(), published: &[], shown: &[] }
    }

    /// For a forked child: the variables as its parent's last finished call left them.
    pub fn inherited() -> Self {
        Self { kept: entries(PUBLISHED.load(SeqCst)), ..Self::new() }
    }

    /// The address of a null-ended array of the kept entries, or 0.
    pub fn address(&self) -> u64 {
        if self.published.is_empty() { 0 } else { self.published.as_ptr().expose_provenance() as u64 }
    }

    /// Runs `call` with our variables in the environment, and keeps what it makes of them.
    pub fn during<R>(&mut self, additions: &Additions, call: impl FnOnce() -> R) -> R {
        let is_overridden = |entry: &Entry| additions.overrides.iter().any(|other| other.name() == entry.name());
        let is_shown = |kept: &Entry| additions.only.is_none_or(|only| only(kept.name())) && !is_overridden(kept);
        let kept: Vec<_> = self.kept.extract_if(.., |kept| is_shown(kept)).collect();
        let mut places = Vec::new();
        let mut call = Some(call);
        IS_SHOWN.store(additions.only.is_none().into(), SeqCst);
        let (result, left) = loop {
            let original = environ.load(SeqCst);
            let theirs = entries(original);
            let swap = self.prepare(additions, &kept, original, &theirs, &mut places);
            let outcome = ACTIVE.expose(&swap, || {
                // The job may have changed its environment meanwhile, and freed the array that we copied.
                let is_current = environ.load(SeqCst) == original && entries(original) == theirs;
                let is_shown = is_current && environ.compare_exchange(original, swap.shown, SeqCst, SeqCst).is_ok();
                call.take_if(|_| is_shown).map(|call| (call(), swap.undo()))
            });
            if let Some(outcome) = outcome {
                // A thread that has waited to start a program may have taken this array for its environment.
                fill(&mut self.shown, &entries(environ.load(SeqCst)));
                break outcome;
            }
        };
        if IS_SHOWN.swap(0, SeqCst) != 0 {
            futex::wake_all(&IS_SHOWN);
        }
        self.kept.extend(left.into_iter().filter(|entry| !places.contains(entry) && !is_overridden(entry)));
        PUBLISHED.store(fill(&mut self.published, &self.kept), SeqCst);
        result
    }

    /// Fills in the array to show. `places` gets the entries that only hold a place.
    fn prepare(
        &mut self,
        additions: &Additions,
        kept: &[Entry],
        original: *mut Slot,
        theirs: &[Entry],
        places: &mut Vec<Entry>,
    ) -> Swap {
        let own = |name: &[u8]| theirs.iter().find(|entry| entry.name() == name);
        let (mut our_names, mut ours) = (Names::default(), Vec::new());
        let defaults = additions.defaults.iter().filter(|entry| own(entry.name()).is_none());
        for entry in additions.overrides.iter().chain(kept).chain(defaults) {
            ours.extend(our_names.insert(entry.name()).then_some(*entry));
        }
        for name in additions.names.iter().filter(|name| our_names.insert(name)) {
            let place = Entry::new(name, own(name).map_or(b"", Entry::value));
            ours.push(*places.push_mut(place));
        }
        let (hidden, visible): (Vec<_>, Vec<_>) = theirs.iter().partition(|entry| our_names.contains(entry.name()));
        let their_names = visible.iter().map(Entry::name).filter(|name| is_rocm(name)).map(Vec::from).collect();
        let shown = fill(&mut self.shown, &[&visible[..], &ours].concat());
        Swap { original, shown, our_names, visible, hidden, their_names }
    }
}

impl Swap {
    /// ROCm and the tools also set variables that we did not foresee.
    fn is_ours(&self, entry: &Entry) -> bool {
        let name = entry.name();
        self.our_names.contains(name) || (is_rocm(name) && !self.their_names.iter().any(|theirs| theirs == name))
    }

    /// Gives the job its own entries back, with whatever it has changed meanwhile. Returns ours.
    fn undo(&self) -> Vec<Entry> {
        loop {
            let present = environ.load(SeqCst);
            let all = entries(present);
            // The job's entries come first, and have seldom changed.
            let (unchanged, rest) = all.split_at(if all.starts_with(&self.visible) { self.visible.len() } else { 0 });
            let (ours, others): (Vec<_>, Vec<_>) = rest.iter().partition(|entry| self.is_ours(entry));
            let theirs = [unchanged, &others].concat();
            // A `setenv` that moved `environ` may have freed the job's first array.
            let is_as_it_was = present == self.shown && theirs == self.visible;
            let next =
                if is_as_it_was { self.original } else { fill(&mut &[][..], &[&theirs[..], &self.hidden].concat()) };
            if entries(present) == all && environ.compare_exchange(present, next, SeqCst, SeqCst).is_ok() {
                return ours;
            }
        }
    }
}

/// For a thread that is about to start a program. If the environment that it `passes` is the process's, it stays so.
pub fn wait_until_hidden(passes: &mut usize) {
    let passes_ours = *passes == environ.load(SeqCst).addr();
    let deadline = Clock::Monotonic.now() + LONGEST_WAIT;
    while IS_SHOWN.load(SeqCst) != 0 && Clock::Monotonic.now() < deadline {
        let _ = futex::wait(&IS_SHOWN, 1, Some((Clock::Monotonic, deadline)));
    }
    if passes_ours {
        *passes = environ.load(SeqCst).expose_provenance();
    }
}

/// For a child that was forked in the middle of a call.
pub fn undo_in_child() {
    IS_SHOWN.store(0, SeqCst);
    ACTIVE.take_in_child(|swap| {
        if environ.load(SeqCst) != swap.original {
            swap.undo();
        }
    });
}

/// Sets a variable that has a place.
pub fn set(name: &CStr, value: &CStr) {
    // SAFETY: both are strings, and replacing an entry frees no array under another thread.
    unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) };
}

fn is_rocm(name: &[u8]) -> bool {
    name.starts_with(b"ROCP")
}

fn entries(array: *mut Slot) -> Vec<Entry> {
    // SAFETY: `environ` is null or an array that ends in null, at which this stops.
    let entry = |index| unsafe { array.wrapping_add(index).as_ref() }.map(|slot: &Slot| slot.load(SeqCst));
    (0..).map_while(|index| entry(index).filter(|entry| !entry.is_null())).map(Entry).collect()
}

/// Makes `array` hold `entries`. A slow reader of its earlier contents still finds an end.
fn fill(array: &mut &'static [Slot], entries: &[Entry]) -> *mut Slot {
    if array.len() <= entries.len() {
        *array = (0..entries.len() + 16).map(|_| Slot::default()).collect::<Vec<_>>().leak();
    }
    for (index, slot) in array.iter().enumerate() {
        slot.store(entries.get(index).map_or(null_mut(), |entry| entry.0), Release);
    }
    array.as_ptr().cast_mut()
}
