//! What the tests are built from: the shipped files, the stand-in ROCm, and processes to run them.

mod fixture;
mod host;
mod namespace;
mod outcome;
mod packaged_hip;
mod process;
mod procfs;
mod product;
mod rocm;
mod temp;

use std::io::Write;
use std::time::{Duration, Instant};

pub use fixture::fixture;
pub use host::Host;
pub use namespace::{in_pid_namespace, pid_namespace_shell};
pub use outcome::Outcome;
pub use packaged_hip::PackagedHip;
pub use process::{Launch, Line, Process, command};
pub use procfs::{Snapshot, Thread, state, status_field, threads};
pub use product::{binary, library, rocinject};
pub use rocm::Rocm;
pub use temp::TempDir;

/// How long any one wait may take. Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Begins the line that [`skip`] prints.
const SKIPPED: &str = "SKIPPED";

/// Polls for a state that no pipe announces, and fails at the deadline.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(DEADLINE, condition), "timed out waiting until {what}");
}

fn poll(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Says that the current test cannot run here; write `return skip(..)`. In CI that is a failure.
#[track_caller]
pub fn skip(reason: &str) {
    let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(!in_ci, "no test may be skipped in CI: {reason}");
    skip_even_in_ci(reason);
}

/// The same, for a test that needs what CI does not have.
pub fn skip_even_in_ci(reason: &str) {
    print_uncaptured(&format!("{SKIPPED} {}: {reason}", test_name()));
}

/// Whether all of `programs` are installed. If not, the test has been skipped.
#[track_caller]
pub fn has(programs: &[&str]) -> bool {
    let is_installed = |program| command("sh").args(["-c", "command -v $0", program]).run().status.success();
    let missing = programs.iter().copied().find(|&program| !is_installed(program));
    missing.inspect(|program| skip(&format!("{program} is not installed"))).is_none()
}

/// The test runner captures only the `print!` family.
fn print_uncaptured(line: &str) {
    let line = format!("{line}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn test_name() -> String {
    let thread = std::thread::current();
    thread.name().expect("not on a test's thread").to_owned()
}
