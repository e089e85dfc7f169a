//! `rocinject launch`: becoming a program, with a way in for it and for all its children.

use rocinject_core::buffer::text::{Escaped, pieces, split_last};
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::TOOL_LIBRARIES;

use super::context::Context;
use crate::options::launch::LaunchOptions;
use crate::os::exec::exec_program;
use crate::record::library::{PRELOAD, RECORDER};
use crate::ui::exit::Exit;

pub fn launch(options: &LaunchOptions, &Context { ours, console, .. }: &Context) -> Result<Exit> {
    let LaunchOptions { words, stock_tool, directory } = options;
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
    Err(exec_program(words, &variables))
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
