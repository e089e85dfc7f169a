//! Directories that last as long as a test.

use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Launch, command};

/// An empty directory, removed on drop. It dereferences to its path.
pub struct TempDir(PathBuf);

impl TempDir {
    /// Under `target/`, where programs may always be run.
    pub fn private() -> Self {
        Self::create(env!("CARGO_TARGET_TMPDIR"), 0o755)
    }

    /// Under `/tmp`, and open to every user, for tests that change uid.
    pub fn shared() -> Self {
        Self::create("/tmp", 0o777)
    }

    fn create(parent: &str, mode: u32) -> Self {
        // Random, since PIDs repeat across namespaces.
        let name = format!("rocinject-test-{:016x}", RandomState::new().hash_one(()));
        let path = fs::canonicalize(parent).unwrap().join(name);
        fs::create_dir(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        Self(path)
    }

    /// A path inside, as text so that it fits in a list of arguments.
    pub fn path(&self, relative: &str) -> String {
        self.0.join(relative).to_str().unwrap().to_owned()
    }

    /// Makes a FIFO for the stand-in to wait at. `fs::write(fifo, "")` lets it go on.
    pub fn fifo(&self, name: &str) -> String {
        let path = self.path(name);
        command("mkfifo").args(["-m", "666", &path]).run().succeeds();
        path
    }

    /// The sorted relative paths of everything inside, at any depth, but for directories.
    pub fn files(&self) -> Vec<String> {
        let mut files = Vec::new();
        let mut directories = vec![self.0.clone()];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                let path = entry.path();
                if entry.file_type().unwrap().is_dir() {
                    directories.push(path);
                } else {
                    files.push(path.strip_prefix(&self.0).unwrap().display().to_string());
                }
            }
        }
        files.sort();
        files
    }
}

impl Deref for TempDir {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for TempDir {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
