//! Which options `record`, `top` and `launch` take, and which of them go together.

use super::Arguments;
use super::commands::Command;
use super::options::{self, Effect, Opt, Own};
use super::values::Usage;
use crate::record::wish;

pub const TRACE_FILE: Effect = Effect::Value("OUTPUT_FILE_NAME");
const MANGLED: Effect = Effect::Clear("DEMANGLE_KERNELS");

pub fn applies(option: &Opt, command: Command) -> bool {
    use Own::*;
    match (option.effect, command) {
        (effect, Command::Launch) => matches!(effect, Effect::Own(StockTool | LibraryDirectory)),
        (Effect::Own(Pid | Match | All | AllNodes | SlurmJob | Ranks | Children | Json | Verbose), _) => true,
        (Effect::Own(Duration | StartAt | Timeout | RingSize) | MANGLED, _) => true,
        (Effect::Own(Keep | Last | DryRun) | TRACE_FILE, _) => command == Command::Record,
        _ => is_trace(option),
    }
}

/// Whether it switches a trace that the recorder has. Of a group, the other traces are left out.
fn is_trace(option: &Opt) -> bool {
    match option.effect {
        Effect::Switch(variables) => wish::knows(variables),
        Effect::Group(members) => members.split_whitespace().filter_map(options::by_long).any(is_trace),
        _ => false,
    }
}

/// What to add to the message that `option` does not apply.
pub fn hint(option: &Opt, command: Command) -> &'static str {
    match (option.effect, command) {
        (_, Command::Launch) => "; the program's own options go after its name",
        (Effect::Own(_) | TRACE_FILE, _) => "",
        (_, Command::Record | Command::Top) => "; it is for the stock tool, which rocinject uses with no command",
        _ => "",
    }
}

pub fn check(arguments: &mut Arguments, given: &[&Opt]) -> Usage<()> {
    let (wish, launch) = (&mut arguments.recording, &arguments.launch);
    match arguments.command {
        Command::Launch if launch.words.is_empty() && launch.directory.is_none() => {
            return Err("launch needs a program: rocinject launch -- PROGRAM [ARGUMENT]...".into());
        }
        Command::Record | Command::Top => {}
        _ => return Ok(()),
    }
    for option in given {
        let is = |owns: &[Own]| owns.iter().any(|&own| option.effect == Effect::Own(own));
        if wish.reads_last
            && (is(&[Own::Keep, Own::Duration, Own::StartAt, Own::RingSize, Own::DryRun]) || is_trace(option))
        {
            return Err(format!("--{} does not go with --last, which reads the ring as it is", option.long));
        }
        if wish.keeps && (is(&[Own::Duration]) || matches!(option.effect, TRACE_FILE | MANGLED)) {
            return Err(format!("--{} does not go with --keep, which only starts the ring", option.long));
        }
    }
    if arguments.json && wish.file.as_deref() == Some(b"-") {
        return Err("--json and -o - both need standard output".into());
    }
    let state_of = arguments.variables.switched();
    (wish.domains, wish.demangles) = (wish::domains(&state_of)?, state_of("DEMANGLE_KERNELS") != Some(false));
    Ok(())
}
