//! A pod: a non-root application, and a sidecar with another uid, a read-only root and
//! CAP_SYS_PTRACE alone.

use std::fs;

use serde_json::{Value, json};

use super::container::{App, TOOL};
use super::{Attacher, assert_untouched, locate, only_object, sh, staged};
use crate::support::{Launch, Rocm, Snapshot};

fn pod() -> App {
    App::container(&Rocm::current()).start()
}

fn paths(report: &Value) -> Vec<&str> {
    report["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

/// Without this, the other tests could pass from a sidecar that has more rights than promised.
#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn the_sidecar_is_denied_everything_but_ptrace() {
    staged(&["crun", "busybox"], || {
        let app = pod();
        let sidecar = app.sidecar().holding(&locate("busybox").unwrap(), "/busybox");
        let run = |words| sidecar.run(&format!("/busybox {words}")).run();
        run("cat /proc/self/status").stdout_has("CapEff:\t0000000000080000").stdout_has("Uid:\t2000");
        for words in ["cat /proc/1/mem", "cat /proc/1/environ", "cat /proc/1/auxv", "ls /proc/1/fd"] {
            run(words).stderr_has("Permission denied");
        }
        run("kill -0 1").stderr_has("not permitted");
        run("touch /file").stderr_has("Read-only");
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_rank_is_found_after_a_title_has_wiped_the_environment() {
    staged(&["crun"], || {
        let mut app = pod();
        app.host.ask("title VLLM::Worker_TP3_EP3");
        assert!(!fs::read_to_string(format!("/proc/{}/environ", app.outer_pid)).unwrap().contains("RANK"));
        let listed = app.sidecar().reports("list", "attachable");
        let facts = ["pid", "uid", "rank", "title", "rocm"].map(|name| listed[name].clone());
        assert_eq!(json!(facts), json!([1, 1000, 3, "VLLM::Worker_TP3_EP3", "/opt/rocm/lib"]));
        app.sidecar().captures(&format!("--ranks 3 --match TP3_EP3 -t {TOOL}"), &mut app.host);

        let from_outside = "".reports("list", "attachable");
        assert_eq!(json!([from_outside["pid"], from_outside["inner_pid"]]), json!([app.outer_pid, 1]));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn doctor_changes_nothing() {
    staged(&["crun"], || {
        let mut app = App::container(&Rocm::v7_2()).volume("scratch", "/tmp").start();
        let before = Snapshot::of(app.outer_pid);
        app.sidecar().reports("doctor --all", "attachable");
        assert_eq!(Snapshot::of(app.outer_pid), before);
        assert_eq!(fs::read_dir("/run/scratch").unwrap().count(), 0);
        assert_untouched(&mut app.host);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn one_container_attaches_and_another_detaches() {
    staged(&["crun"], || {
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            let mut app = App::container(&rocm).start();
            let (first, second) = (app.sidecar(), app.neighbour(0).granted());
            first.reports(&format!("attach -p 1 -t {TOOL}"), "attached");
            app.host.expect("attached");
            second.reports("list", "attached");
            second.is_refused("-p 1", "already_attached", "already attached");
            second.reports("detach --all", "detached");
            app.host.expect("detached");
            second.captures("-p 1", &mut app.host);
            app.host.ping();
            assert_eq!(app.host.lines("interrupted"), []);
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn the_stock_tools_files_are_collected_with_no_volume_in_common() {
    staged(&["crun"], || {
        let mut app = App::container(&Rocm::current()).volume("scratch", "/tmp").start();
        let sidecar = app.sidecar().volume("collected", "/out");
        let report = sidecar.reports("--all --kernel-trace -f csv -d 0 --collect /out", "detached");
        let trace = paths(&report).into_iter().find(|path| path.ends_with("_kernel_trace.csv")).unwrap();
        let name = trace.strip_prefix("/out/").unwrap();
        let copy = fs::read_to_string(format!("/run/collected/{name}")).unwrap();
        assert!(copy.contains("stand_in,1,"), "{copy}");
        assert_eq!(copy, fs::read_to_string(format!("/run/scratch/{name}")).unwrap());
        app.host.ping();
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_sidecar_like_the_manifests_captures_into_the_applications_volume() {
    staged(&["crun"], || {
        let arguments = "--all --kernel-trace -d 1 --json --output-directory /traces";
        let app = App::container(&Rocm::current()).volume("traces", "/traces").start();
        let report = only_object(&app.neighbour(0).granted().command(arguments).run().succeeds());
        let [path] = paths(&report)[..] else { panic!("{report}") };
        let name = path.rsplit('/').next().unwrap();
        assert!(fs::read_to_string(format!("/run/traces/{name}")).unwrap().contains(r#""pid":1,"#));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_target_with_nowhere_to_write_is_not_left_to_abort() {
    staged(&["crun"], || {
        let mut app = pod();
        app.sidecar().is_refused("-p 1 --kernel-trace", "bad_output", "read-only");
        app.host.ping();
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn two_targets_that_are_both_pid_1_share_an_output_volume() {
    staged(&["crun"], || {
        let apps = [(); 2].map(|()| App::container(&Rocm::current()).volume("shared", "/out").start());
        let mut written = Vec::new();
        for name in ["", "-o run"] {
            for app in &apps {
                app.sidecar()
                    .reports(&format!("attach -p 1 --kernel-trace --output-directory /out {name}"), "attached");
            }
            for app in &apps {
                let report = app.sidecar().reports("detach -p 1", "detached");
                let [path] = paths(&report)[..] else { panic!("{report}") };
                written.push(path.rsplit('/').next().unwrap().to_owned());
            }
        }
        written.sort();
        assert!(written.contains(&"run_results.db".into()), "{written:?}");
        assert_eq!(sh("LC_ALL=C ls -A -I .rocprofv3 /run/shared", &[]).lines().collect::<Vec<_>>(), written);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_tool_that_only_we_have_is_sent_once() {
    staged(&["crun"], || {
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            let mut app = App::container(&rocm).start();
            let sidecar = app.sidecar().holding(&rocm.test_tool(), "/tool.so");
            sidecar.is_refused("-p 1 -t /tool.so", "tool_not_visible", "--send-tool");
            assert_untouched(&mut app.host);

            sidecar.captures("-p 1 -t /tool.so --send-tool", &mut app.host);
            let descriptors = Snapshot::of(app.outer_pid).fds;
            assert_eq!(descriptors.values().filter(|path| path.starts_with("/memfd:tool.so (deleted)")).count(), 1);

            // The same bytes under another name in another container, and then no tool named.
            let other = app.sidecar().holding(&rocm.test_tool(), "/renamed.so");
            other.captures("-p 1 -t /renamed.so --send-tool", &mut app.host);
            other.captures("-p 1", &mut app.host);

            let rebuilt = sidecar.holding(&rocm.noop_tool(), "/tool.so");
            rebuilt.is_refused("-p 1 -t /tool.so --send-tool", "tool_changed", "differs");
            assert_eq!(Snapshot::of(app.outer_pid).fds, descriptors);
            app.host.ping();
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn absolute_links_resolve_inside_the_targets_root() {
    staged(&["crun"], || {
        let mut app = App::container(&Rocm::current()).volume("theirs", "/data").start();
        let links = "cd \"$1\" && ln -s /opt/rocm current && ln -s /tool.so ours.so && ln -s ../../../tool.so up.so
            ln -s /data results";
        sh(links, &[&app.root]);
        let sidecar = app.sidecar().holding(&Rocm::current().test_tool(), "/tool.so").volume("ours", "/data");
        for link in ["/ours.so", "/up.so"] {
            sidecar.is_refused(&format!("-p 1 -t {link}"), "tool_missing", link);
        }
        let stock = "/current/lib/rocprofiler-sdk/librocprofiler-sdk-tool.so";
        let capture = format!("-p 1 -t {stock} --kernel-trace -d 0 --output-directory /results -o run --collect /data");
        assert_eq!(paths(&sidecar.reports(&capture, "detached")), ["/data/run_results.db"]);
        assert_eq!(fs::read("/run/ours/run_results.db").unwrap(), fs::read("/run/theirs/run_results.db").unwrap());
        app.host.ping();
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn each_badly_made_sidecar_is_told_what_it_lacks() {
    staged(&["crun"], || {
        let mut app = pod();
        let arguments = format!("--all -t {TOOL}");
        app.neighbour(0).is_refused(&arguments, "capability_missing", "root without CAP_SYS_PTRACE");
        app.neighbour(2000).granted().is_refused(&arguments, "capability_lost", "uid 2000 lost it at exec");
        app.neighbour(2000).is_refused(&arguments, "uid_mismatch", "uid 1000");
        assert_untouched(&mut app.host);
        app.neighbour(1000).captures(&arguments, &mut app.host);
    });
}
