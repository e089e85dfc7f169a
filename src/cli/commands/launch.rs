//! `rocinject launch`: becoming a program, with a way in for it and for all its children.

use std::ffi::CStr;
use std::ffi::CString;

use rocinject_core::buffer::text::{Escaped, contains, pieces, split_last};
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::TOOL_LIBRARIES;
use rocinject_core::sys::exec::exec;
use rustix::io::Errno;

use crate::args::Arguments;
use crate::record::library::{PRELOAD, RECORDER};
use crate::ui::console::Console;
use crate::ui::exit::Exit;

#[derive(Default)]
pub struct Launch {
    /// The program and its arguments.
    pub words: Vec<Vec<u8>>,
    pub stock_tool: bool,
    pub directory: Option<Vec<u8>>,
}

pub fn launch(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let Launch { words, stock_tool, directory } = &arguments.launch;
    let library = if *stock_tool { PRELOAD } else { RECORDER };
    let path = match directory.as_deref().map(|directory| library.install_in(directory)).transpose()? {
        Some((_, stable)) if words.is_empty() => {
            for (name, value) in settings(&stable, *stock_tool, &Environment::default()) {
                console.out(format_args!("{name}={}", Escaped(&value)));
            }
            return Ok(Exit::Success);
        }
        Some((path, _)) => path,
        None => library.install(ours)?,
    };
    let mut variables = ours.try_clone()?;
    for (name, value) in settings(&path, *stock_tool, ours) {
        variables.set(name, &value)?;
    }
    Err(become_program(words, &variables))
}

fn settings(library: &[u8], stock_tool: bool, ours: &Environment) -> Vec<(&'static str, Vec<u8>)> {
    // An outer `launch` gives way to this one.
    let others = |name, separators| {
        let is_other = |path: &&[u8]| {
            [RECORDER, PRELOAD].iter().all(|own| !split_last(path, b'/').1.starts_with(own.stem.as_bytes()))
        };
        pieces(ours.get(name).unwrap_or_default(), separators).filter(is_other).collect::<Vec<_>>()
    };
    let (mut tools, mut preloads) = (others(TOOL_LIBRARIES, b":"), others("LD_PRELOAD", b": "));
    let mut settings = Vec::new();
    if stock_tool {
        preloads.insert(0, library);
        // The gate starts the helper library, which must not happen twice.
        settings.push(("ROCP_TOOL_ATTACH", b"0".into()));
    } else {
        tools.push(library);
        // With the default, a context that starts late races with the job's launches.
        settings.push(("ROCPROFILER_QUEUE_INTERPOSITION", b"0".into()));
    }
    // SDKs before ROCm 10.2 drop whatever follows the last colon.
    tools.extend((tools.len() > 1).then_some(&b""[..]));
    for (name, list) in [(TOOL_LIBRARIES, tools), ("LD_PRELOAD", preloads)] {
        settings.extend((!list.is_empty() || ours.get(name).is_some()).then(|| (name, list.join(&b':'))));
    }
    settings
}

/// Looks for the program as a shell does. Returns only if it cannot be run.
pub fn become_program(words: &[Vec<u8>], variables: &Environment) -> Error {
    let string = |parts: &[&[u8]]| CString::new(parts.concat()).expect("the kernel gave us C strings");
    let arguments: Vec<_> = words.iter().map(|word| string(&[word])).collect();
    let entries: Vec<_> = variables.iter().map(|(name, value)| string(&[name, b"=", value])).collect();
    let [arguments, entries]: [Vec<&CStr>; 2] =
        [&arguments, &entries].map(|list| list.iter().map(AsRef::as_ref).collect());
    let program = &words[0];
    let search = variables.get("PATH").unwrap_or(b"/usr/local/bin:/usr/bin:/bin");
    let search = if contains(program, b"/") || program.is_empty() { b"" } else { search };
    let mut failure = Errno::NOENT;
    for directory in search.split(|&byte| byte == b':') {
        let path = string(&[directory, if directory.is_empty() { b"" } else { b"/" }, program]);
        match exec(&path, &arguments, &entries) {
            Errno::NOENT | Errno::NOTDIR => {}
            Errno::ACCESS => failure = Errno::ACCESS,
            errno => {
                failure = errno;
                break;
            }
        }
    }
    error!(LaunchFailed, "cannot run \"{}\": {}", Escaped(program), Reason(failure))
}
