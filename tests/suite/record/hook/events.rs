//! Each kind of event, on each version of HIP.

use std::fs;

use serde_json::{Value, json};

use super::with_hip;
use crate::record::{Job, OFFSET, SCALE, Way, assert_counts, column, only, stop};
use crate::support::{Launch, Rocm, TempDir, wait_until};

const DAMAGE: &str = "a graph was traced";

fn unfinished(report: &Value) -> Vec<&str> {
    report["unfinished"].as_array().unwrap().iter().map(|open| open["name"].as_str().unwrap()).collect()
}

#[test]
fn both_layouts_give_the_same_events_and_a_graph_gives_its_kernels() {
    for mut job in [Job::on_hip("5.7"), Job::start(Way::Late)] {
        let report = job.record(&[], &["work 2", "graph 5", "fail"]);
        assert_counts(&report, "kernels", &[(SCALE, 2 + 5), (OFFSET, 4)]);
        assert_eq!(column(&report, "kernels", "total_ns")[SCALE], 7 * 30_000);
        assert_eq!(column(&report, "copies", "bytes")["HOST_TO_DEVICE"], 8192);
        // Neither the launch that was captured nor the one that failed is work that went unreported.
        assert_eq!(json!([report["dropped"], report["unfinished"], report["warnings"]]), json!([0, [], []]));
        job.ends_well();
    }
}

#[test]
fn a_graph_is_never_traced_where_that_harms_it() {
    for version in ["6.4", "7.2.0"] {
        let mut job = Job::on_hip(version);
        let report = job.record(&[], &["graph 5", "work 1"]);
        assert_counts(&report, "kernels", &[(SCALE, 1), (OFFSET, 2)]);
        assert_eq!(report["warnings"], json!(["graphs_untimed"]));
        assert!(!job.ends_well().stdout.contains(DAMAGE));
    }
}

#[test]
fn a_graph_whose_names_hip_has_mixed_up_gives_no_name_and_counts_the_loss() {
    let mut job = Job::start(Way::Late);
    let report = job.record(&[], &["graph 2", "lossy-graph 4"]);
    assert_counts(&report, "kernels", &[(SCALE, 2), ("(unnamed kernel of a graph)", 3)]);
    assert_eq!(report["losses"]["unreported"], 1);
}

#[test]
fn the_kernels_of_a_graph_that_are_held_back_at_a_crash_count_as_lost() {
    let mut job = Job::start(Way::Late);
    let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.send("lossy-graph 40\ncrash");
    let report = only(&recorder.wait().exits(1));
    let (kernels, lost) = (column(&report, "kernels", "count"), report["losses"]["unreported"].as_u64().unwrap());
    assert_eq!(kernels.values().sum::<u64>() + lost, 40 + 1, "{report}");
}

#[test]
fn a_job_that_never_synchronises_a_stream_still_gives_its_kernels() {
    for command in ["event-waits 20", "copy-waits 20"] {
        let mut job = Job::start(Way::Late);
        let report = job.record(&[], &[command]);
        assert_counts(&report, "kernels", &[(SCALE, 20)]);
        assert_eq!(json!([report["losses"]["unreported"], report["unfinished"]]), json!([0, []]));
        assert!(!column(&report, "calls", "count").contains_key("hipStreamQuery"), "our own calls are not the job's");
        job.ask("events");
        assert_eq!(job.expect("events").value::<u32>(), u32::from(command.starts_with("event")));
        job.ends_well();
    }
}

#[test]
fn a_flush_leaves_a_stream_alone_that_is_being_captured() {
    let mut job = Job::start(Way::Late);
    let recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("queue 1");
    job.ask("slow-capture");
    job.ask("work 1");
    assert_counts(&only(&stop(recorder).succeeds()), "kernels", &[(SCALE, 2), (OFFSET, 2)]);
    job.ends_well();
}

#[test]
fn work_that_nothing_flushes_is_shown_as_perhaps_ended() {
    let mut job = Job::start(Way::Late);
    let report = job.record(&[], &["work 1", "queue 2"]);
    assert_counts(&report, "kernels", &[(SCALE, 1), (OFFSET, 2)]);
    assert_eq!((unfinished(&report), &report["unfinished"][0]["may_have_ended"]), (vec![SCALE; 2], &json!(true)));
    assert_eq!(report["losses"]["unreported"], 2);
}

#[test]
fn a_hang_inside_a_graph_names_the_graph_and_none_of_its_kernels() {
    let mut job = Job::start(Way::Late);
    let recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("hang-graph");
    job.expect("waiting");
    assert_eq!(unfinished(&only(&stop(recorder).succeeds())), ["(graph)", "hipStreamSynchronize"]);
    job.ask("rest");
    job.ends_well();
}

#[test]
fn ranges_come_from_either_library_and_keep_their_names_while_open() {
    for first in ["pop", "roctx64"] {
        let mut job = Job::start(Way::Late);
        job.ask(first);
        job.ask("push before");
        // The smallest ring has room for the names of some 6,000 marks.
        job.rocinject(&["record", "--keep", "--ring-size", "64k"]).run().succeeds();
        for command in ["pop", "push open", "push closed", "push inner", "marks 12000", "pop", "ranges"] {
            job.ask(command);
        }
        let report = only(&job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().succeeds());
        let markers = column(&report, "markers", "count");
        assert_eq!(["inner", "closed", "first", "second"].map(|name| markers.get(name)), [Some(&1); 4], "{first}");
        assert_eq!(unfinished(&report), ["open"]);
        job.ends_well();
    }
}

#[test]
fn a_copy_of_hip_that_is_loaded_in_the_window_is_hooked_too() {
    let load = |calls| format!("second-hip {} {calls}", Rocm::current().path("lib/standin/hip-5.7/libamdhip64.so.7"));
    // After `launch --keep` it is hooked as it is loaded, and otherwise at the recorder's next turn.
    let mut job = Job::of(&mut super::preloaded());
    job.ask("work 1");
    assert_counts(&job.record(&[], &[&load(7)]), "calls", &[("hipRuntimeGetVersion", 7)]);

    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    wait_until("its calls are recorded", || {
        job.ask(&load(1));
        only(&job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().succeeds())["events"] != 0
    });
}

#[test]
fn a_copy_whose_layout_is_unknown_is_left_alone_by_a_launched_recorder() {
    for name in ["8.0", "odd"] {
        let mut job = Job::of(&mut with_hip(super::preloaded(), name));
        job.ask("work 1");
        assert_eq!(job.slot(), "empty");
        job.ends_well();
    }
}

#[test]
fn a_gpu_is_numbered_among_the_gpus_of_the_node() {
    // The job's GPU is the driver's node 2. With two CPUs before it, it is the first GPU.
    let topology = TempDir::shared();
    for (node, simds) in [0, 0, 256].into_iter().enumerate() {
        fs::create_dir(topology.path(&node.to_string())).unwrap();
        fs::write(topology.path(&format!("{node}/properties")), format!("cpu_cores_count 8\nsimd_count {simds}\n"))
            .unwrap();
    }
    let mut job =
        Job::of(Way::Late.command(&Rocm::current().path("bin/job")).env("AMD_KFD_TOPOLOGY", topology.path("")));
    assert_eq!(job.record(&[], &["work 1"])["gpus"][0]["gpu"], 0);
}
