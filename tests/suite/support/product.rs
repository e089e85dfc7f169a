//! The files that ship. Tests run these, not a debug build.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use super::{Launch, command};

/// Set for a run of the suite inside another, whose outer run has done the building.
pub(super) const NESTED: &str = "SUITE_IS_NESTED";

/// The directory that `cargo build --release` has filled.
pub(super) static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    if std::env::var_os(NESTED).is_none() {
        command(env!("CARGO"))
            .args(["build", "--release", "--target-dir"])
            .arg(target)
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .start()
            .wait_within(Duration::from_secs(900))
            .succeeds();
    }
    target.join("release")
});

pub fn binary() -> PathBuf {
    RELEASE.join("rocinject")
}

pub fn library() -> PathBuf {
    RELEASE.join("librocinject.so")
}

/// The command with these arguments, to [`Launch::run`] or [`Launch::start`].
pub fn rocinject(arguments: &[&str]) -> Command {
    let mut rocinject = command(binary());
    rocinject.args(arguments);
    rocinject
}
