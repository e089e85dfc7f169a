//! `--help`, `--help-all` and `--version`.

use rocinject_core::rocm::INTERFACE_VERSION;

use crate::options::commands::{About, COMMANDS, Command, EXAMPLES, EXIT_STATUS, SUMMARY, USAGE, WITHOUT_COMMAND};
use crate::options::table::{Effect, Opt, Own, SECTIONS};

const IGNORED: Effect = Effect::Own(Own::Ignored);

/// The help of one command, or with none that of the program.
pub fn text(command: Command, is_full: bool) -> String {
    if matches!(command, Command::Run | Command::Help) {
        let mut text =
            format!("{SUMMARY}\n\nExamples:\n{EXAMPLES}\n\nUsage: {USAGE}\n{WITHOUT_COMMAND}\n\nCommands:\n");
        text.extend(COMMANDS.iter().map(|About { name, help, .. }| format!("  {name:8}{help}\n")));
        return text + &options(is_full, &|_| true) + "\nExit status: " + EXIT_STATUS + "\n";
    }
    let About { name, help, usage, example, .. } = command.about();
    // Only these take the stock tool's many options.
    let is_cut = !is_full && matches!(command, Command::Attach | Command::Doctor);
    let options = options(!is_cut, &|option| option.applies_to(command) && (is_full || option.effect != IGNORED));
    let more = if is_cut { format!("\n`rocinject {name} --help-all` shows every option.\n") } else { String::new() };
    format!("rocinject {name}: {help}\n\nUsage: rocinject {name}{usage}\n\nExample:\n  {example}\n{options}{more}")
}

/// What `rocinject` says when it is given nothing.
pub fn introduction() -> String {
    format!(
        "{SUMMARY}\n\n  \
        rocinject list                  shows the GPU processes that are running\n  \
        rocinject record PID -d 5s      says where the time of one goes\n"
    )
}

pub fn version() -> String {
    let [major, minor, patch] = INTERFACE_VERSION;
    format!("rocinject {} (rocattach interface {major}.{minor}.{patch})\n", env!("CARGO_PKG_VERSION"))
}

fn options(is_full: bool, is_wanted: &dyn Fn(&Opt) -> bool) -> String {
    let mut text = String::new();
    for section in SECTIONS {
        let shown = if is_full { section.options.len() } else { section.shown };
        let shown: Vec<_> = section.options.iter().take(shown).filter(|option| is_wanted(option)).collect();
        if !shown.is_empty() {
            text += &format!("\n{}:\n", section.title);
            text.extend(shown.iter().map(|option| format!("  {:34} {}\n", option.synopsis(), option.help)));
        }
    }
    text
}
