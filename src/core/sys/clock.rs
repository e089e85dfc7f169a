//! Clocks and sleep.

#![allow(unsafe_code)]

use core::fmt;
use core::ops::{Add, Sub};

use linux_raw_sys::general::{__NR_clock_gettime, CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME};
use rustix::time::Timespec;

use super::syscall::syscall;

/// A span, or a reading of a clock, in nanoseconds: up to 584 years. Arithmetic saturates.
///
/// Unlike `Duration` it is one word, which is how the record in a target stores it.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);
    const SECOND: u64 = 1_000_000_000;

    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(Self::SECOND))
    }

    pub const fn from_millis(milliseconds: u64) -> Self {
        Self(milliseconds.saturating_mul(1_000_000))
    }

    pub const fn as_secs(self) -> u64 {
        self.0 / Self::SECOND
    }

    pub const fn as_millis(self) -> u64 {
        self.0 / 1_000_000
    }

    pub const fn as_micros(self) -> u64 {
        self.0 / 1_000
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// A moment to wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deadline {
    Monotonic(Time),
    /// It follows corrections to the clock, so that several nodes agree on it.
    Wall(Time),
}

impl Deadline {
    pub fn has_passed(self) -> bool {
        match self {
            Self::Monotonic(time) => monotonic() >= time,
            Self::Wall(time) => wall() >= time,
        }
    }
}

/// Shows a span of time in its two largest units.
pub struct Age(pub Time);

impl fmt::Display for Age {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.as_secs() {
            seconds @ ..60 => write!(out, "{}.{} s", seconds, self.0.as_millis() / 100 % 10),
            seconds @ ..3600 => write!(out, "{} min {} s", seconds / 60, seconds % 60),
            seconds => write!(out, "{} h {} min", seconds / 3600, seconds / 60 % 60),
        }
    }
}

/// Time since an arbitrary moment, for measuring.
pub fn monotonic() -> Time {
    read(CLOCK_MONOTONIC)
}

/// Time since the boot, by which the start of a process is given.
pub fn boot() -> Time {
    read(CLOCK_BOOTTIME)
}

/// Time since 1970, which every container and node agrees on.
pub fn wall() -> Time {
    read(CLOCK_REALTIME)
}

/// The time that has passed since `start`, a reading of [`monotonic`].
pub fn since(start: Time) -> Time {
    monotonic() - start
}

/// Sleeps for `duration`, or until a signal handler runs.
pub fn sleep(duration: Time) {
    let _ = rustix::thread::nanosleep(&timespec(duration));
}

pub fn timespec(duration: Time) -> Timespec {
    Timespec { tv_sec: duration.as_secs() as i64, tv_nsec: (duration.0 % Time::SECOND) as i64 }
}

/// rustix's version looks for the vDSO through the auxiliary vector, and panics where that cannot
/// be read: in a root with no `/proc`, or in a process with a file capability.
fn read(clock: u32) -> Time {
    let mut now = Timespec::default();
    // SAFETY: the kernel writes one `Timespec`, and cannot fail for these clocks.
    let _ = unsafe { syscall(__NR_clock_gettime, [clock as usize, &raw mut now as usize, 0, 0, 0, 0]) };
    Time::from_secs(now.tv_sec as u64) + Time(now.tv_nsec as u64)
}
