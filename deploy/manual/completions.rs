//! Completions for bash, zsh and fish. `clap_complete` writes them from a description of our tables.

use clap::builder::{PossibleValuesParser, ValueHint};
use clap::{Arg, ArgAction};
use clap_complete::Shell;

use crate::commands::{About, COMMANDS, Command, Operands};
use crate::table::{self, Opt};

/// The options whose value is one of a few words.
const CHOICES: &[(&str, &str)] = &[
    ("attach-children", "true false"),
    ("output-format", "csv json pftrace otf2 rocpd"),
    ("summary-units", "sec msec usec nsec"),
    ("agent-index", "absolute relative type-relative"),
    ("log-level", "trace info warning error fatal"),
    ("pc-sampling-method", "stochastic host_trap"),
    ("pc-sampling-unit", "instructions cycles time"),
    ("spm-sample-interval-unit", "sclk_cycles"),
    ("perfetto-backend", "inprocess system"),
    ("perfetto-buffer-fill-policy", "discard ring_buffer"),
];

pub fn script(shell: Shell) -> Vec<String> {
    let commands = COMMANDS.iter().map(subcommand);
    let mut program =
        with_options(clap::Command::new("rocinject"), Command::Run).disable_help_subcommand(true).subcommands(commands);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "rocinject", &mut script);
    String::from_utf8_lossy(&script).lines().map(String::from).collect()
}

fn subcommand(about: &About) -> clap::Command {
    let command = with_options(clap::Command::new(about.name).about(about.help), about.command);
    let topics = COMMANDS.iter().filter(|other| other.name != about.name).map(|about| clap::Command::new(about.name));
    let operand = Arg::new("operand").num_args(1..);
    match about.operands {
        _ if about.command == Command::Help => command.subcommands(topics),
        Operands::Words => command.arg(operand.value_hint(ValueHint::FilePath)),
        Operands::Program => command.arg(operand.value_hint(ValueHint::CommandWithArguments).trailing_var_arg(true)),
        Operands::Pids | Operands::PidsOrProgram => command,
    }
}

fn with_options(described: clap::Command, command: Command) -> clap::Command {
    described.disable_help_flag(true).args(table::all().filter(|option| option.applies_to(command)).map(argument))
}

fn argument(option: &Opt) -> Arg {
    let argument = Arg::new(option.long).long(option.long).short(option.short).help(option.help);
    if option.value.is_empty() {
        return argument.action(ArgAction::SetTrue);
    }
    let argument = argument.action(ArgAction::Append);
    match (CHOICES.iter().find(|(long, _)| *long == option.long), option.value) {
        (Some((_, words)), _) => argument.value_parser(PossibleValuesParser::new(words.split(' '))),
        (None, "FILE" | "NAME" | "PATH" | "PATH:...") => argument.value_hint(ValueHint::FilePath),
        (None, "DIR") => argument.value_hint(ValueHint::DirPath),
        (None, _) => argument.value_hint(ValueHint::Other),
    }
}
