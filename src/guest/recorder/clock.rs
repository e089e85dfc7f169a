//! `CLOCK_BOOTTIME`, which is the clock of the GPU's records.
//!
//! Reading it twice would be most of the cost of a recorded call. So where the kernel itself trusts the CPU's
//! time-stamp counter, the job's threads read that, and the recorder's thread keeps the conversion true.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use rocinject_runtime::sys::time::{Clock, MILLISECOND};

use crate::os;

/// How long the counter is watched before it is first used, and between corrections.
const PERIOD: u64 = 20 * MILLISECOND;
/// An error that is larger, as after a suspend, is not made up gradually.
const LARGEST_DRIFT: u64 = MILLISECOND / 10;
/// A rate is in nanoseconds for each tick, with this many binary places.
const PLACES: u32 = 32;

/// Even while the other three are valid, and different after each change.
static REVISION: AtomicU64 = AtomicU64::new(1);
static TICKS: AtomicU64 = AtomicU64::new(0);
static TIME: AtomicU64 = AtomicU64::new(0);
static RATE: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn now() -> u64 {
    convert(os::ticks).unwrap_or_else(|| Clock::Boot.now_fast())
}

#[inline(always)]
fn convert(ticks: impl FnOnce() -> u64) -> Option<u64> {
    let revision = Some(REVISION.load(Acquire)).filter(|revision| revision % 2 == 0)?;
    let elapsed = ticks().wrapping_sub(TICKS.load(Acquire)) as i64;
    let scaled = (i128::from(elapsed) * i128::from(RATE.load(Acquire) as i64)) >> PLACES;
    let time = TIME.load(Acquire).wrapping_add(scaled as u64);
    (REVISION.load(Acquire) == revision).then_some(time)
}

/// Goes back to the C library's clock.
pub fn forget_rate() {
    REVISION.fetch_or(1, Release);
}

/// Unix time less this clock.
pub fn epoch() -> u64 {
    let (unix, boot) = paired(|| Clock::Wall.now_fast(), || Clock::Boot.now_fast());
    unix.wrapping_sub(boot)
}

/// What `inner` and `outer` gave at one moment. Of a few tries, the quickest is the one that was not interrupted.
fn paired(inner: impl Fn() -> u64, outer: impl Fn() -> u64) -> (u64, u64) {
    let sample = |_| {
        let (before, value, after) = (outer(), inner(), outer());
        (after.wrapping_sub(before), (value, before.midpoint(after)))
    };
    (0..3).map(sample).min().unwrap_or_default().1
}

#[derive(Clone, Copy)]
struct Sample {
    ticks: u64,
    time: u64,
}

impl Sample {
    fn now() -> Self {
        let (time, ticks) = paired(|| Clock::Boot.now_fast(), os::ticks);
        Self { ticks, time }
    }
}

/// The counter is used only while this exists.
pub struct Calibration {
    last: Sample,
}

impl Calibration {
    /// `None` if the counter may differ among CPUs, or change its speed.
    pub fn start() -> Option<Self> {
        const SOURCE: &core::ffi::CStr = c"/sys/devices/system/clocksource/clocksource0/current_clocksource";
        (os::read_file(SOURCE, &mut [0; 16])? == b"tsc\n").then(|| Self { last: Sample::now() })
    }

    /// The new line starts where the old one is, and aims at the true clock, so that time never steps back.
    pub fn correct(&mut self) {
        let new = Sample::now();
        let (elapsed, ticks) = (new.time.saturating_sub(self.last.time), new.ticks.saturating_sub(self.last.ticks));
        if elapsed < PERIOD {
            return;
        }
        let shown = convert(|| new.ticks).unwrap_or(new.time);
        forget_rate();
        // Only a part of the error is made up, since the next period may be longer than this one.
        let aim = elapsed.wrapping_add_signed(new.time.wrapping_sub(shown) as i64 / 4);
        let rate = aim.checked_mul(1 << PLACES).and_then(|aim| aim.checked_div(ticks));
        if let Some(rate) = rate.filter(|_| shown.abs_diff(new.time) < LARGEST_DRIFT) {
            TICKS.store(new.ticks, Release);
            TIME.store(shown, Release);
            RATE.store(rate, Release);
            REVISION.fetch_add(1, Release);
        }
        self.last = new;
    }
}

impl Drop for Calibration {
    fn drop(&mut self) {
        forget_rate();
    }
}
