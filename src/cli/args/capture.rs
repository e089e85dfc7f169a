//! The options of a capture with the stock tool: which need each other, and which do not go together.

use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::tool;

use super::given::{Given, inherited};
use super::selectors;
use crate::options::capture::{CaptureMode, CaptureOptions, DetachOptions, FileOptions, Rounds};
use crate::options::output_name;
use crate::options::table::Own;
use crate::options::values::{self, Usage};

/// An option, or with a dash at its end each that starts so, and what it needs.
const NEEDS: [(&str, &str); 5] = [
    ("remove-originals", "collect"),
    ("count", "every"),
    ("keep-last", "every"),
    ("spm-sample-", "spm"),
    ("spm", "spm-sample-interval"),
];

const CONFLICTS: [(&str, &str); 2] = [("att-activity", "att-perfcounters"), ("att-activity", "att-perfcounter-ctrl")];

pub fn options(mode: CaptureMode, given: &Given, ours: &Environment) -> Usage<CaptureOptions> {
    let tool = given.last(Own::Tool, |path| values::filled("the tool path", path))?;
    let mut options = CaptureOptions {
        mode,
        timing: selectors::timing(given)?,
        dry_run: given.has(Own::DryRun),
        tool: tool.or_else(|| tool::requested(ours).map(<[u8]>::to_vec)),
        send_tool: given.has(Own::SendTool),
        keep_handlers: given.has(Own::KeepHandlers),
        no_agent: given.has(Own::NoAgent),
        force: given.has(Own::Force),
        variables: given.variables()?,
        files: files(given)?,
        rounds: Rounds {
            every: given.last(Own::Every, values::period)?,
            count: given.last(Own::Count, values::count)?,
        },
        selectors: selectors::of(given, ours)?,
    };
    if mode == CaptureMode::Run && options.timing.duration.is_none() {
        options.timing.duration = inherited(ours, "ROCPROF_ATTACH_DURATION", values::duration)?;
    }
    if options.selectors.all_nodes_of.is_some() && !options.only_checks() {
        check_all_nodes(given, &options.files)?;
        if mode == CaptureMode::Run && options.timing.duration.is_none() {
            return Err("a capture on --all-nodes needs -d, so that it ends even if Slurm kills the step".into());
        }
    }
    if options.send_tool && options.tool.is_none() {
        return Err("--send-tool needs the tool to send: give -t PATH".into());
    }
    options.variables.finish()?;
    check_pairs(given)?;
    check_rounds(&options)?;
    Ok(options)
}

pub fn detach_options(given: &Given, ours: &Environment) -> Usage<DetachOptions> {
    let options = DetachOptions {
        timing: selectors::timing(given)?,
        files: files(given)?,
        if_attached: given.has(Own::IfAttached),
        selectors: selectors::of(given, ours)?,
    };
    if options.selectors.all_nodes_of.is_some() {
        check_all_nodes(given, &options.files)?;
    }
    check_pairs(given)?;
    Ok(options)
}

fn files(given: &Given) -> Usage<FileOptions> {
    let collect = given.last(Own::Collect, |path| values::path("collect", "the directory to collect into", path))?;
    collect.as_deref().map(output_name::check_directory).transpose()?;
    Ok(FileOptions {
        collect,
        removes_originals: given.has(Own::RemoveOriginals),
        writes_manifest: given.has(Own::Manifest),
        keep_last: given.last(Own::KeepLast, values::count)?,
    })
}

/// Refuses what has no meaning on many nodes.
fn check_all_nodes(given: &Given, files: &FileOptions) -> Usage<()> {
    let refusals = [
        (files.streams(), "--collect - does not go with --all-nodes; give it a directory"),
        (given.has(Own::Every), "--every does not go with --all-nodes"),
        (files.removes_originals, "--remove-originals does not go with --all-nodes"),
    ];
    refusals.iter().find(|(holds, _)| *holds).map_or(Ok(()), |&(_, message)| Err(message.into()))
}

fn check_pairs(given: &Given) -> Usage<()> {
    let find = |name: &str| {
        let mut longs = given.options().map(|option| option.long);
        longs.find(|long| *long == name || (name.ends_with('-') && long.starts_with(name)))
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
    Ok(())
}

fn check_rounds(options: &CaptureOptions) -> Usage<()> {
    let files = &options.files;
    if files.streams() && files.removes_originals && files.keep_last.is_some() {
        return Err("--keep-last has nothing to keep, with --collect - and --remove-originals".into());
    }
    match (options.rounds.every, options.timing.duration) {
        (Some(_), None) if options.mode == CaptureMode::Run => {
            Err("--every needs the length of each capture: give -d".into())
        }
        (Some(every), Some(duration)) if every <= duration => Err("--every must be longer than -d".into()),
        _ => Ok(()),
    }
}
