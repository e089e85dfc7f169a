//! Choosing where the stock tool writes, so that no capture overwrites another.

use rocinject_core::buffer::text::{Escaped, split_last};
use rocinject_core::error;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::process::path::{from_our_directory, replace};
use rocinject_core::rocm::settings::output::{self, FILE_NAME, PATH, has_keys};
use rocinject_core::rocm::settings::{Effective, THREAD_TRACE};
use rocinject_core::rocm::target::Context;
use rocinject_core::sys::clock;
use rustix::process::{Pid, geteuid};
use rustix::rand::{GetRandomFlags, getrandom};

use super::location::{Location, OWN_DIRECTORY};
use crate::options::variables::FORMAT;
use crate::os::hostname;
use crate::os::time::Utc;
use crate::select::rank::Rank;

#[derive(Clone, Copy)]
pub struct Policy {
    /// Whether there is only one capture, so that a name can be used as given.
    pub is_alone: bool,
    /// Whether the place matters little, so that any writable one will do if the default is not.
    pub may_move: bool,
    /// Whether this is `doctor` or `--dry-run`, which warn of such a move.
    pub is_dry_run: bool,
}

/// Where a capture's files will be.
pub struct Naming {
    pub location: Location,
    /// Set if the name is the user's own, and so must still be reserved.
    pub claim: Option<Claim>,
}

pub struct Claim {
    /// A directory that we made as another user would be closed to the target.
    pub may_make_directory: bool,
    /// The unique name to use if somebody else is faster, and where it leads.
    pub otherwise: Result<(Vec<u8>, Location)>,
}

impl Naming {
    /// Sets the output variables.
    pub fn choose(context: &Context, settings: &mut Environment, policy: Policy) -> Result<Self> {
        let mut directory = directory(context, settings.get_filled(PATH), policy)?;
        let unique = unique_name(Rank::of(&context.target.process, &context.environment).map(|rank| rank.number));
        let traces_threads = Effective { sent: settings, present: &context.environment }.is_on(THREAD_TRACE);
        if traces_threads {
            if has_keys(&directory) || settings.get(FILE_NAME).is_some_and(|name| name.contains(&b'/')) {
                return Err(error!(BadOutput, "the files of a thread trace could not be told from others' there")
                    .with_remedy("Give an --output-directory with no key, and an --output-file with no directory"));
            }
            let own = replace(&unique, b"%pid%", format!("{}", context.target.status.inner_pid).as_bytes())?;
            directory.extend([b"/", &own[..], OWN_DIRECTORY].concat());
        }
        settings.set(PATH, &directory)?;
        // The return of a synchronous detach is the only sign that the files are whole.
        settings.set("ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC", b"1")?;
        let locate = |name: &[u8]| {
            let prefix = output::prefix_of(&context.root, &directory, name)?;
            output::check_directory(&context.root, split_last(&prefix, b'/').0)?;
            Location::at(context, &prefix, settings.get(FORMAT))
        };
        let given = settings.get_filled(FILE_NAME);
        // A directory takes the files, under the default name.
        let is_directory = |name: &[u8]| matches!(split_last(name, b'/').1, b"" | b"." | b"..");
        let stem = match given {
            Some(name @ [.., b'/']) | Some([name @ .., b'.']) if name.ends_with(b"/") => name.to_vec(),
            Some(name) => [name, if is_directory(name) { b"/" } else { b"-" }].concat(),
            None => Vec::new(),
        };
        let given = given.filter(|name| !is_directory(name));
        let unique = [stem, unique].concat();
        let otherwise = locate(&unique).map(|location| (unique, location));
        if let Some(name) =
            given.filter(|name| policy.is_alone && !traces_threads && !has_keys(name) && !has_keys(&directory))
        {
            let location = locate(name)?;
            if location.is_unused() {
                let may_make_directory = geteuid().as_raw() == context.root.user.uid();
                return Ok(Self { location, claim: Some(Claim { may_make_directory, otherwise }) });
            }
            warn_of_suffix(context.frontend, context.target.process.pid, name);
        }
        let (name, location) = otherwise?;
        settings.set(FILE_NAME, &name)?;
        Ok(Self { location, claim: None })
    }
}

pub fn warn_of_suffix(frontend: &dyn Frontend, pid: Pid, name: &[u8]) {
    let message = format_args!("the name {} is taken or cannot be reserved, so it gets a suffix", Escaped(name));
    frontend.say(Level::Warning, pid, message);
}

/// A relative directory is ours if paths mean the same on both sides, and else the target's.
fn directory(context: &Context, given: Option<&[u8]>, policy: Policy) -> Result<Vec<u8>> {
    let path = given.unwrap_or(b".");
    let absolute = match path {
        [b'/', ..] => path.to_vec(),
        _ if path.starts_with(b"%cwd%") => path.to_vec(),
        _ if context.root.is_ours() => from_our_directory(path).to("read our working directory")?.to_vec(),
        _ => context.root.absolute(path)?.to_vec(),
    };
    if given.is_none()
        && policy.may_move
        && let Err(error) = output::writable(&context.root, &absolute)
        && let Some(scratch) = output::scratch(&context.root, &context.environment)
    {
        let message = format_args!("{}; {} would do as --output-directory", error.detail(), Escaped(scratch));
        context.frontend.say(
            if policy.is_dry_run { Level::Warning } else { Level::Step },
            context.target.process.pid,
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
    let host: std::string::String =
        hostname().chars().filter(|&letter| letter.is_ascii_alphanumeric() || "-.".contains(letter)).collect();
    format!("{rank}{host}-%pid%-{:#}-{:08x}", Utc(now), u32::from_ne_bytes(random)).into_bytes()
}
