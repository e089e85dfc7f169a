//! `--help`, `--help-all` and `--version`.

use alloc::format;
use alloc::string::String;

use rocinject_core::rocm::INTERFACE_VERSION;

use super::commands::{COMMANDS, EXAMPLES, EXIT_STATUS, SUMMARY, USAGE, WITHOUT_COMMAND};
use super::options::SECTIONS;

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
    let mut text = format!("{SUMMARY}\n\nExamples:\n{EXAMPLES}\n\nUsage: {USAGE}\n\n{WITHOUT_COMMAND} Commands:\n");
    text.extend(COMMANDS.iter().map(|(name, _, help)| format!("  {name:8}{help}\n")));
    for section in SECTIONS.iter().filter(|section| is_full || section.shown > 0) {
        text += &format!("\n{}:\n", section.title);
        let shown = if is_full { section.options.len() } else { section.shown };
        text.extend(
            section.options.iter().take(shown).map(|option| format!("  {:34} {}\n", option.synopsis(), option.help)),
        );
    }
    text + "\nExit status: " + EXIT_STATUS + "\n"
}
