//! The C programs under `tests/fixtures`.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, PoisonError};

use super::{Launch, Rocm, TempDir, command};

/// Compiles `source`, a path under `tests/fixtures`, once in each run, and gives the result's path.
/// The stand-in's headers can be included.
#[track_caller]
pub fn fixture(compiler: &str, source: &str, flags: &[&str]) -> String {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((compiler, source, flags));
    let output = format!("{}/fixture-{hash:016x}", env!("CARGO_TARGET_TMPDIR"));
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if !built.contains(&output) {
        // Renamed into place, since another run may be executing the last one.
        let directory = TempDir::private();
        command(compiler)
            .args(["-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-I", Rocm::SOURCES])
            .arg(format!("{}/tests/fixtures/{source}", env!("CARGO_MANIFEST_DIR")))
            .args(flags)
            .args(["-ldl", "-o", &directory.path("output")])
            .run()
            .succeeds();
        fs::rename(directory.path("output"), &output).unwrap();
        built.insert(output.clone());
    }
    output
}
