//! `rocinject launch`: becoming a program, with what was asked for preloaded in it and in all its children.

use rocinject_abi::ring::v2::Autostart;
use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;

use super::context::Context;
use crate::options::launch::LaunchOptions;
use crate::os::exec::exec_program;
use crate::record::library::{Library, SDK_RECORDER};
use crate::record::preload::Preload;
use crate::record::program::allows_memfd;
use crate::ui::console::Console;
use crate::ui::exit::Exit;

pub fn launch(options: &LaunchOptions, &Context { ours, console, .. }: &Context) -> Result<Exit> {
    let directory = options.directory.as_deref();
    if let (Some(directory), true) = (directory, options.words.is_empty()) {
        return supply(&preload(options, console)?, directory, console);
    }
    // Whatever goes wrong with our part, the program runs.
    let environment = preload(options, console).and_then(|preload| preload.environment(directory, ours));
    if let Err(error) = &environment {
        console.err(format_args!("warning: the program runs without rocinject's library: {error}"));
    }
    Err(exec_program(&options.words, environment.as_ref().unwrap_or(ours)))
}

fn preload(options: &LaunchOptions, console: &Console) -> Result<Preload> {
    let LaunchOptions { domains, ring_order, stock_tool, .. } = *options;
    let mut preload = Preload { stock_tool, ..Preload::for_domains(domains) };
    if options.keeps {
        // With no program, the variables are for another container, whose filters we do not know.
        let may_share = !options.words.is_empty() && allows_memfd();
        let ring = Autostart { ring_order, domains, is_kept: true, may_share };
        if options.words.is_empty() {
            preload.ring = Some(ring);
        } else if let Some(shrinkage) = preload.add_ring(ring)?.shrinkage() {
            console.err(format_args!("warning: {shrinkage}"));
        }
    }
    Ok(preload)
}

/// For an init container: writes the libraries, and prints the variables that the program needs.
fn supply(preload: &Preload, directory: &[u8], console: &Console) -> Result<Exit> {
    // A manifest can name this one in ROCP_TOOL_LIBRARIES, and ROCm aborts the program if it is missing.
    SDK_RECORDER.install_in(directory)?;
    let install = |library: &Library| library.install_in(directory).map(|installed| installed.by_name);
    let paths = preload.libraries().into_iter().map(install).collect::<Result<Vec<_>>>()?;
    for (name, value) in preload.variables(&paths, &Environment::default()) {
        console.out(format_args!("{name}={}", Escaped(&value)));
    }
    if paths.is_empty() {
        console.remark(format_args!("the program needs no variable: `rocinject record` works on any HIP process"));
    }
    Ok(Exit::Success)
}
