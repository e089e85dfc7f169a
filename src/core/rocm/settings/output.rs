//! Where the stock tool will write. It aborts the target if it cannot, and only at the end.

use rustix::fs::{Access, FileType, StatVfsMountFlags};

use super::variables::{Effective, is_one_of};
use crate::buffer::pages::{Bytes, PageBox};
use crate::buffer::text::{Escaped, contains, pieces, split_last, words};
use crate::error::Result;
use crate::process::environment::Environment;
use crate::process::path::{join, replace};
use crate::process::root::{Node, Obstacle, Root};
use crate::sys::file::PATH_MAX;
use crate::{bail, error};

pub const PATH: &str = "ROCPROF_OUTPUT_PATH";
pub const FILE_NAME: &str = "ROCPROF_OUTPUT_FILE_NAME";
pub const TEMPORARY: &str = "ROCPROF_TMPDIR";
const HOSTNAME: &[u8] = b"%hostname%";
const NAME_MAX: usize = linux_raw_sys::general::NAME_MAX as usize;
/// Room for the longest ending that the tool adds to a name.
const ENDING: usize = 35;
/// SQLite takes 512 bytes, among them those of `_N_results.db-journal`.
const MAX_DATABASE_PREFIX: usize = 488;

/// Whether the tool will replace part of `path`, as it does `%pid%`, `{pid}` and `$ENV{USER}`.
pub fn has_keys(path: &[u8]) -> bool {
    path.iter().any(|byte| matches!(byte, b'%' | b'{' | b'$'))
}

/// The absolute path that the tool puts before `_kernel_trace.csv` and the like.
pub fn prefix(root: &Root, settings: Effective) -> Result<Bytes> {
    let name = settings.get_filled(FILE_NAME).unwrap_or(b"%hostname%/%pid%");
    prefix_of(root, settings.get_filled(PATH).unwrap_or(b"."), name)
}

/// The same, from the values of the two variables.
pub fn prefix_of(root: &Root, directory: &[u8], name: &[u8]) -> Result<Bytes> {
    let directory = absolute(root, directory)?;
    let prefix = match name {
        name @ [b'/', ..] => Bytes::concat(&[name])?,
        name => join(&directory, name)?,
    };
    check_length(root, &prefix)?;
    Ok(prefix)
}

/// Checks a path to which the tool will add an ending.
fn check_length(root: &Root, prefix: &[u8]) -> Result<()> {
    let (directory, name) = split_last(prefix, b'/');
    if length(root, name) + ENDING > NAME_MAX || pieces(directory, b"/").any(|name| length(root, name) > NAME_MAX) {
        bail!(BadOutput, "a name in {} is too long", Escaped(prefix));
    }
    if length(root, prefix) + ENDING >= PATH_MAX {
        bail!(BadOutput, "the path {} is too long", Escaped(prefix));
    }
    Ok(())
}

/// About how long `path` is once its keys are filled in. Only those for the command line grow by much.
fn length(root: &Root, path: &[u8]) -> usize {
    let keys = path.windows(6).filter(|key| is_one_of(key, "%argv% %argt% %args% {argv} {argt} {args}")).count();
    if keys == 0 { path.len() } else { path.len() + keys * root.command_line().len() }
}

pub(in crate::rocm) fn absolute(root: &Root, path: &[u8]) -> Result<Bytes> {
    match path.strip_prefix(b"%cwd%") {
        Some(rest) => root.absolute(rest.strip_prefix(b"/").unwrap_or(rest)),
        None => root.absolute(path),
    }
}

/// The deepest directory above `prefix` whose name does not depend on a key.
pub fn known_directory(prefix: &[u8]) -> &[u8] {
    let mut directory = split_last(prefix, b'/').0;
    while has_keys(directory) {
        directory = split_last(directory, b'/').0;
    }
    directory
}

/// Checks that the target can make `directory` and write in it. Returns as much of it as exists.
pub fn writable(root: &Root, directory: &[u8]) -> Result<PageBox<Node>> {
    let node = root.walk(directory)?;
    let problem = match node.obstacle {
        // The target's user can go where we cannot, so there is nothing to hold against it.
        Some(Obstacle::Hidden) => return Ok(node),
        _ if node.kind() != FileType::Directory => "is not a directory",
        Some(Obstacle::NotDirectory) => "is where a broken link on the way ends",
        _ if node.is_mounted(StatVfsMountFlags::RDONLY) => "is on a read-only file system",
        _ if !node.allows(root, Access::WRITE_OK | Access::EXEC_OK) => "is not writable by that user",
        _ => return Ok(node),
    };
    let shown = |path| Escaped(if <[u8]>::is_empty(path) { b"/" } else { path });
    bail!(
        BadOutput,
        "the target (uid {}) cannot write to {}: {} {}",
        root.user.uid(),
        shown(directory),
        shown(&node.path),
        problem
    )
}

/// As [`writable`], for a directory that may have keys. At one that we cannot fill in, the walk ends.
pub fn check_directory(root: &Root, directory: &[u8]) -> Result<()> {
    writable(root, &with_hostname(root, directory)?).map(drop)
}

pub(in crate::rocm) fn with_hostname(root: &Root, path: &[u8]) -> Result<Bytes> {
    let hostname = contains(path, HOSTNAME).then(|| root.hostname()).flatten();
    replace(path, HOSTNAME, hostname.as_deref().map_or(HOSTNAME, <[u8]>::trim_ascii_end))
}

/// SQLite resolves the links in a path, and then has a limit of its own.
fn check_database(root: &Root, prefix: &[u8]) -> Result<()> {
    let node = root.walk(prefix)?;
    let length = node.path.len() + 1 + length(root, &node.rest);
    if length > MAX_DATABASE_PREFIX {
        let error = error!(BadOutput, "the path {} is too long for a database, at {length} bytes", Escaped(prefix));
        return Err(
            error.with_remedy("Give a shorter one, or another format, such as -f csv; the tool would abort the target")
        );
    }
    Ok(())
}

/// A directory for temporary files in which the target can write.
pub fn scratch<'a>(root: &Root, present: &'a Environment) -> Option<&'a [u8]> {
    let own = present.get("TMPDIR").filter(|path| path.starts_with(b"/"));
    let is_usable = |path: &&[u8]| writable(root, path).is_ok_and(|node| node.obstacle.is_none());
    own.filter(is_usable).or_else(|| words(b"/tmp /var/tmp /dev/shm").find(is_usable))
}

/// Checks the output directory, and moves the spill files if their usual place is not writable.
pub(in crate::rocm) fn prepare(
    root: &Root,
    sent: &mut Environment,
    present: &Environment,
    is_stock: bool,
) -> Result<()> {
    let settings = Effective { sent, present };
    let prefix = prefix(root, settings)?;
    let output = split_last(&prefix, b'/').0;
    check_directory(root, output)?;
    // The tool makes this even if the name leads elsewhere.
    if settings.get(FILE_NAME).is_some_and(|name| name.starts_with(b"/")) {
        let node = root.walk(&absolute(root, settings.get_filled(PATH).unwrap_or(b"."))?)?;
        if node.obstacle.is_some() || node.kind() != FileType::Directory {
            check_directory(root, &join(&node.path, &node.rest)?)?;
        }
    }
    if let Some(summary) =
        settings.get_filled("ROCPROF_STATS_SUMMARY_OUTPUT").filter(|name| !is_one_of(name, "stdout stderr"))
    {
        check_length(root, &Bytes::concat(&[&prefix, b"_", summary])?)?;
    }
    if is_stock && settings.writes_rocpd() {
        check_database(root, &prefix)?;
    }
    let can_spill = |directory: &[u8]| {
        let spill = join(&absolute(root, directory)?, b".rocprofv3")?;
        check_length(root, &join(&spill, b"4194304-4194304")?)?;
        writable(root, &spill).map(drop)
    };
    if let Some(chosen) = sent.get_filled(TEMPORARY) {
        return can_spill(chosen).map_err(|error| error!(BadSetting, "{}: {}", TEMPORARY, error.detail()));
    }
    if can_spill(present.get_filled(TEMPORARY).unwrap_or(b".")).is_err() {
        sent.set(TEMPORARY, scratch(root, present).filter(|path| can_spill(path).is_ok()).unwrap_or(output))?;
    }
    Ok(())
}
