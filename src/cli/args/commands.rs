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
}

pub const COMMANDS: [(&str, Command, &str); 5] = [
    ("attach", Command::Attach, "attach, and return with profiling on"),
    ("detach", Command::Detach, "end a capture, from any process or container"),
    ("list", Command::List, "show the ROCm processes, and whether each can be attached"),
    ("doctor", Command::Doctor, "run every check that an attach would, and change nothing"),
    ("idle", Command::Idle, "sleep until a signal, to keep a sidecar with no shell running"),
];

pub const SUMMARY: &str = "Attach ROCm's profiler to a running process that was started with ROCP_TOOL_ATTACH=1.";

pub const USAGE: &str = "rocinject [COMMAND] [OPTION]...";

pub const WITHOUT_COMMAND: &str = "With no command, it attaches, waits and detaches.";

pub const EXAMPLES: &str = "  rocinject list
  rocinject --match vllm --kernel-trace --hip-trace -d 5000 --output-directory /data/prof
  rocinject -p 1234 -t /path/tool.so -d 5000
  rocinject attach -p 1234 --kernel-trace; rocinject detach -p 1234 --collect .
  srun --jobid=42 --overlap -N2 -n2 --ntasks-per-node=1 rocinject --ranks 0,4-7 -r -d 5000";

pub const EXIT_STATUS: &str = "0 success, 1 failure, 2 bad usage, 3 some processes failed and others worked.";
