//! rocinject beside its peers, on the stand-in ROCm.
//!
//! `cargo bench` runs every row, and `cargo bench -- ranks idle` runs those two. It needs gdb, ps and python3, and
//! installs pyinjector under `target/`. `ROCPROF_ATTACH=/path/to/rocprof-attach` adds AMD's attacher, and
//! `ROCINJECT_BASELINE=/path/to/rocinject` another build of ours.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

mod attachers;
mod calls;
mod footprint;
mod hook;
mod latency;
mod listing;
mod measure;
mod merge;
mod recorder;
mod report;
mod saved;
mod stacks;

use std::process::ExitCode;

const ROWS: [(&str, fn()); 18] = [
    ("attach", latency::small_target),
    ("large", latency::large_targets),
    ("ranks", calls::ranks),
    ("syscalls", calls::system_calls),
    ("idle", footprint::idle),
    ("memory", footprint::memory),
    ("held", calls::held_thread),
    ("list", listing::in_namespace),
    ("rate", recorder::rate),
    ("finish", recorder::finish),
    ("ranges", recorder::ranges),
    ("gzip", saved::gzip),
    ("report", saved::read),
    ("hta", saved::beside_hta),
    ("merge", merge::nodes),
    ("hip", hook::call),
    ("dump", stacks::dump),
    ("sampling", stacks::sampling),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == [listing::INSIDE] {
        listing::among_others();
        return ExitCode::SUCCESS;
    }
    // `cargo test --all-targets` runs this program too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let names = ROWS.map(|(name, _)| name);
    let wanted: Vec<&str> = arguments.iter().map(String::as_str).filter(|&word| word != "--bench").collect();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(word)) {
        eprintln!("there is no row {unknown:?}; the rows are: {}", names.join(" "));
        return ExitCode::FAILURE;
    }
    report::machine();
    for (name, run) in ROWS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
        println!("\n[{name}]");
        run();
    }
    ExitCode::SUCCESS
}
