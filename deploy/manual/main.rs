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

fn main() -> ExitCode {
    let lines = match std::env::args().nth(1).as_deref() {
        Some("markdown") => pages::markdown(),
        Some("man") => pages::man(),
        Some("bash") => completions::bash(),
        Some("zsh") => completions::zsh(),
        Some("fish") => completions::fish(),
        _ => {
            eprintln!("usage: manual markdown|man|bash|zsh|fish");
            return ExitCode::from(2);
        }
    };
    println!("{}", lines.join("\n"));
    ExitCode::SUCCESS
}
