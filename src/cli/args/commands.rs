//! The commands, and what both the help and the manual say of them.

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Command {
    /// Attach, wait, detach.
    #[default]
    Run,
    Attach,
    Detach,
    List,
    Doctor,
    Idle,
    Record,
    Top,
    Launch,
    Help,
}

impl Command {
    /// What follows its name, and an example.
    pub fn usage(self) -> (&'static str, &'static str) {
        let selects = " [PID]... [OPTION]...";
        match self {
            Self::Run => (selects, "rocinject 1234 --kernel-trace -d 5s"),
            Self::Attach => (selects, "rocinject attach 1234 --kernel-trace -d 2m"),
            Self::Detach => (selects, "rocinject detach 1234 --collect ./prof"),
            Self::List => (selects, "rocinject list --match vllm"),
            Self::Doctor => (selects, "rocinject doctor --all --kernel-trace --output-directory /data/prof"),
            Self::Record => (selects, "rocinject record 1234 -d 5s -o trace.json"),
            Self::Top => (selects, "rocinject top --match vllm"),
            Self::Launch => (" [OPTION]... -- PROGRAM [ARGUMENT]...", "rocinject launch -- python train.py"),
            Self::Idle => ("", "rocinject idle"),
            Self::Help => (" [COMMAND]", "rocinject help record"),
        }
    }
}

pub const COMMANDS: [(&str, Command, &str); 9] = [
    ("record", Command::Record, "print the top kernels and calls, and write a trace; --keep now, --last after a hang"),
    ("top", Command::Top, "show those tables live"),
    ("launch", Command::Launch, "run the program after --, with the recorder dormant in it and its children"),
    ("attach", Command::Attach, "attach the stock tool, and return with profiling on"),
    ("detach", Command::Detach, "end a capture, from any process or container"),
    ("list", Command::List, "show the ROCm processes, and whether each can be attached or recorded"),
    ("doctor", Command::Doctor, "run every check that an attach would, and change nothing"),
    ("idle", Command::Idle, "sleep until a signal, to keep a sidecar with no shell running"),
    ("help", Command::Help, "show the options of one command, and an example"),
];

pub const SUMMARY: &str = "Profile a running ROCm process, with our own recorder or with ROCm's stock tool.";

pub const USAGE: &str = "rocinject [COMMAND] [PID]... [OPTION]...";

pub const WITHOUT_COMMAND: &str = "With no command, it attaches the stock tool, waits and detaches.";

pub const EXAMPLES: &str = "  rocinject list
  rocinject record 1234 -d 5s -o trace.json
  rocinject launch -- python train.py
  rocinject --match vllm --kernel-trace --hip-trace -d 5s --output-directory /data/prof
  rocinject attach 1234 --kernel-trace; rocinject detach 1234 --collect - > prof.tar
  rocinject record --slurm-job 42 --all-nodes -d 5s";

pub const EXIT_STATUS: &str = "0 success, 1 failure, 2 bad usage, 3 some processes failed and others worked.";
