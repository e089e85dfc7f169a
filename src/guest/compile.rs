//! For build scripts: compiles a guest crate into a shared library that names no other, so that it loads beside any
//! libc. Cargo cannot yet hand one package's library to another as a file, so this calls rustc itself.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// What a guest may depend on, by crate name and by directory from the guest's own.
const DEPENDENCIES: [(&str, &str); 2] = [("rocinject_abi", "../../abi"), ("rocinject_runtime", "../runtime")];

/// Builds `directory/lib.rs` into `OUT_DIR/NAME.so`, optimised whatever the profile.
///
/// A library that wraps the job's calls has them above its own frames. So it keeps the tables by which a debugger, an
/// exception or `pthread_cancel` gets through those.
pub fn embeddable(
    name: &str,
    directory: &Path,
    opt_level: &str,
    features: &[&str],
    wraps_calls: bool,
) -> io::Result<()> {
    let out = PathBuf::from(variable("OUT_DIR")?);
    let directory = directory.canonicalize()?;
    let mut guest = rustc(name, &directory, opt_level)?;
    // Each guest has its own level of optimisation, and so its own copies.
    let copies = out.join(name);
    fs::create_dir_all(&copies)?;
    for (dependency, place) in DEPENDENCIES {
        let archive = copies.join(format!("lib{dependency}.rlib"));
        let mut command = rustc(dependency, &directory.join(place), opt_level)?;
        run(command.args(["--crate-type=rlib", "-Clinker-plugin-lto", "-o"]).arg(&archive), dependency)?;
        guest.arg(format!("--extern={dependency}={}", archive.display()));
    }
    let assembly = directory.join("../../../asm");
    println!("cargo::rerun-if-changed={}", assembly.display());
    let script = assembly.join("no-unwind.ld");
    // Each mapping and each page costs time in the target's loader. Two of our libraries may export the same names.
    let layout = "-Wl,--build-id=none,-z,noseparate-code,-z,nodelete,-Bsymbolic";
    // `alloc` was compiled to unwind and names these, but nothing ever unwinds.
    let no_unwinder = "-Wl,--defsym=_Unwind_Resume=0,--defsym=rust_eh_personality=0";
    let link = ["-nostdlib", layout, no_unwinder];
    guest.arg(if wraps_calls { "-Cforce-unwind-tables".into() } else { format!("-Clink-arg=-T{}", script.display()) });
    guest.args(features.iter().map(|feature| format!("--cfg=feature=\"{feature}\"")));
    guest.args(["--crate-type=cdylib", "-Clto=fat", "-Cstrip=symbols"]);
    guest.args(link.map(|flag| format!("-Clink-arg={flag}")));
    run(guest.arg("-o").arg(out.join(format!("{name}.so"))), name)
}

fn rustc(name: &str, directory: &Path, opt_level: &str) -> io::Result<Command> {
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut command = Command::new(variable("RUSTC")?);
    command
        .current_dir(directory)
        .args(["lib.rs", "--edition=2024", "--crate-name", name, "--target"])
        .arg(variable("TARGET")?)
        .args(["-Cpanic=abort", "-Ccodegen-units=1", "-Ctarget-feature=-crt-static"])
        .arg(format!("-Copt-level={opt_level}"));
    Ok(command)
}

fn run(command: &mut Command, name: &str) -> io::Result<()> {
    if command.status()?.success() { Ok(()) } else { Err(io::Error::other(format!("rustc could not build {name}"))) }
}

fn variable(name: &str) -> io::Result<OsString> {
    env::var_os(name).ok_or_else(|| io::Error::other(format!("cargo did not set {name}")))
}
