//! The commands in the README and the how-to pages, run from the pages' own text.
//!
//! `srun` is Slurm's. `docker` and `kubectl` are played by `engine.py`, with real containers.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::container::App;
use super::slurm::Cluster;
use super::{FIXTURES, install, line, sh, staged, user};
use crate::support::{Host, Launch, Rocm};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const PAGES: [&str; 4] = ["README.md", "docs/stock-tool.md", "docs/containers.md", "docs/slurm.md"];
/// All that is changed in the text: times are shorter, and one directory is not at the top.
const EDITS: [(&str, &str); 5] = [
    ("-d 5000", "-d 500"),
    ("-d 5s", "-d 500"),
    ("--every 10m", "--every 1s"),
    ("+ 10))", "+ 5))"),
    (" /data/", " /run/data/"),
];

const SPINNING_JOB: &str = "/opt/rocm/bin/job --spin";
/// One that the spinning job runs.
const KERNEL: &str = "add_offset(int*, int)";

#[derive(PartialEq)]
pub enum Place {
    Local,
    Container,
    Cluster,
    Apptainer,
}

/// The blocks of code, fenced or indented, that run rocinject in `place`.
pub fn blocks(place: Place) -> Vec<String> {
    let mut blocks = Vec::new();
    for page in PAGES.map(|page| fs::read_to_string(format!("{CHECKOUT}/{page}")).unwrap()) {
        for (index, part) in page.split("\n```").enumerate() {
            match index % 2 {
                0 => blocks.extend(part.split("\n\n").filter(|text| text.starts_with("    ")).map(String::from)),
                _ => blocks.extend(part.strip_prefix("sh\n").map(String::from)),
            }
        }
    }
    let place_of = |block: &String| {
        let runs = |program: &str| block.split([' ', '\n', '"']).any(|word| word == program);
        match () {
            () if runs("srun") || runs("--all-nodes") => Some(Place::Cluster),
            () if runs("apptainer") => Some(Place::Apptainer),
            () if runs("docker") || runs("kubectl") => Some(Place::Container),
            () => block.lines().any(|line| line.trim().starts_with("rocinject ")).then_some(Place::Local),
        }
    };
    blocks.retain(|block| place_of(block).as_ref() == Some(&place));
    assert!(blocks.len() >= if place == Place::Apptainer { 1 } else { 2 }, "{blocks:?}");
    blocks.iter().map(|block| EDITS.iter().fold(block.clone(), |text, (old, new)| text.replace(old, new))).collect()
}

/// Runs `block` in a new directory that looks like a checkout. Returns what it printed or put in `*.jsonl`.
#[track_caller]
fn run(block: &str, shell: &mut Command) -> String {
    let directory = sh(
        r#"cd "$(mktemp -d -p /run)"; chmod 777 .; mkdir -p target/release bin; cp -r "$1/deploy" .
        cp /run/rocinject .; cp rocinject bin; cp rocinject target/release; ln -s /bin/true bin/cargo
        ln -s /bin/true bin/python
        ln -s "$2/engine.py" bin/docker; ln -s docker bin/kubectl; printf %s "$PWD""#,
        &[CHECKOUT, FIXTURES],
    );
    let path = format!("{directory}/bin:{}", std::env::var("PATH").unwrap());
    let ran = shell.args(["-euc", block]).current_dir(&directory).env("PATH", path).run().succeeds();
    ran.stdout + &ran.stderr + &sh(r#"cat "$1"/*.jsonl 2>/dev/null || true"#, &[&directory])
}

fn records(block: &str) -> bool {
    block.contains("rocinject record")
}

#[track_caller]
pub fn assert_captured(block: &str, output: &str) {
    let captures = ["-trace", " -r "].iter().any(|option| block.contains(option));
    assert!(!captures || output.contains("_results.db") || output.contains("_trace.csv"), "{block}\n{output}");
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn beside_a_server() {
    staged(&[], || {
        let (recordings, captures): (Vec<_>, Vec<_>) =
            blocks(Place::Local).into_iter().partition(|block| records(block));
        for block in recordings {
            let mut server = Host::start(line(&Rocm::current().path("bin/job")).arg0("vllm serve").arg("--spin"));
            let output = run(&block.replace("4121", &server.id()), line("sh").env("XDG_CACHE_HOME", "/run"));
            assert!(output.contains(KERNEL), "{block}\n{output}");
            server.finish().succeeds();
        }
        for block in captures {
            let workers =
                ["--worker", "RANK=0 --title VLLM::Worker_TP0", "--worker", "RANK=1 --title VLLM::Worker_TP1"];
            let mut server = Host::with(&[&["--no-rocm", "--title", "vllm serve"][..], &workers].concat());
            let output = run(&block.replace("4121", &server.child().to_string()), &mut line("sh"));
            assert_captured(&block, &output);
            server.finish().succeeds();
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn in_and_beside_a_container() {
    staged(&["crun", "python3"], || {
        for (index, block) in blocks(Place::Container).iter().enumerate() {
            let app = App::container(&Rocm::current()).volume(&format!("tmp{index}"), "/tmp");
            let app = app.volume(&format!("traces{index}"), "/traces");
            let mut app =
                if records(block) { app.with_variables(&[]).start_program(SPINNING_JOB) } else { app.start() };
            let mut shell = line("sh");
            shell.env("APP", &app.name).env("APP_PID", app.outer_pid.to_string());
            let output = run(block, shell.env("SIDECAR", app.neighbour(0).config.to_string()));
            assert_captured(block, &output);
            assert!(!records(block) || output.contains(KERNEL), "{block}\n{output}");
            app.host.ask(if records(block) { "rest" } else { "ping" });
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn outside_and_inside_an_apptainer_instance() {
    const BIN: &str = "/var/cache/rocinject/apptainer/bin";
    staged(&[&format!("{BIN}/apptainer"), "busybox", "setpriv"], || {
        let prepare = r#"cd "$1"; mkdir -p bin etc proc dev sys tmp var/tmp /run/home; cp "$(command -v busybox)" bin/sh
            chown -R 65534:65534 . /run/home"#;
        let root = App::container(&Rocm::current()).root;
        sh(prepare, &[&root]);
        let as_user = |words: &str| {
            let mut command = line(&format!("{} {words}", user(65534)));
            let variables = ["HOME", "APPTAINER_HOME", "APPTAINER_CONFIGDIR", "APPTAINER_CACHEDIR", "APPTAINER_TMPDIR"];
            command.envs(variables.map(|name| (name, "/run/home"))).current_dir("/run/home");
            command.env("PATH", format!("{BIN}:{}", std::env::var("PATH").unwrap()));
            command
        };
        as_user(&format!("apptainer build --sandbox image {root}")).run().succeeds();
        as_user("apptainer instance start image job").run().succeeds();
        let mut job = Host::start(&mut as_user(&format!("apptainer exec instance://job {SPINNING_JOB}")));
        for block in blocks(Place::Apptainer) {
            let ran = as_user("sh -euc").arg(block.replace("cp rocinject", "cp /run/rocinject")).run().succeeds();
            assert_eq!(ran.stdout.matches("ui.perfetto.dev").count(), 2, "{ran}");
        }
        for trace in ["outside", "inside"] {
            assert!(fs::read_to_string(format!("/run/home/{trace}.json")).unwrap().contains(KERNEL), "{trace}");
        }
        job.ask("rest");
    });
}

/// Here `kubectl exec` is Podman's, in the pod that it has made from the manifest.
#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn in_the_manifests_own_pod() {
    staged(&["podman", "catatonit", "crun", "busybox"], || {
        let root = App::container(&Rocm::current()).root;
        let exec = "kubectl exec POD -c rocinject --";
        let blocks: Vec<_> = blocks(Place::Container).into_iter().filter(|block| block.starts_with(exec)).collect();
        let block = blocks.join("\n");
        let script = format!(
            "{FIXTURES}/podman.sh {CHECKOUT} {root}
            export CONTAINERS_CONF=/run/containers.conf STORAGE_DRIVER=vfs
            until podman logs profiled-app | grep ready; do sleep 0.1; done
            podman top profiled-rocinject seccomp capeff args
            {}",
            block.replace(exec, "podman exec profiled-rocinject")
        );
        let output = run(&script, &mut line("unshare --net sh"));
        assert_captured(&block, &output);
        assert!(output.contains(KERNEL), "{output}");
        let is_confined = |line: &str| line.split_whitespace().eq(["filter", "SYS_PTRACE", "/rocinject", "idle"]);
        assert!(output.lines().any(is_confined), "{output}");
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn on_a_cluster_from_outside_and_inside_the_allocation() {
    staged(&["slurmctld", "slurmd", "srun", "munged", "ip", "setpriv"], || {
        install(&Rocm::current());
        let cluster = Cluster::start(42);
        let mut job = cluster.login("salloc -N2 -n8 --overcommit sh").env("ROCP_TOOL_ATTACH", "1").start();
        job.send("env | sed -n 's/^SLURM_/variable &/p'; echo listed");
        job.expect("listed");
        let variables: Vec<String> = job.lines("variable").iter().map(|line| line.value()).collect();
        for block in blocks(Place::Cluster) {
            // Each block has its own trace options, and so needs new processes.
            job.send("rm -f silence; mkfifo silence; srun /run/rocm/bin/job <>silence & step=$!");
            (0..8).for_each(|_| drop(job.expect("ready")));
            for variables in [&[], &variables[..]] {
                let mut shell = cluster.login("sh");
                shell.env("USER", "nobody").envs(variables.iter().map(|variable| variable.split_once('=').unwrap()));
                assert_captured(&block, &run(&block, &mut shell));
            }
            job.send("kill $step; wait; echo ended");
            job.expect("ended");
        }
    });
}
