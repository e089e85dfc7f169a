//! Every supported CPython, as `.ci/install` provides it. A `t` marks a free-threaded build.

use std::fs;

use rocinject_core::process::Process;
use rocinject_core::symbols::LinkMap;
use rocinject_stacks::python::Runtime;
use serde_json::{Value, json};

use super::python::{Parked, check_hot, check_in_pid_namespace};
use super::{script, thread};
use crate::support::{Launch, TempDir, command, fixture, has};

const VERSIONS: [&str; 8] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];
const PY_SPY: &str = "/var/cache/rocinject/python/bin/py-spy";

fn home(version: &str) -> String {
    format!("/var/cache/rocinject/cpython/{version}")
}

fn for_each_version(check: impl Fn(&str, &str)) {
    for version in VERSIONS {
        let python = format!("{}/bin/python", home(version));
        if has(&[&python]) {
            println!("Python {version}");
            check(version, &python);
        }
    }
}

#[test]
#[ignore = "needs .ci/install"]
fn offsets_are_those_of_the_headers() {
    for_each_version(|version, python| {
        let headers = format!("{}/include/python{version}", home(version));
        let printed = command(fixture("cc", "stacks/offsets.c", &["-w", "-I", &headers])).run().succeeds().stdout;
        let offset =
            |line: &str| line.split_once(' ').map(|(name, at)| (name.into(), json!(at.parse::<u64>().unwrap())));
        let expected: serde_json::Map<_, _> = printed.lines().filter_map(offset).collect();

        let target = script(python, "hot.py");
        let process = Process::open(rustix::process::Pid::from_raw(target.pid() as i32).unwrap()).unwrap();
        let libraries = LinkMap::read(process.memory(), process.auxv().unwrap().executable).unwrap();
        let layout = Runtime::find(process.memory(), &libraries).unwrap().unwrap().layout;
        let Value::Object(mut found) = json!(layout) else { unreachable!() };
        found.retain(|name, offset| !offset.is_null() && !["minor", "text_kind_bit"].contains(&&**name));
        assert_eq!(found, expected);
    });
}

#[test]
#[ignore = "needs .ci/install"]
fn frames_agree_with_the_interpreter_and_with_py_spy() {
    for_each_version(|version, python| {
        let parked = Parked::start(&mut command(python), &[]);
        let dump = parked.check();
        assert!(dump["python_version"].as_str().unwrap().starts_with(version.trim_end_matches('t')), "{dump}");
        // py-spy does not read free-threaded builds.
        if version.ends_with('t') || !has(&[PY_SPY]) {
            return;
        }
        let witness = command(PY_SPY).args(["dump", "--json", "--full-filenames", "-p", &parked.pid.to_string()]).run();
        let witness: Vec<Value> = serde_json::from_str(&witness.succeeds().stdout).unwrap();
        assert_eq!(witness.len(), 7);
        for seen in witness {
            // It shows the interpreter's own frame around a constructor, which Python hides.
            let frames = seen["frames"].as_array().unwrap().iter().filter(|frame| frame["filename"] != "__init__");
            let frame =
                |frame: &Value| json!({"function": frame["name"], "file": frame["filename"], "line": frame["line"]});
            assert_eq!(
                thread(&dump, "tid", seen["os_thread_id"].clone())["python"],
                frames.map(frame).collect::<Value>()
            );
        }
    });
}

#[test]
#[ignore = "needs .ci/install"]
fn a_stripped_shared_library_may_have_been_deleted() {
    for_each_version(|version, _| {
        let (directory, name) = (TempDir::private(), format!("libpython{version}.so.1.0"));
        let (installed, copy) = (format!("{}/lib/{name}", home(version)), directory.path(&name));
        command("strip").args([&installed, "-o", &copy]).run().succeeds();
        let mut python = command(fixture("cc", "stacks/embed.c", &[&installed]));
        let parked =
            Parked::start(python.env("LD_LIBRARY_PATH", directory.path("")).env("PYTHONHOME", home(version)), &[]);
        fs::remove_file(&copy).unwrap();
        assert!(parked.check().to_string().contains(&name));
    });
}

#[test]
#[ignore = "needs .ci/install"]
fn thread_ids_are_right_after_a_fork_and_in_a_pid_namespace() {
    for_each_version(|_, python| {
        Parked::start(&mut command(python), &["fork"]).check();
        check_in_pid_namespace(python);
    });
}

#[test]
#[ignore = "needs .ci/install"]
fn a_stack_that_changes_all_the_time_is_never_torn() {
    for_each_version(|_, python| check_hot(python, 20_000));
}
