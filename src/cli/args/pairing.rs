//! Which options of a stock capture need each other, and which do not go together.

use super::Arguments;
use super::commands::Command;
use super::options::Opt;
use super::values::Usage;

/// An option, or with a dash at its end each that starts so, and what it needs.
const NEEDS: [(&str, &str); 5] = [
    ("remove-originals", "collect"),
    ("count", "every"),
    ("keep-last", "every"),
    ("spm-sample-", "spm"),
    ("spm", "spm-sample-interval"),
];

const CONFLICTS: [(&str, &str); 3] =
    [("quiet", "verbose"), ("att-activity", "att-perfcounters"), ("att-activity", "att-perfcounter-ctrl")];

pub fn check(arguments: &Arguments, given: &[&Opt]) -> Usage<()> {
    let find = |name: &str| {
        given
            .iter()
            .map(|option| option.long)
            .find(|long| *long == name || (name.ends_with('-') && long.starts_with(name)))
    };
    for (name, needed) in NEEDS {
        if let (Some(long), None) = (find(name), find(needed)) {
            return Err(format!("--{long} needs --{needed}"));
        }
    }
    if let Some((first, second)) = CONFLICTS.iter().find(|(first, second)| find(first).and(find(second)).is_some()) {
        return Err(format!("--{first} does not go with --{second}"));
    }
    if let (Some(long), None) = (find("att-"), find("att").or(find("advanced-thread-trace"))) {
        return Err(format!("--{long} needs --att"));
    }
    if arguments.json && arguments.streams() {
        return Err("--json and --collect - both need standard output; --manifest puts the JSON in the stream".into());
    }
    if arguments.streams() && arguments.handling.removes_originals && find("keep-last").is_some() {
        return Err("--keep-last has nothing to keep, with --collect - and --remove-originals".into());
    }
    match (arguments.rounds.every, arguments.duration) {
        (Some(_), None) if arguments.command == Command::Run => {
            Err("--every needs the length of each capture: give -d".into())
        }
        (Some(every), Some(duration)) if every <= duration => Err("--every must be longer than -d".into()),
        _ => Ok(()),
    }
}
