//! Prints the manual or a shell's completions, from the command's own tables.

#[expect(dead_code, reason = "some of it serves only the parser")]
#[path = "../../src/cli/options/commands.rs"]
mod commands;
#[expect(dead_code, reason = "some of it serves only the parser and the short help")]
#[path = "../../src/cli/options/table.rs"]
mod table;

mod completions;
mod pages;

use std::process::ExitCode;

use clap_complete::Shell;

fn main() -> ExitCode {
    let lines = match std::env::args().nth(1).as_deref() {
        Some("markdown") => pages::markdown(),
        Some("man") => pages::man(),
        Some("bash") => completions::script(Shell::Bash),
        Some("zsh") => completions::script(Shell::Zsh),
        Some("fish") => completions::script(Shell::Fish),
        _ => {
            eprintln!("usage: manual markdown|man|bash|zsh|fish");
            return ExitCode::from(2);
        }
    };
    println!("{}", lines.join("\n"));
    ExitCode::SUCCESS
}
