//! Files that are already where the stock tool will write, under a name that only the tool works out in full. It aborts
//! the target on one that it may not replace, or that is in the place of a directory.

use rustix::fd::AsFd;
use rustix::fs::{Access, FileType};

use crate::buffer::pages::Bytes;
use crate::buffer::text::{Escaped, split_last, split_once, words};
use crate::error::{Cause, Result};
use crate::process::path::{join, replace};
use crate::process::root::Obstacle;
use crate::rocm::settings::Effective;
use crate::rocm::settings::output::{self, has_keys};
use crate::rocm::target::Context;
use crate::sys::file;

/// The keys whose values start with a digit.
const NUMBERS: &[u8] = b"ppid pgid psid psize job rank size nid launch_time launch_date";

/// `has_new_name` says that no file has the capture's name, so that only the directories matter.
pub fn check(context: &Context, settings: Effective, has_new_name: bool) -> Result<()> {
    let prefix = output::prefix(&context.root, settings)?;
    if has_new_name && !has_keys(split_last(&prefix, b'/').0) {
        return Ok(());
    }
    let (known, filled) = (output::known_directory(&prefix).len(), fill(context, &prefix)?);
    let Some(path) = find(context, &filled[..known], &filled[known + 1..], has_new_name) else { return Ok(()) };
    let message = format_args!("the tool may need the name {}, and it cannot write there", Escaped(&path));
    context.risk(Cause::NeedsForce, message).map_err(|error| {
        error.with_remedy("Move that away, choose another directory or name, or add --force to accept the risk")
    })
}

/// Fills in the keys whose values we know.
fn fill(context: &Context, path: &[u8]) -> Result<Bytes> {
    let (root, command) = (&context.root, context.root.command_line());
    let pid = file::name(format_args!("{}", context.target.status.inner_pid));
    let program = split_last(split_once(&command, 0).map_or(&command[..], |(first, _)| first), b'/').1;
    let our_host = root.hostname();
    // Container engines set the variable.
    let host = our_host.as_deref().map(<[u8]>::trim_ascii_end).or(context.environment.get("HOSTNAME"));
    let mut path = Bytes::concat(&[path])?;
    let mut put =
        |key: [&[u8]; 3], value| Bytes::concat(&key).map(|key| replace(&path, &key, value).map(|it| path = it));
    for (name, value) in [("pid", Some(pid.as_bytes())), ("tag", Some(program)), ("hostname", host)] {
        for (open, close) in [(b"%", b"%"), (b"{", b"}")] {
            value.map(|value| put([open, name.as_bytes(), close], value)?).transpose()?;
        }
    }
    for (name, value) in context.environment.iter().filter(|(_, value)| !value.contains(&b'/')) {
        for (open, close) in [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")] {
            put([open.as_bytes(), name, close.as_bytes()], value)??;
        }
    }
    Ok(path)
}

/// The first thing below `directory` that `pattern` can stand for, and that the target cannot use.
fn find(context: &Context, directory: &[u8], pattern: &[u8], has_new_name: bool) -> Option<Bytes> {
    let root = &context.root;
    let (first, rest) = split_once(pattern, b'/').map_or((pattern, None), |(first, rest)| (first, Some(rest)));
    let node = root.walk(&join(directory, b"/").ok()?).ok().filter(|node| node.obstacle.is_none())?;
    let judge = |name: &[u8]| {
        let path = join(directory, name).ok()?;
        let entry = root.walk(&path).ok().filter(|entry| entry.obstacle != Some(Obstacle::Hidden))?;
        let allows = |access| entry.obstacle.is_none() && entry.allows(root, access);
        let Some(rest) = rest else { return (!allows(Access::WRITE_OK)).then_some(path) };
        // It need not write in a directory that already has the next.
        let next = split_once(rest, b'/').and_then(|(next, _)| root.walk(&join(&path, next).ok()?).ok());
        let needed = if next.is_some_and(|next| next.obstacle.is_none()) { Access::EXEC_OK } else { Access::WRITE_OK };
        if entry.kind() == FileType::Directory && allows(needed) {
            find(context, &path, rest, has_new_name)
        } else {
            Some(path)
        }
    };
    let mut found = None;
    if rest.is_some() || !has_new_name {
        let _ = file::any_entry(node.file.as_fd(), b".", &mut |name| {
            // The tool adds an ending to a file's name.
            let mut ends = (1..=name.len()).filter(|&end| name.get(end) == rest.is_none().then_some(&b'_'));
            let is_meant = !matches!(name, b"." | b"..") && ends.any(|end| can_stand_for(first, &name[..end]));
            found = is_meant.then(|| judge(name)).flatten();
            found.is_some()
        });
    }
    found
}

/// Goes by the text before the first key and after the last.
fn can_stand_for(pattern: &[u8], name: &[u8]) -> bool {
    let Some(start) = pattern.iter().position(|&byte| has_keys(&[byte])) else { return pattern == name };
    let end = pattern.iter().rposition(|byte| matches!(byte, b'%' | b'}')).map_or(pattern.len(), |last| last + 1);
    let value = name.strip_prefix(&pattern[..start]).and_then(|rest| rest.strip_suffix(&pattern[end..]));
    let is_number = words(NUMBERS).any(|key| pattern[start + 1..].starts_with(key));
    value.is_some_and(|value| !is_number || value.first().is_some_and(u8::is_ascii_digit))
}
