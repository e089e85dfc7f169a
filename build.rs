//! Links the command with no libc. The flags are here because `cargo install --git` ignores
//! `.cargo/config.toml`.

use std::path::PathBuf;
use std::{env, fs, io};

/// rustc passes these for `std` whatever we say, and with any of them the result is dynamic.
const SYSTEM_LIBRARIES: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];

/// What `std`'s panic report and unwinder refer to. Neither ever runs: the hook in
/// `src/cli/runtime.rs` ends the process first.
const NEVER_CALLED: &str = "_Unwind_Backtrace _Unwind_GetDataRelBase _Unwind_GetIP _Unwind_GetIPInfo \
    _Unwind_GetLanguageSpecificData _Unwind_GetRegionStart _Unwind_GetTextRelBase _Unwind_Resume \
    _Unwind_SetGR _Unwind_SetIP __errno_location close dl_iterate_phdr free fstat64 getcwd getenv \
    gettid lseek64 mmap64 munmap open64 read readlink realpath stat64 statx syscall write \
    __cxa_thread_atexit_impl malloc pthread_key_create pthread_key_delete pthread_setspecific realloc writev";

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for name in SYSTEM_LIBRARIES {
        fs::write(out.join(format!("lib{name}.a")), "!<arch>\n")?;
    }
    let script = out.join("never-called.ld");
    let aliases = NEVER_CALLED.split_whitespace().map(|name| format!("PROVIDE({name} = abort);\n"));
    fs::write(&script, aliases.collect::<String>())?;

    let (search, script) = (format!("-L{}", out.display()), script.display().to_string());
    let no_unwind = format!("-T{}", fs::canonicalize("asm/no-unwind.ld")?.display());
    // A newer `std` may name more of libc in code that never runs; that must not stop a build.
    let tolerant = "-Wl,--warn-unresolved-symbols";
    for flag in ["-nostartfiles", "-nostdlib", "-static", "-no-pie", &search, &script, &no_unwind, tolerant] {
        println!("cargo::rustc-link-arg-bins={flag}");
    }
    println!("cargo::rerun-if-changed=asm/no-unwind.ld");
    Ok(())
}
