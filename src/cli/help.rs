//! `--help`, `--help-all` and `--version`.

use alloc::format;
use alloc::string::String;

use rocinject_core::rocm::INTERFACE_VERSION;

use crate::args::COMMANDS;
use crate::options::{Opt, SECTIONS};

const EXAMPLES: &str = "\
Attach ROCm's profiler to a running process that was started with ROCP_TOOL_ATTACH=1.

Examples:
  rocinject list
  rocinject --match vllm --kernel-trace --hip-trace -d 5000 --output-directory /data/prof
  rocinject -p 1234 -t /path/tool.so -d 5000
  rocinject attach -p 1234 --kernel-trace; rocinject detach -p 1234 --collect .
  srun --jobid=42 --overlap -N2 --ntasks-per-node=1 rocinject --ranks 0,4-7 -r -d 5000

Usage: rocinject [COMMAND] [OPTION]...

With no command, it attaches, waits and detaches. Commands:
";

const ENDING: &str = "
Exit status: 0 success, 1 failure, 2 bad usage, 3 some processes failed and others worked.
";

pub fn short() -> String {
    render(false)
}

pub fn full() -> String {
    render(true)
}

pub fn version() -> String {
    let [major, minor, patch] = INTERFACE_VERSION;
    format!("rocinject {} (rocattach interface {major}.{minor}.{patch})\n", env!("CARGO_PKG_VERSION"))
}

fn render(is_full: bool) -> String {
    let mut text = String::from(EXAMPLES);
    text.extend(COMMANDS.iter().map(|(name, _, help)| format!("  {name:8}{help}\n")));
    for section in SECTIONS.iter().filter(|section| is_full || section.shown > 0) {
        text += &format!("\n{}:\n", section.title);
        let shown = if is_full { section.options.len() } else { section.shown };
        text.extend(
            section.options.iter().take(shown).map(|option| format!("  {:34} {}\n", synopsis(option), option.help)),
        );
    }
    text + ENDING
}

fn synopsis(option: &Opt) -> String {
    let short = option.short.map(|short| format!("-{short}, ")).unwrap_or_default();
    format!("{short}--{} {}", option.long, option.value)
}
