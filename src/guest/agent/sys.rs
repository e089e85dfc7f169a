//! System calls for code inside a target. They leave the application's `errno` alone.

#![allow(unsafe_code)]

use core::arch::asm;
use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

/// The error is an errno.
pub type Result<T> = core::result::Result<T, u16>;

pub const ENOENT: u16 = 2;
pub const EIO: u16 = 5;
pub const EFBIG: u16 = 27;
pub const ENOSPC: u16 = 28;
pub const ETIMEDOUT: u16 = 110;
pub const EDQUOT: u16 = 122;

pub const READ: usize = 0;
pub const READ_AND_WRITE: usize = 2;
/// Makes a new file, and follows no link that is in its place.
pub const CREATE_NEW: usize = 0o1 | 0o100 | 0o200;
const CLOEXEC_NOFOLLOW_NONBLOCK: usize = 0o2_000_000 | 0o400_000 | 0o4000;
const AT_FDCWD: usize = -100isize as usize;

/// # Safety
/// The arguments must be what system call `number` expects, and its effect sound.
pub unsafe fn syscall<const N: usize>(number: usize, given: [usize; N]) -> Result<usize> {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the caller vouches for the call, and the kernel changes only these registers.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") argument(0), in("rsi") argument(1),
            in("rdx") argument(2), in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            out("rcx") _, out("r11") _, options(nostack));
    }
    if (-4095..0).contains(&result) { Err(-result as u16) } else { Ok(result as usize) }
}

fn address<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).expose_provenance()
}

fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    core::ptr::from_mut(value).expose_provenance()
}

pub fn process_id() -> u32 {
    // SAFETY: `getpid` has no arguments and no effect.
    unsafe { syscall(39, []) }.unwrap_or(0) as u32
}

pub fn thread_id() -> u32 {
    // SAFETY: nor has `gettid`.
    unsafe { syscall(186, []) }.unwrap_or(0) as u32
}

pub fn name_thread(name: &CStr) {
    // SAFETY: `prctl(PR_SET_NAME)` only reads the string.
    let _ = unsafe { syscall(157, [15, address(name)]) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Wall = 0,
    Monotonic = 1,
}

const SECOND: u64 = 1_000_000_000;

impl Clock {
    /// In nanoseconds.
    pub fn now(self) -> u64 {
        let mut time = [0u64; 2];
        // SAFETY: `clock_gettime` fills in these two words.
        let _ = unsafe { syscall(228, [self as usize, address_mut(&mut time)]) };
        time[0].wrapping_mul(SECOND).wrapping_add(time[1])
    }
}

/// Sleeps while `word` holds `value`, at most until `deadline`. It may return early.
pub fn wait(word: &AtomicU32, value: u32, deadline: Option<(Clock, u64)>) -> Result<()> {
    const WAIT_BITSET_PRIVATE: usize = 137;
    let by_wall_clock = if matches!(deadline, Some((Clock::Wall, _))) { 256 } else { 0 };
    let time = deadline.map(|(_, time)| [time / SECOND, time % SECOND]);
    let arguments =
        [address(word), WAIT_BITSET_PRIVATE | by_wall_clock, value as usize, time.as_ref().map_or(0, address), 0, !0];
    // SAFETY: `futex` only reads the word and the time.
    unsafe { syscall(202, arguments) }.map(drop)
}

pub fn wake_all(word: &AtomicU32) {
    const WAKE_PRIVATE: usize = 129;
    // SAFETY: `futex` uses only the word's address.
    let _ = unsafe { syscall(202, [address(word), WAKE_PRIVATE, i32::MAX as usize]) };
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Disposition {
    pub handler: usize,
    rest: [u64; 3],
}

impl Disposition {
    pub fn of(signal: usize) -> Self {
        let mut disposition = Self::default();
        // SAFETY: `rt_sigaction` fills in this structure.
        let _ = unsafe { syscall(13, [signal, 0, address_mut(&mut disposition), 8]) };
        disposition
    }

    pub fn apply_to(&self, signal: usize) {
        // SAFETY: a disposition can only have come from the kernel, so it is one that the process had.
        let _ = unsafe { syscall(13, [signal, address(self), 0, 8]) };
    }
}

pub const PAGE: usize = 4096;

pub fn is_readable(address: usize) -> bool {
    const EFAULT: u16 = 14;
    // SAFETY: `rt_sigprocmask` reads the mask first, and then does nothing for want of a valid action.
    unsafe { syscall(14, [usize::MAX, address, 0, 8]) != Err(EFAULT) }
}

/// A page of zeros where nothing was mapped.
pub struct ZeroPage(usize);

impl ZeroPage {
    pub fn at(address: usize) -> Option<Self> {
        const READ_ONLY: usize = 0x1;
        const PRIVATE_ANONYMOUS: usize = 0x22;
        // SAFETY: without `MAP_FIXED`, `mmap` replaces nothing.
        let page = unsafe { syscall(9, [address, PAGE, READ_ONLY, PRIVATE_ANONYMOUS, usize::MAX]) }.ok().map(Self)?;
        (page.0 == address).then_some(page)
    }
}

impl Drop for ZeroPage {
    fn drop(&mut self) {
        // SAFETY: the page is ours.
        let _ = unsafe { syscall(11, [self.0, PAGE]) };
    }
}

/// The largest file that the process may write.
pub fn file_size_limit() -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: `prlimit64` fills in these two words.
    let _ = unsafe { syscall(302, [0, 1, 0, address_mut(&mut limits)]) };
    limits[0]
}

/// Runs `work`, during which no thread of the process can open a file.
pub fn without_new_files(work: impl FnOnce()) {
    const OPEN_FILES: usize = 7;
    let mut limits = [0u64; 2];
    // SAFETY: `prlimit64` reads or fills in two words.
    unsafe {
        if syscall(302, [0, OPEN_FILES, 0, address_mut(&mut limits)]).is_ok()
            && syscall(302, [0, OPEN_FILES, address(&[0, limits[1]])]).is_ok()
        {
            work();
            let _ = syscall(302, [0, OPEN_FILES, address(&limits)]);
        }
    }
}

pub fn make_directory(path: &CStr) -> Result<()> {
    // SAFETY: `mkdir` only reads the path.
    unsafe { syscall(83, [address(path), 0o777]) }.map(drop)
}

/// Fails if the calling thread's working directory has been deleted.
pub fn check_working_directory() -> Result<()> {
    let mut path = [0u8; 4096];
    // SAFETY: `getcwd` stays within the buffer.
    unsafe { syscall(79, [address_mut(&mut path), path.len()]) }.map(drop)
}

/// Changes the working directory of the calling thread, and of no other.
pub fn move_thread_to(path: &CStr) -> Result<()> {
    const CLONE_FS: usize = 0x200;
    // SAFETY: `unshare` touches no memory, and `chdir` only reads the path.
    unsafe { syscall(272, [CLONE_FS]).and_then(|_| syscall(80, [address(path)])) }.map(drop)
}

/// Fails unless it is empty.
pub fn remove_directory(path: &CStr) -> Result<()> {
    // SAFETY: `rmdir` only reads the path.
    unsafe { syscall(84, [address(path)]) }.map(drop)
}

pub fn remove_file(path: &CStr) -> Result<()> {
    // SAFETY: `unlink` only reads the path.
    unsafe { syscall(87, [address(path)]) }.map(drop)
}

pub fn rename(from: &CStr, to: &CStr) -> Result<()> {
    // SAFETY: `rename` only reads the paths.
    unsafe { syscall(82, [address(from), address(to)]) }.map(drop)
}

pub fn make_link(target: &CStr, path: &CStr) -> Result<()> {
    // SAFETY: `symlink` only reads the paths.
    unsafe { syscall(88, [address(target), address(path)]) }.map(drop)
}

pub fn read_link<'b>(path: &CStr, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
    // SAFETY: `readlink` stays within the buffer.
    let length = unsafe { syscall(89, [address(path), address_mut(buffer), buffer.len()]) }?;
    buffer.get(..length).ok_or(EIO)
}

pub fn file_size(path: &CStr) -> Result<u64> {
    status(path).map(|status| status[6])
}

/// The device and the inode.
pub fn file_id(path: &CStr) -> Result<[u64; 2]> {
    status(path).map(|[device, inode, ..]| [device, inode])
}

fn status(path: &CStr) -> Result<[u64; 18]> {
    let mut status = [0u64; 18];
    // SAFETY: `newfstatat` fills in a `struct stat`, which is these 18 words.
    unsafe { syscall(262, [AT_FDCWD, address(path), address_mut(&mut status), 0]) }.map(|_| status)
}

pub struct File(usize);

impl File {
    pub fn open(path: &CStr, flags: usize) -> Result<Self> {
        // SAFETY: `openat` only reads the path.
        unsafe { syscall(257, [AT_FDCWD, address(path), flags | CLOEXEC_NOFOLLOW_NONBLOCK, 0o600]) }.map(Self)
    }

    pub fn copy_of(descriptor: usize) -> Result<Self> {
        const F_DUPFD_CLOEXEC: usize = 1030;
        // SAFETY: `fcntl` only makes a new descriptor.
        unsafe { syscall(72, [descriptor, F_DUPFD_CLOEXEC, 0]) }.map(Self)
    }

    pub fn number(&self) -> usize {
        self.0
    }

    /// The owner of `descriptor` gets this file instead of its own.
    pub fn put_in_place_of(&self, descriptor: usize) {
        // SAFETY: `dup2` touches no memory, and the descriptor stays open.
        let _ = unsafe { syscall(33, [self.0, descriptor]) };
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        // SAFETY: `read` stays within the buffer.
        unsafe { syscall(0, [self.0, address_mut(buffer), buffer.len()]) }
    }

    /// Reads `struct linux_dirent64` records.
    pub fn read_entries(&self, buffer: &mut [u8]) -> Result<usize> {
        // SAFETY: `getdents64` stays within the buffer.
        unsafe { syscall(217, [self.0, address_mut(buffer), buffer.len()]) }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: `write` only reads the bytes.
        let written = unsafe { syscall(1, [self.0, address(bytes), bytes.len()]) }?;
        if written == bytes.len() { Ok(()) } else { Err(ENOSPC) }
    }

    pub fn allocate(&self, size: u64) -> Result<()> {
        // SAFETY: `fallocate` touches no memory.
        unsafe { syscall(285, [self.0, 0, 0, size as usize]) }.map(drop)
    }

    /// A network file system may report a full disk only here.
    pub fn close(self) -> Result<()> {
        // SAFETY: the descriptor is ours, and is not closed again.
        unsafe { syscall(3, [core::mem::ManuallyDrop::new(self).0]) }.map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _ = Self(self.0).close();
    }
}
