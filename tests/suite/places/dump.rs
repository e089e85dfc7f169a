//! `dump` from a sidecar, and the manual's hung Slurm job.

use std::fs;

use super::slurm::Cluster;
use super::{Attacher, ROCINJECT, WITH_PTRACE, install, line, sh, staged, user};
use crate::queues::ROCR;
use crate::stacks::{FIXTURES, PYTHON, functions, thread, wait_for_scenes};
use crate::support::{Launch, Rocm, fixture, state, wait_until};

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn from_a_sidecar_that_has_only_cap_sys_ptrace() {
    staged(&["setpriv", PYTHON], || {
        sh("cp \"$1\" /run/waits; cp \"$2/compiled.py\" /run", &[&fixture("cc", "stacks/waits.c", &[]), FIXTURES]);
        let sidecar = format!("{} {WITH_PTRACE}", user(2000));

        let mut python = line(&format!("{} {PYTHON} /run/compiled.py", user(1000))).start();
        python.expect("in first");
        wait_until("it waits for input", || state(python.pid()) == 'S');
        let dump = sidecar.reports(&format!("dump -p {}", python.pid()), "dumped");
        assert_eq!(functions(&dump["threads"][0], "python"), ["first", "<module>"]);
        assert_eq!(functions(&dump["threads"][0], "native")[0], "read");

        let mut waits = line(&format!("{} /run/waits lock spin epoll write vfork", user(1000))).start();
        waits.expect("ready");
        wait_for_scenes(waits.pid());
        let dump = sidecar.reports(&format!("dump -p {} --attach-children=no", waits.pid()), "dumped");
        for (name, is_unwound) in [("lock", true), ("spin", true), ("epoll", false), ("write", false), ("vfork", false)]
        {
            let thread = thread(&dump, "name", name);
            assert_eq!(functions(thread, "native").contains(&"run_scene"), is_unwound, "{thread}");
            assert_eq!(thread["system_call"].is_null(), name == "spin", "{thread}");
        }
        assert!(dump["warnings"][0].as_str().unwrap().contains("3 of its threads"), "{dump}");
        waits.send("");
        waits.expect("disturbances 0");

        let denied = user(2000).command(&format!("dump -p {}", python.pid())).run().exits(1);
        assert_eq!(denied.stderr_has("CAP_SYS_PTRACE").stdout, "");
    });
}

/// The section's first two blocks are a command and what it prints.
#[test]
#[ignore = "starts a Slurm cluster"]
fn the_manuals_command_names_the_rank_that_skipped_a_collective() {
    staged(&["slurmctld", "slurmd", "srun", "munged", "ip", "setpriv", PYTHON], || {
        let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/analysis.md")).unwrap();
        let blocks: Vec<_> = page.split_once("## The job has hung").unwrap().1.split("```").collect();
        let (typed, printed) = (blocks[1].strip_prefix("sh\n").unwrap(), blocks[3].strip_prefix("text\n").unwrap());

        install(&Rocm::current());
        let prepare = r#"mkdir /run/job; cd /run/job; cp "$1"/*.py "$2" .; cat >rank <<'END'
kernel=ncclDevKernel_Generic_1
[ "$SLURM_PROCID" = 5 ] || export LD_PRELOAD=/run/job/libhsa-runtime64.so.1 GPU_KERNEL=$kernel GPU_SECOND_KERNEL=$kernel
LD_LIBRARY_PATH=/run/rocm/lib exec /usr/bin/python3 /run/job/train.py 5
END"#;
        sh(prepare, &[FIXTURES, &ROCR]);
        let cluster = Cluster::start(42);
        let _job = cluster.login("srun -N2 -n8 --overcommit sh /run/job/rank").start();
        let run =
            |script: &str| cluster.login("sh -c").arg(script.replace("rocinject ", &format!("{ROCINJECT} "))).run();
        let mut last = String::new();
        wait_until("every rank has hung", || {
            let now = run(typed).stdout;
            now.contains("ranks 0-4,6-7") && now == std::mem::replace(&mut last, now.clone())
        });
        assert_eq!(run(typed).succeeds().stdout, printed);

        sh("chmod 777 /run/local", &[]);
        let recorded = run(&typed.replace("dump", "record -d 200ms -o /run/local/hung.json"));
        for ran in [recorded, run("rocinject report /run/local/hung.json").succeeds()] {
            printed.lines().fold(ran, |ran, line| ran.stdout_has(line));
        }
    });
}
