//! Why something was refused or failed: a stable code and a remedy for each cause.

macro_rules! causes {
    ($($name:ident $code:literal $remedy:literal)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Cause {
            $($name),*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The `cause` field of `--json`. A released code never changes.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code),*
                }
            }

            /// What the user can do about it.
            pub fn remedy(self) -> &'static str {
                match self {
                    $(Self::$name => $remedy),*
                }
            }
        }
    };
}

causes! {
    // Finding the process.
    NoProc "no_proc" "Mount it: mount -t proc proc /proc"
    ForeignProc "foreign_proc" "Mount a /proc of our own PID namespace (unshare --mount-proc, nsenter -m)"
    NoSuchProcess "no_such_process" "See `rocinject list`. From another container, share the target's PID \
        namespace (Docker: --pid=container:NAME; Kubernetes: shareProcessNamespace: true)"
    PidNamespace "pid_namespace" "Use the PID that it has here; `rocinject list` shows both"
    NotAProcess "not_a_process" "Give the PID of the process"
    Zombie "zombie" "Give the PID of a running process"
    OwnProcess "own_process" "Give the PID of the process to profile"
    NoMatch "no_match" "See `rocinject list` for what is visible from here"

    // Permission.
    CapabilityMissing "capability_missing" "Add CAP_SYS_PTRACE (Docker: --cap-add SYS_PTRACE; Kubernetes: \
        securityContext.capabilities.add: [SYS_PTRACE]), or run as the target's user"
    CapabilityLost "capability_lost" "Only root keeps a container's capabilities across exec: run as uid 0 \
        (Docker: --user 0; Kubernetes: runAsUser: 0) or as the target's user, or make it ambient"
    UidMismatch "uid_mismatch" "Run as the target's user (Docker: exec -u UID:GID; Kubernetes: runAsUser; \
        Slurm: srun as the job's owner), or with CAP_SYS_PTRACE"
    GidMismatch "gid_mismatch" "Run with the target's group (Docker: exec -u UID:GID; Kubernetes: \
        runAsGroup; Slurm: sg GROUP), or with CAP_SYS_PTRACE"
    Yama1 "yama_1" "Add CAP_SYS_PTRACE (Docker: --cap-add SYS_PTRACE; Kubernetes: capabilities.add; Slurm: ask \
        for `setcap cap_sys_ptrace=ep rocinject`), or have the target call prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)"
    Yama2 "yama_2" "Add CAP_SYS_PTRACE (Docker: --cap-add SYS_PTRACE; Kubernetes: capabilities.add; Slurm: ask \
        for `setcap cap_sys_ptrace=ep rocinject`)"
    Yama3 "yama_3" "Only a reboot lowers this level; profile from the start of the job instead"
    NotDumpable "not_dumpable" "Run with CAP_SYS_PTRACE (Docker: --cap-add SYS_PTRACE), or have the target call \
        prctl(PR_SET_DUMPABLE, 1)"
    PtraceFiltered "ptrace_filtered" "Use a seccomp profile that allows ptrace (Docker: --cap-add SYS_PTRACE; \
        Kubernetes: seccompProfile RuntimeDefault with SYS_PTRACE)"
    UserNamespace "user_namespace" "Run outside the container, or inside the same one (apptainer exec \
        instance://NAME; nsenter -t PID -U -m -p --preserve-credentials)"
    Denied "denied" "Look for a denial by AppArmor, SELinux or Landlock in the kernel's log"
    NotOwner "not_owner" "Run as the target's user, or as root"
    Setuid "setuid" "Remove the bit (chmod ug-s); `setcap cap_sys_ptrace=ep` is the safe way to pass Yama"
    AlreadyTraced "already_traced" "Detach the debugger or profiler, then try again"

    // The state of the process.
    Stopped "stopped" "Let it run (kill -CONT, scontrol resume), then try again"
    Frozen "frozen" "Thaw it (docker unpause, scontrol resume), then try again"
    Not64Bit "not_64_bit" "Only x86_64 processes can be profiled"
    ShadowStack "shadow_stack" "Start it without shadow stacks (GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK)"
    StrictSeccomp "strict_seccomp" "Start it without strict seccomp"
    SeccompFilter "seccomp_filter" "Run rocinject with CAP_SYS_ADMIN so that it can read the filter, or \
        add --force to accept the risk"
    NoSafeThread "no_safe_thread" "Try again when the process is less busy"
    Starved "starved" "Give it more CPU, or a longer --timeout; look at its cgroup's quota and at real-time threads"
    MalformedTarget "malformed_target" "Try again; if it is loading libraries, let it finish"
    NewerFormat "newer_format" "Use the newest rocinject that has been used on this process"

    // ROCm in the process.
    NotRocm "not_rocm" "Give the PID of a process that uses the GPU; see `rocinject list`"
    RocmTooOld "rocm_too_old" "Run the job on ROCm 7.1 or later"
    AttachNotEnabled "attach_not_enabled" "Use `rocinject record`, which needs no restart. Restart it with \
        ROCP_TOOL_ATTACH=1 only for the stock tool (Docker: -e; Kubernetes: env; Slurm: export it before srun), and \
        not on ROCm 7.2, where that can crash it"
    AttachSuppressed "attach_suppressed" "ROCm offers no attach to a process that starts with a profiling tool. Use \
        `rocinject record`, or restart it under `rocinject launch --stock-tool`"
    SdkInUse "sdk_in_use" "Use that profiler, or `rocinject record` with its default traces. For HSA calls, restart it \
        under `rocinject launch --hsa-trace`"
    RuntimeNotStarted "runtime_not_started" "Try again once it uses the GPU. If it already does, its ROCm lacks \
        librocprofiler-sdk-attach.so, as PyTorch's own wheels do"
    RuntimeStarting "runtime_starting" "Try again in a moment"
    SecureTarget "secure_target" "Restart it from a program that is not setuid or setgid, and has no file capability"
    ForkOnly "fork_only" "Attach to its parent, which holds the GPU"
    AmbiguousRocm "ambiguous_rocm" "Restart it with one ROCm install on its library path"
    NoAgent "no_agent" "Let it have a /proc, and run code from a memfd or from /tmp. --force goes on without the \
        agent where it can, and the tool may then end the job later"
    AlreadyAttached "already_attached" "End that capture first with `rocinject detach`"
    NotAttached "not_attached" "See `rocinject list` for what is attached"
    Busy "busy" "Wait for that call to finish; `rocinject list` shows when it has"

    // The tool and its settings.
    ToolMissing "tool_missing" "Give the path of the tool as the target sees it"
    ToolNotVisible "tool_not_visible" "Add --send-tool to deliver it into the target"
    ToolUnreadable "tool_unreadable" "Let the target's user read and map it, or add --send-tool"
    ToolInvalid "tool_invalid" "Give a shared library built for the target's system; ROCm aborts on any other"
    ToolDependency "tool_dependency" "Install it where the target's loader looks, or link it into the tool; \
        ROCm aborts on a tool that it cannot load"
    ToolChanged "tool_changed" "ROCm keeps its first tool for the life of the process: give that one, or none"
    NoSdk "no_sdk" "Install rocprofiler-sdk beside the target's ROCm, which aborts without it"
    NoStockTool "no_stock_tool" "Install rocprofiler-sdk beside the target's ROCm, or name a tool with -t"
    BadSetting "bad_setting" "Correct or unset it; the tool would abort the target"
    SettingsChanged "settings_changed" "Repeat the earlier options, or give none; the tool aborts the target \
        on a change"
    NeedsForce "needs_force" "Try it on a job that you can lose, and then add --force to accept the risk"
    NothingToTrace "nothing_to_trace" "Add an option such as --kernel-trace, --hip-trace or --pmc"
    BadOutput "bad_output" "Give an --output-directory that the target's user can write; the tool would abort \
        the target"
    CodeUnmapped "code_unmapped" "Have it keep what it gives to hipModuleLoadData, or use `rocinject record`"
    BadSpill "bad_spill" "Make room in its working directory, or name another in ROCPROF_TMPDIR before its first \
        capture; the tool would abort the target"
    NoDescriptors "no_descriptors" "Raise its limit (prlimit --pid PID --nofile=N:); the tool would abort the target"
    OutputLost "output_lost" "Make room or give another --output-directory, and capture again"
    CollectFailed "collect_failed" "The files are still where the target wrote them"
    RemoveFailed "remove_failed" "Delete it as the target's user, or give an --output-directory that rocinject's user \
        may delete in too"

    // The recorder.
    NoHip "no_hip" "Try again once it has loaded HIP. For a program that uses HSA alone, add --hsa-trace"
    HipUnsupported "hip_unsupported" "Use a newer rocinject. On ROCm 7.13 or later, you can instead restart it with \
        ROCP_TOOL_ATTACH=1 so that rocprofiler-sdk can record it"
    LoadFailed "load_failed" "Give it a /tmp or a /dev/shm from which it may run code, or restart it under \
        `rocinject launch --keep`"
    NoRoom "no_room" "Raise that limit, or record fewer processes at once"
    SdkUnsafe "sdk_unsafe" "Run the job on another version of ROCm, or add --force to accept the risk"
    SdkUnsupported "sdk_unsupported" "Run the job on ROCm 7.0 or later, or use the stock tool"
    RecorderLoaded "recorder_loaded" "Use `rocinject record`. For the stock tool, restart it, and record no HSA calls \
        in it"
    AlreadyRecording "already_recording" "Read it with `rocinject record --last`, or end it with `rocinject detach`"
    NotRecording "not_recording" "Start a ring first with `rocinject record --keep`"
    RecorderSilent "recorder_silent" "See whether the process is stopped or frozen"
    RecorderDamaged "recorder_damaged" "Look for a stray write in the job; what was read before is kept"
    ReaderStalled "reader_stalled" "Keep rocinject running and its output flowing, or use `rocinject record --keep`"
    TraceFailed "trace_failed" "Give -o a new file where there is room, or - for standard output"
    BadTrace "bad_trace" "Give a trace that `rocinject record` wrote"
    IncompleteTrace "incomplete_trace" "Copy the whole file, or record again"
    NoLibraryPlace "no_library_place" "Give a --library-directory that every process of the job can read"
    LaunchFailed "launch_failed" "Give a program that is on the PATH, or its path"

    // A whole job.
    SlurmFailed "slurm_failed" "Give the number of a running job, as `squeue --me --format=%A` shows it, where \
        Slurm's commands are on the PATH"
    NodeFailed "node_failed" "See what srun said of it, and `sinfo -R`"

    // The call.
    RocmError "rocm_error" "The target's standard error may say more"
    Timeout "timeout" "See the outcome with `rocinject list`, and end a capture with `rocinject detach`"
    Interrupted "interrupted" "See the outcome with `rocinject list`, and end a capture with `rocinject detach`"
    TargetExited "target_exited" "There is nothing left to detach"
    TargetExeced "target_execed" "Attach again once the new program uses the GPU"
    TargetCrashed "target_crashed" "The target's standard error or core dump may say why"
    Incomplete "incomplete" "Look for a full disk or quota, or a kill while it wrote; its standard error may say more"
    TooLate "too_late" "Give a --start-at that leaves time for the step to start, and check the clocks"
    Limit "limit" "Do less at once"
    System "system" "Run with -v to see each step"
}

impl Cause {
    /// Whether the same request may well succeed a moment later.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Busy | Self::AlreadyTraced | Self::NoSafeThread | Self::RuntimeStarting | Self::MalformedTarget
        )
    }

    /// Whether a detach that failed with this cause leaves no capture running.
    pub fn ends_capture(self) -> bool {
        use Cause::*;
        matches!(self, NoSuchProcess | Zombie | TargetExited | TargetExeced | TargetCrashed | NotAttached | OutputLost)
    }

    /// Whether the kernel keeps us out of the process.
    pub fn is_denial(self) -> bool {
        use Cause::*;
        matches!(
            self,
            CapabilityMissing
                | CapabilityLost
                | UidMismatch
                | GidMismatch
                | Yama1
                | Yama2
                | Yama3
                | NotDumpable
                | PtraceFiltered
                | UserNamespace
                | Denied
                | NotOwner
        )
    }

    /// Whether the process is no candidate at all, like a shell in a tree, rather than a failure.
    pub fn is_non_candidate(self) -> bool {
        use Cause::*;
        matches!(
            self,
            NoSuchProcess
                | Zombie
                | OwnProcess
                | Not64Bit
                | NotRocm
                | NoHip
                | RocmTooOld
                | AttachNotEnabled
                | AttachSuppressed
                | RuntimeNotStarted
                | ForkOnly
                | NotAttached
                | NotRecording
                | RecorderLoaded
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_is_its_own_and_is_documented() {
        let manual = include_str!("../../../docs/troubleshooting.md");
        for cause in Cause::ALL {
            assert!(manual.contains(&format!("`{}`", cause.code())), "{cause:?} is not in the manual");
            assert_eq!(Cause::ALL.iter().filter(|other| other.code() == cause.code()).count(), 1, "{cause:?}");
        }
    }
}
