//! Links the command with no libc, and builds the libraries that it embeds. The flags are here
//! because `cargo install --git` ignores `.cargo/config.toml`.

#[path = "src/guest/compile.rs"]
mod compile;

use std::path::PathBuf;
use std::{env, fs, io};

/// rustc passes these for `std` whatever we say, and with any of them the result is dynamic.
const SYSTEM_LIBRARIES: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for name in SYSTEM_LIBRARIES {
        fs::write(out.join(format!("lib{name}.a")), "!<arch>\n")?;
    }
    let search = format!("-L{}", out.display());
    // A newer `std` may name more of libc in code that never runs; that must not stop a build.
    let tolerant = "-Wl,--warn-unresolved-symbols";
    for flag in ["-nostartfiles", "-nostdlib", "-static", "-no-pie", "-Wl,--icf=all,-O2", &search, tolerant] {
        println!("cargo::rustc-link-arg-bins={flag}");
    }
    for script in ["asm/no-unwind.ld", "asm/apart.ld"] {
        println!("cargo::rustc-link-arg-bins=-T{}", fs::canonicalize(script)?.display());
        println!("cargo::rerun-if-changed={script}");
    }
    // The recorder is on the path of every call that it records.
    compile::embeddable("recorder", "src/guest/recorder".as_ref(), "2", &[], true)?;
    // With the SDK loaded, the SDK's own cost for each call is many times the recorder's.
    compile::embeddable("recorder_sdk", "src/guest/recorder".as_ref(), "z", &["sdk"], true)?;
    compile::embeddable("preload", "src/guest/preload".as_ref(), "z", &[], false)?;
    // The command carries them compressed, which saves a sixteenth of its size.
    for name in ["recorder", "recorder_sdk", "preload"] {
        let library = fs::read(out.join(format!("{name}.so")))?;
        fs::write(out.join(format!("{name}.deflate")), miniz_oxide::deflate::compress_to_vec(&library, 10))?;
    }
    Ok(())
}
