//! From the command line to an [`Action`].

mod capture;
mod given;
mod help;
mod input;
mod launch;
mod record;
mod saved;
mod selectors;
mod suggestion;
mod view;

use rocinject_core::buffer::text::decimal;
use rocinject_core::process::environment::Environment;

use self::given::Given;
use crate::options::capture::{CaptureMode, FileOptions};
use crate::options::commands::Command;
use crate::options::table::{Effect, Opt, Own, TRACE_FILE};
use crate::options::values::Usage;
use crate::options::{Action, OutputOptions};

#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Parsed {
    Do { action: Action, output: OutputOptions, warning: Option<String> },
    Print(String),
}

pub fn parse(words: &[&[u8]], ours: &Environment) -> Usage<Parsed> {
    if words.len() <= 1 && ["ROCPROF_ATTACH_PID", "SLURM_JOB_ID"].iter().all(|name| ours.get_filled(name).is_none()) {
        return Err(help::introduction());
    }
    let given = Given::split(words)?;
    if given.has(Own::Version) {
        return Ok(Parsed::Print(help::version()));
    }
    if given.command == Command::Help || given.has(Own::Help) || given.has(Own::HelpAll) {
        let topic = given.operands.first().filter(|_| given.command == Command::Help);
        let command = topic.map_or(Ok(given.command), |topic| given::command(topic))?;
        return Ok(Parsed::Print(help::text(command, given.has(Own::HelpAll))));
    }
    if let Some(option) = given.options().find(|option| !option.applies_to(given.command)) {
        return Err(format!("--{} does not apply to this command{}", option.long, hint(option, given.command)));
    }
    let action = match given.command {
        Command::Run => Action::Capture(capture::options(CaptureMode::Run, &given, ours)?),
        Command::Attach => Action::Capture(capture::options(CaptureMode::Attach, &given, ours)?),
        Command::Doctor => Action::Capture(capture::options(CaptureMode::Doctor, &given, ours)?),
        Command::Detach => Action::Detach(capture::detach_options(&given, ours)?),
        Command::List => Action::List(selectors::of(&given, ours)?),
        Command::Dump => Action::Dump(selectors::of(&given, ours)?),
        Command::Record if !given.operands.is_empty() => Action::RecordProgram(record::options(&given, ours)?),
        Command::Record => Action::Record(record::options(&given, ours)?),
        Command::Top => Action::Top(record::options(&given, ours)?),
        Command::Report => Action::Report(saved::report_options(&given)?),
        Command::Diff => Action::Diff(saved::diff_options(&given)?),
        Command::Launch => Action::Launch(launch::options(&given)?),
        Command::Idle => Action::Idle,
        Command::Help => unreachable!("it has been answered"),
    };
    let output = output(&given, &action)?;
    Ok(Parsed::Do { action, output, warning: doubtful_duration(&given) })
}

/// `record -d 5` records for 5 ms, as in `rocprof-attach`, and whoever types it most likely means seconds.
fn doubtful_duration(given: &Given) -> Option<String> {
    let records = matches!(given.command, Command::Record | Command::Top);
    let typed = given.values(Effect::Own(Own::Duration)).last().filter(|_| records)?;
    let count = decimal(typed.trim_ascii()).filter(|count| (1..=120).contains(count))?;
    Some(format!("-d {count} is {count} milliseconds; for seconds, write -d {count}s"))
}

fn output(given: &Given, action: &Action) -> Usage<OutputOptions> {
    let output = OutputOptions {
        json: given.has(Own::Json),
        verbose: given.has(Own::Verbose),
        quiet: given.has(Own::Quiet),
        streams_data: action.files().is_some_and(FileOptions::streams),
        is_only_progress: action.files().is_some() || given.command == Command::Idle,
    };
    if output.quiet && output.verbose {
        return Err("--quiet does not go with --verbose".into());
    }
    if output.json && output.streams_data {
        return Err("--json and --collect - both need standard output; --manifest puts the JSON in the stream".into());
    }
    Ok(output)
}

/// What to add to the message that `option` does not apply.
fn hint(option: &Opt, command: Command) -> &'static str {
    match (option.effect, command) {
        (_, Command::Launch) => "; the program's own options go after its name",
        (Effect::Own(_) | TRACE_FILE, _) => "",
        (_, Command::Record | Command::Top) => "; it is for the stock tool, which rocinject uses with no command",
        _ => "",
    }
}
