//! Choosing where the stock tool writes, so that no capture overwrites another.

use alloc::format;
use alloc::vec::Vec;

use rocinject_core::error::{Context, Result};
use rocinject_core::front::Level;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::path::from_our_directory;
use rocinject_core::rocm::Scene;
use rocinject_core::rocm::output::{self, FILE_NAME, PATH, has_keys};
use rocinject_core::rocm::settings::Effective;
use rocinject_core::sys::{clock, file};
use rocinject_core::text::{Shown, split_last};
use rustix::fd::AsFd;
use rustix::fs::{AtFlags, Mode, OFlags, unlinkat};
use rustix::process::geteuid;
use rustix::rand::{GetRandomFlags, getrandom};

use crate::capture::Capture;
use crate::report::hostname;
use crate::time::Utc;

#[derive(Clone, Copy)]
pub struct Policy {
    /// Whether there is only one target, so that a name can be used as given.
    pub is_alone: bool,
    /// Whether the place matters little, so that any writable one will do if the default is not.
    pub may_move: bool,
    /// Whether we must change nothing.
    pub is_rehearsal: bool,
}

/// Sets the output variables, and returns where the files will be.
pub fn arrange(scene: &Scene, settings: &mut Environment, rank: Option<u64>, policy: Policy) -> Result<Capture> {
    let directory = directory(scene, settings.get_filled(PATH), policy)?;
    settings.set(PATH, &directory)?;
    // The return of a synchronous detach is the only sign that the files are whole.
    settings.set("ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC", b"1")?;
    let locate = |settings: &Environment| {
        let prefix = output::prefix(&scene.root, Effective { sent: settings, present: &scene.environment })?;
        output::check_directory(&scene.root, split_last(&prefix, b'/').0)?;
        Capture::at(scene, &prefix)
    };
    let given = settings.get_filled(FILE_NAME).map(<[u8]>::to_vec);
    if let Some(name) = given.as_ref().filter(|name| policy.is_alone && !has_keys(name) && !has_keys(&directory)) {
        let capture = locate(settings)?;
        if claim(&capture, scene, policy) {
            return Ok(capture);
        }
        let message = format_args!("the name {} is taken or cannot be reserved, so it gets a suffix", Shown(name));
        scene.warn(message);
    }
    let stem = given.map(|name| [&name[..], b"-"].concat()).unwrap_or_default();
    settings.set(FILE_NAME, &[stem, unique_name(rank)].concat())?;
    locate(settings)
}

/// A relative directory is ours if paths mean the same on both sides, and else the target's.
fn directory(scene: &Scene, given: Option<&[u8]>, policy: Policy) -> Result<Vec<u8>> {
    let path = given.unwrap_or(b".");
    let absolute = match path {
        [b'/', ..] => path.to_vec(),
        _ if path.starts_with(b"%cwd%") => path.to_vec(),
        _ if scene.root.is_ours() => from_our_directory(path).to("read our working directory")?.to_vec(),
        _ => scene.root.absolute(path)?.to_vec(),
    };
    if given.is_none()
        && policy.may_move
        && let Err(error) = output::writable(&scene.root, &absolute)
        && let Some(scratch) = output::scratch(&scene.root, &scene.environment)
    {
        let message = format_args!("{}; {} would do as --output-directory", error.detail(), Shown(scratch));
        scene.front.say(
            if policy.is_rehearsal { Level::Warning } else { Level::Step },
            scene.target.process.pid,
            message,
        );
        return Ok(scratch.to_vec());
    }
    Ok(absolute)
}

/// Host and PID are not enough: two containers of a pod share the first, and may both be PID 1.
/// The tool fills in the PID, since a program that the target starts later inherits this name.
fn unique_name(rank: Option<u64>) -> Vec<u8> {
    let now = clock::wall();
    let mut random = (now.0 as u32).to_ne_bytes();
    // The clock's last digits serve if this fails.
    let _ = getrandom(&mut random, GetRandomFlags::NONBLOCK);
    let rank = rank.map(|rank| format!("rank{rank}-")).unwrap_or_default();
    let host: alloc::string::String =
        hostname().chars().filter(|&letter| letter.is_ascii_alphanumeric() || "-.".contains(letter)).collect();
    format!("{rank}{host}-%pid%-{:#}-{:08x}", Utc(now), u32::from_ne_bytes(random)).into_bytes()
}

/// Reserves the name against other nodes and containers, whose files do not exist yet either.
fn claim(capture: &Capture, scene: &Scene, policy: Policy) -> bool {
    let is_unused = || capture.files().is_ok_and(|files| files.is_empty());
    if policy.is_rehearsal {
        return is_unused();
    }
    // A directory that we made as another user would be closed to the target.
    let directory = capture.open(geteuid().as_raw() == scene.root.user.uid());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let is_claimed = directory
        .and_then(|directory| file::create(directory.as_fd(), &capture.claim_name(), flags, Mode::from(0o644)))
        .is_ok();
    if is_claimed && !is_unused() {
        release(capture);
        return false;
    }
    is_claimed
}

/// Gives up the claim, if there is one. From now on the files themselves hold the name.
pub fn release(capture: &Capture) {
    let _ = capture.open(false).and_then(|directory| unlinkat(directory, &capture.claim_name()[..], AtFlags::empty()));
}
