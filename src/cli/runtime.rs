//! What a libc would do for the command: start it and end it.

#![allow(unsafe_code)]

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::alloc::Layout;
use core::ffi::{CStr, c_char};
use core::{fmt, slice};

use linux_raw_sys::auxvec::{AT_PHDR, AT_PHNUM, AT_SECURE};
use linux_raw_sys::elf_uapi::{Elf64_Phdr, PT_TLS};
use linux_raw_sys::general::{__NR_arch_prctl, ARCH_SET_FS};
use rocinject_cli::Startup;
use rocinject_core::sys::exec::exit;
use rocinject_core::sys::file::write_all;
use rocinject_core::sys::stdio::STDERR;
use rocinject_core::sys::syscall::syscall;

core::arch::global_asm!(include_str!("../../asm/start.s"), START = sym start);
core::arch::global_asm!(include_str!("../../asm/mem.s"));
core::arch::global_asm!(include_str!("../../asm/libc.s"), REPORT = sym libc_was_called);

/// # Safety
///
/// `stack` must be the stack pointer that the kernel started the program with.
unsafe extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: after argc come two null-terminated arrays of C strings, and then pairs of words up
    // to a zero. The program headers are mapped for good.
    let startup = unsafe {
        let mut cursor = stack.add(1);
        let (arguments, variables) = (strings(&mut cursor), strings(&mut cursor));
        let auxv = |wanted: u32| {
            let pairs = (0..).map(|index| cursor.cast::<[usize; 2]>().add(index).read());
            pairs
                .take_while(|[kind, _]| *kind != 0)
                .find(|[kind, _]| *kind == wanted as usize)
                .map_or(0, |[_, value]| value)
        };
        set_up_thread_storage(slice::from_raw_parts(auxv(AT_PHDR) as *const Elf64_Phdr, auxv(AT_PHNUM)));
        Startup { arguments, variables, is_secure: auxv(AT_SECURE) != 0 }
    };
    // std's own report would need a libc.
    std::panic::set_hook(Box::new(|panic| {
        complain(format_args!("rocinject: internal error: {panic}"));
        abort()
    }));
    exit(crate::main(&startup))
}

/// # Safety
///
/// `cursor` must point to a null-terminated array of C strings that are never freed.
unsafe fn strings(cursor: &mut *const usize) -> Vec<&'static [u8]> {
    let mut strings = Vec::new();
    loop {
        // SAFETY: the walk stops just past the null.
        unsafe {
            let string = cursor.read() as *const c_char;
            *cursor = cursor.add(1);
            if string.is_null() {
                return strings;
            }
            strings.push(CStr::from_ptr(string).to_bytes());
        }
    }
}

/// A panic counts itself in a thread-local variable. Those lie just below the thread pointer,
/// which points to itself.
///
/// # Safety
///
/// `headers` must be the program's own, and no thread-local variable in use yet.
unsafe fn set_up_thread_storage(headers: &[Elf64_Phdr]) {
    let Some(tls) = headers.iter().find(|header| header.p_type == PT_TLS) else { return };
    let align = (tls.p_align as usize).max(1);
    let size = (tls.p_memsz as usize).next_multiple_of(align);
    let room = size.next_multiple_of(align.max(8));
    // SAFETY: the block has room for the image and the pointer, and is never freed.
    unsafe {
        let pointer = alloc::alloc::alloc_zeroed(Layout::from_size_align_unchecked(room + 8, align.max(8))).add(room);
        pointer.sub(size).copy_from(tls.p_vaddr as *const u8, tls.p_filesz as usize);
        pointer.cast::<*mut u8>().write(pointer);
        let _ = syscall(__NR_arch_prctl, [ARCH_SET_FS as usize, pointer as usize, 0, 0, 0, 0]);
    }
}

fn complain(line: fmt::Arguments) {
    let _ = write_all(STDERR, format!("{line}\n").as_bytes());
}

/// Where each stand-in of `asm/libc.s` leads.
///
/// # Safety
///
/// `name` must be a C string.
unsafe extern "C" fn libc_was_called(name: *const c_char) -> ! {
    // SAFETY: passed on to the caller.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    complain(format_args!("rocinject: internal error: {name} was called, and there is no libc"));
    abort()
}

/// Unlike its kin in `asm/libc.s`, this is where the optimiser can see that it never calls back. That
/// removes the reader of debug information from `std`, which is an eighth of the binary.
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: usize, _data: usize) -> u32 {
    abort()
}

/// `io::Error` asks for this text when it is shown, and adds the error's number itself.
#[unsafe(no_mangle)]
extern "C" fn __xpg_strerror_r(_number: i32, text: &mut u8, _size: usize) -> i32 {
    *text = 0;
    0
}

#[unsafe(no_mangle)]
extern "C" fn abort() -> ! {
    exit(101)
}
