//! A target's titles, paths and variables stay text.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{about, cli, tracer};
use crate::support::{Host, Launch, Outcome, Rocm, TempDir, in_pid_namespace};

/// Clears the screen, forges a line, ends a JSON string, reverses the text and sets the window title.
const HOSTILE: &str = "\x1b[2J\r\nforged\"}\\\u{9b}\u{202e}\x1b]0;x\x07\x7fé";
const SHOWN: &str = r#"\x1b[2J\x0d\x0aforged"}\\xc2\x9b\xe2\x80\xae\x1b]0;x\x07\x7fé"#;

/// Runs the command in text and in JSON, and returns the second. Both must show the hostile text, harmlessly.
#[track_caller]
fn stays_text(host: &Host, arguments: &str, status: i32) -> Outcome {
    let outcomes = ["", "--json"].map(|json| cli(&format!("{arguments} {json}")).current_dir(&host.directory).run());
    for outcome in &outcomes {
        for line in outcome.stdout.split('\n').chain(outcome.stderr.split('\n')) {
            let steers = |character: char| character.is_control() || character == '\u{202e}';
            assert!(!line.contains(steers) && !line.starts_with("forged"), "{:?}", outcome.to_string());
        }
    }
    let [text, json] = outcomes.map(|outcome| outcome.exits(status));
    assert!(text.stdout.contains(SHOWN) || text.stderr.contains(SHOWN), "{text}");
    assert_eq!(json.json().len(), 1, "{json}");
    json.stdout_has("forged")
}

#[test]
fn titles_and_slurm_variables() {
    in_pid_namespace(|| {
        let title = [HOSTILE.as_bytes(), b"\xff\xc3"].concat();
        let mut host = Rocm::current().host();
        host.arg("--title").arg(OsStr::from_bytes(&title));
        let host = Host::start(host.envs([("SLURM_JOB_ID", "1"), ("SLURM_STEP_ID", HOSTILE), ("RANK", HOSTILE)]));
        let object = about(&stays_text(&host, "list", 0), host.pid());
        assert_eq!([&object["title"], &object["step"]], [&format!("{HOSTILE}\u{fffd}\u{fffd}"), HOSTILE]);
        cli("list").run().stdout_has(&format!(r"{SHOWN}\xff\xc3"));
        stays_text(&host, "doctor --match absent", 1);
    });
}

#[test]
fn the_path_of_an_install() {
    in_pid_namespace(|| {
        let directory = TempDir::private();
        let rocm = Rocm::current().copy_to(directory.join(HOSTILE));
        let host = Host::start(&mut rocm.host());
        assert_eq!(about(&stays_text(&host, "list", 0), host.pid())["rocm"], rocm.path("lib"));
        for command in ["doctor", "--dry-run --kernel-trace", "-v -d 0 --kernel-trace --output-directory ."] {
            let outcome = cli(&format!("{command} --all")).current_dir(&host.directory).run().succeeds();
            assert!((outcome.stdout + &outcome.stderr).contains(SHOWN));
        }
        assert_eq!(about(&stays_text(&host, "--dry-run --all", 0), host.pid())["tool"], rocm.stock_tool());
        stays_text(&host, &format!("attach --all -t {}", Rocm::current().noop_tool()), 1);

        let suppressed = Host::start(rocm.host().args(["--load", &rocm.noop_tool()]));
        stays_text(&host, &format!("doctor -p {}", suppressed.pid()), 1);
        let bare = Host::start(&mut rocm.host());
        fs::remove_dir_all(rocm.path("lib/rocprofiler-sdk")).unwrap();
        stays_text(&host, &format!("doctor --kernel-trace -p {}", bare.pid()), 1);
    });
}

#[test]
fn the_targets_rocm_variables() {
    in_pid_namespace(|| {
        let named = format!("ROCPROF_{HOSTILE}_TRACE");
        for (name, value) in [("ROCPROF_STATS_SUMMARY_UNITS", HOSTILE), (&named, "")] {
            let host = Host::start(Rocm::current().host().env(name, value));
            stays_text(&host, "doctor --kernel-trace --all", 1);
        }
        let host = Host::start(Rocm::current().host().env("ROCPROF_ATT_LIBRARY_PATH", HOSTILE));
        cli("--all -d 0 --kernel-trace").current_dir(&host.directory).run().succeeds();
        stays_text(&host, "attach --all --hip-trace", 1);
    });
}

#[test]
fn the_names_of_its_files() {
    in_pid_namespace(|| {
        let host = Host::with(&[]);
        for (name, options) in [("a", ""), ("b", "--json"), ("c", "--collect copies")] {
            cli(&format!("attach --all --kernel-trace -o {name}")).current_dir(&host.directory).run().succeeds();
            let path = host.directory.path(&format!("{name}_{HOSTILE}"));
            fs::write(&path, "").unwrap();
            let outcome = cli(&format!("detach --all {options}")).current_dir(&host.directory).run().succeeds();
            assert!(!outcome.stdout.contains('\x1b') && !outcome.stderr.contains('\x1b'));
            if options == "--json" {
                assert_eq!(about(&outcome, host.pid())["files"][0]["path"], path);
            } else {
                outcome.stdout_has(&format!("{name}_{SHOWN} (0 bytes)"));
            }
        }
    });
}

#[test]
fn the_name_of_its_tracer() {
    in_pid_namespace(|| {
        let host = Host::with(&[]);
        let _tracer = tracer(&host, "\x1b[2J\nforged");
        let listed = cli("list").run().succeeds().stdout_has(r"\x1b[2J");
        assert!(!listed.stdout.contains('\x1b') && !listed.stdout.contains("\nforged"), "{listed}");
    });
}
