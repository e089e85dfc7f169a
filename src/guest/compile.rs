//! For build scripts: compiles a `no_std` crate with no dependencies into a shared library that
//! names no other, so that it loads beside any libc. Cargo cannot yet hand one package's library
//! to another as a file, so this calls rustc itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

/// Builds `directory/lib.rs` into `OUT_DIR/NAME.so`, optimised whatever the profile.
pub fn embeddable(name: &str, directory: &Path, opt_level: &str) -> io::Result<()> {
    let variable = |name| env::var_os(name).ok_or_else(|| io::Error::other(format!("cargo did not set {name}")));
    let directory = directory.canonicalize()?;
    let script = directory.join("../../../asm/no-unwind.ld");
    let options = ["panic=abort", "lto=fat", "codegen-units=1", "strip=symbols", "target-feature=-crt-static"];
    // Each mapping and each page costs time in the target's loader.
    let layout = "-Wl,--build-id=none,-z,noseparate-code,-z,nodelete";
    // `alloc` was compiled to unwind and names these, but nothing ever unwinds.
    let no_unwinder = "-Wl,--defsym=_Unwind_Resume=0,--defsym=rust_eh_personality=0";
    let link = ["-nostdlib", layout, no_unwinder, &format!("-T{}", script.display())];
    let status = Command::new(variable("RUSTC")?)
        .current_dir(&directory)
        .args(["lib.rs", "--edition=2024", "--crate-type=cdylib", "--crate-name", name, "--target"])
        .arg(variable("TARGET")?)
        .args(options.map(|option| format!("-C{option}")))
        .arg(format!("-Copt-level={opt_level}"))
        .args(link.map(|flag| format!("-Clink-arg={flag}")))
        .arg("-o")
        .arg(PathBuf::from(variable("OUT_DIR")?).join(format!("{name}.so")))
        .status()?;
    for input in [&directory.join(".."), &directory.join("../../abi"), &script] {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("rustc could not build {name}"))) }
}
