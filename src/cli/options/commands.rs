//! The commands, and what both the help and the manual say of them.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// No command was given: attach the stock tool, wait, detach.
    Run,
    Attach,
    Detach,
    List,
    Doctor,
    Idle,
    Record,
    Top,
    Dump,
    Report,
    Diff,
    Launch,
    Help,
}

/// What a command takes besides its options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    Pids,
    /// PIDs, or after `--` a program and its arguments.
    PidsOrProgram,
    /// The first word starts a program and its arguments.
    Program,
    Words,
}

pub struct About {
    pub name: &'static str,
    pub command: Command,
    pub help: &'static str,
    pub operands: Operands,
    /// What follows its name.
    pub usage: &'static str,
    pub example: &'static str,
}

impl Command {
    pub fn named(word: &[u8]) -> Option<Self> {
        COMMANDS.iter().find(|about| about.name.as_bytes() == word).map(|about| about.command)
    }

    pub fn about(self) -> &'static About {
        COMMANDS.iter().find(|about| about.command == self).unwrap_or(&NO_COMMAND)
    }
}

/// A command that selects processes.
const fn selecting(name: &'static str, command: Command, help: &'static str, example: &'static str) -> About {
    About { name, command, help, operands: Operands::Pids, usage: " [PID]... [OPTION]...", example }
}

const NO_COMMAND: About = selecting("", Command::Run, WITHOUT_COMMAND, "rocinject 1234 --kernel-trace -d 5s");

pub const COMMANDS: &[About] = &[
    About {
        name: "record",
        command: Command::Record,
        help: "print the top kernels and calls, and write a trace; --keep now, --last after a hang",
        operands: Operands::PidsOrProgram,
        usage: " [PID]... [OPTION]... [-- PROGRAM [ARGUMENT]...]",
        example: "rocinject record 1234 -d 5s -o trace.json",
    },
    selecting("top", Command::Top, "show those tables live", "rocinject top --match vllm"),
    selecting(
        "dump",
        Command::Dump,
        "show where each rank is: Python and native stacks, and GPU queues",
        "rocinject dump --slurm-job 42 --all-nodes",
    ),
    About {
        name: "report",
        command: Command::Report,
        help: "print the tables of a saved trace, which may be gzipped",
        operands: Operands::Words,
        usage: " FILE [OPTION]...",
        example: "rocinject report trace.json.gz --top 20",
    },
    About {
        name: "diff",
        command: Command::Diff,
        help: "list what changed between two saved traces, the largest effect first",
        operands: Operands::Words,
        usage: " OLD NEW [OPTION]...",
        example: "rocinject diff before.json after.json --fail-over 5%",
    },
    About {
        name: "launch",
        command: Command::Launch,
        help: "run the program after --; with --keep, a ring runs in it and its children from the start",
        operands: Operands::Program,
        usage: " [OPTION]... -- PROGRAM [ARGUMENT]...",
        example: "rocinject launch --keep -- python train.py",
    },
    selecting(
        "attach",
        Command::Attach,
        "attach the stock tool, and return with profiling on",
        "rocinject attach 1234 --kernel-trace -d 2m",
    ),
    selecting(
        "detach",
        Command::Detach,
        "end a capture, from any process or container",
        "rocinject detach 1234 --collect ./prof",
    ),
    selecting(
        "list",
        Command::List,
        "show the ROCm processes, and whether each can be attached or recorded",
        "rocinject list --match vllm",
    ),
    selecting(
        "doctor",
        Command::Doctor,
        "say whether a process can be recorded or attached, and change nothing",
        "rocinject doctor --all --kernel-trace --output-directory /data/prof",
    ),
    About {
        name: "idle",
        command: Command::Idle,
        help: "sleep until a signal, to keep a sidecar with no shell running",
        operands: Operands::Pids,
        usage: "",
        example: "rocinject idle",
    },
    About {
        name: "help",
        command: Command::Help,
        help: "show the options of one command, and an example",
        operands: Operands::Words,
        usage: " [COMMAND]",
        example: "rocinject help record",
    },
];

pub const SUMMARY: &str = "Say why a running ROCm job is slow or stuck, and leave it as it was.";

pub const USAGE: &str = "rocinject [COMMAND] [PID]... [OPTION]...";

pub const WITHOUT_COMMAND: &str =
    "With no command, it attaches the stock tool, which is ROCm's own profiler, waits and detaches.";

pub const EXAMPLES: &str = "  rocinject list
  rocinject record 1234 -d 5s -o trace.json    or: rocinject record -- python train.py
  rocinject --match vllm --kernel-trace --hip-trace -d 5s --output-directory /data/prof
  rocinject record --slurm-job 42 --all-nodes -d 5s";

pub const EXIT_STATUS: &str = "0 success, 1 failure, 2 bad usage, 3 some processes failed and others worked,\n\
    4 --fail-on or --fail-over was met.";
