//! A release, built once from the repository's history.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::support::{Launch, TempDir, command, skip};

const BINARY: &str = "rocinject";
const LIBRARY: &str = "librocinject.so";

/// Its sources, with the two files that shipped beside them.
pub struct Release {
    root: PathBuf,
}

impl Release {
    /// Gives `None`, having skipped the test, if the history lacks the commit.
    pub fn build(commit: &str) -> Option<Self> {
        let cache = fs::canonicalize(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = cache.join(format!("release-{commit}"));

        // The lock keeps out other threads and processes; the rename hides a half-built release.
        if !root.exists() {
            let probe = git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).output();
            if !probe.as_ref().is_ok_and(|probe| probe.status.success()) {
                skip(&format!("the history lacks the release {commit}: {probe:?}"));
                return None;
            }
            let lock = File::create(root.with_extension("lock")).unwrap();
            lock.lock().unwrap();
            if !root.exists() {
                let scratch = TempDir::private();
                fs::rename(compile(commit, &scratch), &root).unwrap();
            }
            // Closing is not enough while another test's fork still holds the descriptor.
            lock.unlock().unwrap();
        }
        Some(Self { root })
    }

    pub fn binary(&self) -> PathBuf {
        self.path(BINARY)
    }

    pub fn library(&self) -> PathBuf {
        self.path(LIBRARY)
    }

    /// The first release had no agent and no recorder.
    pub fn has_recorder(&self) -> bool {
        self.path("docs/recorder.md").exists()
    }

    /// A file of its sources.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn page(&self, name: &str) -> String {
        fs::read_to_string(self.path("docs").join(name)).unwrap()
    }

    /// The part of a page under one heading.
    #[track_caller]
    pub fn section(&self, page: &str, heading: &str) -> String {
        let text = self.page(page);
        let section = text.split("\n## ").find_map(|section| section.strip_prefix(heading)?.strip_prefix('\n'));
        section.unwrap_or_else(|| panic!("{page} has no section {heading}")).to_owned()
    }
}

fn git(arguments: &[&str]) -> std::process::Command {
    let mut git = command("git");
    git.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR"));
    git
}

/// Gives the directory to keep, which is inside `scratch`.
fn compile(commit: &str, scratch: &TempDir) -> PathBuf {
    let [archive, tree, target] = ["archive.tar", "tree", "target"].map(|name| scratch.path(name));
    git(&["archive", "--prefix=tree/", "-o", &archive, commit]).run().succeeds();
    command("tar").args(["--no-same-owner", "-xf", &archive]).current_dir(scratch).run().succeeds();
    command(env!("CARGO"))
        .args(["build", "--release", "--locked", "--target-dir", &target])
        .current_dir(&tree)
        .start()
        .wait_within(Duration::from_secs(900))
        .succeeds();
    for name in [BINARY, LIBRARY] {
        fs::rename(Path::new(&target).join("release").join(name), Path::new(&tree).join(name)).unwrap();
    }
    tree.into()
}
