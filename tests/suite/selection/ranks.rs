//! Which rank each worker is, where launchers leave more than one answer.

use serde_json::{Value, json};

use super::{about, cli, host_with};
use crate::support::{Launch, Rocm, command, in_pid_namespace};

fn ranks_of(pids: impl IntoIterator<Item = u32>) -> Value {
    // Each is asked about alone: a rank must not depend on what else is selected.
    let rank = |pid| about(&cli(&format!("list --json -p {pid}")).run().succeeds(), pid)["rank"].clone();
    pids.into_iter().map(rank).collect()
}

/// The ranks of the workers that a server with `variables` starts.
fn ranks_of_workers(variables: &str, workers: &[&str]) -> Value {
    let options: Vec<_> =
        ["--no-rocm"].into_iter().chain(workers.iter().flat_map(|worker| ["--worker", worker])).collect();
    let mut server = host_with(variables, &options);
    ranks_of(workers.iter().map(|_| server.child()).collect::<Vec<_>>())
}

#[test]
fn a_variable_that_all_workers_inherit_gives_way() {
    in_pid_namespace(|| {
        let titled = ["--title VLLM::Worker_TP1", "--title VLLM::Worker_TP0"];
        for inherited in ["", "SLURM_PROCID=0", "RANK=0 PMIX_RANK=4"] {
            assert_eq!(ranks_of_workers(inherited, &titled), json!([1, 0]), "{inherited}");
        }
        assert_eq!(ranks_of_workers("PMIX_RANK=0", &["PMI_RANK=2", "PMI_RANK=3"]), json!([2, 3]));
        let actors = ["--title ray::Actor.run", "--title ray::Actor.run"];
        assert_eq!(ranks_of_workers("SLURM_PROCID=0", &actors), json!([null, null]));
    });
}

#[test]
fn a_variable_beats_the_title_if_it_differs_among_the_workers() {
    in_pid_namespace(|| {
        let workers = ["RANK=4 --title VLLM::Worker_TP0", "RANK=5 --title VLLM::Worker_TP1"];
        assert_eq!(ranks_of_workers("SLURM_PROCID=1", &workers), json!([4, 5]));
        let alike = ["RANK=0 --title VLLM::Worker_TP0", "RANK=0 --title VLLM::Worker_TP1"];
        assert_eq!(ranks_of_workers("", &alike), json!([0, 1]));
        // The one worker below a wrapper script.
        assert_eq!(ranks_of_workers("SLURM_PROCID=3", &["--title train"]), json!([3]));
    });
}

#[test]
fn workers_below_wrappers_of_their_own_are_compared_too() {
    in_pid_namespace(|| {
        let script = r#"for rank in 0 1; do ("$0" --title "sglang::scheduler_TP$rank" <&3; :) & done 3<&0; wait"#;
        let mut shell = command("sh");
        shell.args(["-c", script, &Rocm::current().path("bin/host")]).env("SLURM_PROCID", "7");
        let mut server = shell.start();
        let pids = [(); 2].map(|()| server.expect("ready").field("pid"));
        let ranks = ranks_of(pids);
        assert!(ranks == json!([0, 1]) || ranks == json!([1, 0]), "{ranks}");
    });
}
