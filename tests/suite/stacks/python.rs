//! Python frames. `versions` makes the same checks of every supported interpreter.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use rocinject_core::sys::clock;
use rocinject_stacks::Sampler;
use serde_json::Value;

use super::{FIXTURES, PYTHON, dump, functions, script, thread};
use crate::support::{
    Launch, Process, TempDir, command, fixture, pid_namespace_shell, state, status_field, wait_until,
};

/// `threads.py`, with the stacks that it has reported.
pub struct Parked {
    pub process: Process,
    pub pid: u32,
    /// By each thread's id in its own namespace.
    stacks: BTreeMap<String, Value>,
}

impl Parked {
    pub fn start(python: &mut Command, arguments: &[&str]) -> Self {
        let mut process = python.arg(format!("{FIXTURES}/threads.py")).args(arguments).start();
        let stacks = serde_json::from_str(process.expect("stacks").0.trim_start_matches("stacks")).unwrap();
        let pid = process.expect("ready").value();
        Self { process, pid, stacks }
    }

    /// Checks a dump against the interpreter's own account.
    #[track_caller]
    pub fn check(&self) -> Value {
        wait_until("it waits for input", || state(self.pid) == 'S');
        let dump = dump(self.pid);
        let mut found = BTreeMap::new();
        for thread in dump["threads"].as_array().unwrap().iter().filter(|thread| thread["tid"] != self.pid) {
            let ids = status_field(thread["tid"].as_u64().unwrap() as u32, "NSpid").unwrap();
            found.insert(ids.split_whitespace().last().unwrap().to_owned(), thread["python"].clone());
        }
        assert_eq!(found, self.stacks);
        let main = thread(&dump, "tid", self.pid);
        assert_eq!(functions(main, "python")[0], "main");
        assert_eq!(functions(main, "native")[0], "read");
        assert!(functions(main, "native").contains(&"_PyEval_EvalFrameDefault"), "{main}");
        assert_eq!(dump["warnings"], Value::Array(Vec::new()));
        assert!(!dump.to_string().contains("no dump may show"));
        dump
    }
}

pub fn check_in_pid_namespace(python: &str) {
    let Some(mut shell) = pid_namespace_shell(r#"exec "$@""#) else { return };
    let mut parked = Parked::start(shell.arg(python), &[]);
    parked.pid = parked.process.pid();
    while let Some(child) = children(parked.pid).first() {
        parked.pid = *child;
    }
    assert!(status_field(parked.pid, "NSpid").unwrap().contains('\t'));
    parked.check();
}

fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    list.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

fn sampler(pid: u32) -> impl FnMut() -> Option<Vec<(String, u32)>> {
    let process = rocinject_core::process::Process::open(rustix::process::Pid::from_raw(pid as i32).unwrap()).unwrap();
    let mut sampler = Sampler::new(&process).unwrap().unwrap();
    move || {
        let stack = sampler.sample(&process, pid, clock::monotonic())?;
        Some(stack.frames().iter().rev().map(|frame| (frame.function.as_str().to_owned(), frame.line)).collect())
    }
}

/// Every stack of `hot.py`, from samples and from dumps, must be one that it can have.
pub fn check_hot(python: &str, samples: usize) {
    let source = fs::read_to_string(format!("{FIXTURES}/hot.py")).unwrap();
    let lines: Vec<_> = source.lines().collect();
    let check = |stack: Vec<(String, u32)>| {
        assert_eq!(stack[0].0, "<module>", "{stack:?}");
        for [(_, line), (callee, _)] in stack.array_windows() {
            let call = if callee == "c1" { "next(resumed)".into() } else { format!("{callee}()") };
            assert_eq!(lines[*line as usize - 1].trim(), call, "{stack:?}");
        }
        stack
    };
    let target = script(python, "hot.py");
    let mut sample = sampler(target.pid());
    let stacks: Vec<_> = (0..samples).filter_map(|_| sample()).map(check).collect();
    assert!(stacks.len() > samples * 9 / 10, "only {} samples were taken", stacks.len());
    assert!(stacks.iter().collect::<BTreeSet<_>>().len() > 1, "the thread never ran");
    for _ in 0..10 {
        let frame =
            |frame: &Value| (frame["function"].as_str().unwrap().into(), frame["line"].as_u64().unwrap() as u32);
        check(dump(target.pid())["threads"][0]["python"].as_array().unwrap().iter().rev().map(frame).collect());
    }
}

#[test]
fn frames_are_those_that_the_interpreter_reports() {
    Parked::start(&mut command(PYTHON), &[]).check();
}

#[test]
fn a_forked_worker_has_its_own_thread_ids() {
    Parked::start(&mut command(PYTHON), &["fork"]).check();
}

#[test]
fn thread_ids_are_right_from_outside_a_pid_namespace() {
    check_in_pid_namespace(PYTHON);
}

#[test]
fn the_interpreter_may_have_been_deleted() {
    let directory = TempDir::private();
    fs::copy(PYTHON, directory.path("renamed")).unwrap();
    let parked = Parked::start(command(directory.path("renamed")).env("PYTHONHOME", "/usr"), &[]);
    fs::remove_file(directory.path("renamed")).unwrap();
    parked.check();
}

#[test]
fn a_stack_that_changes_all_the_time_is_never_torn() {
    check_hot(PYTHON, 5_000);
}

#[test]
fn new_code_at_an_old_address_gets_its_own_name() {
    let mut target = command(PYTHON).arg(format!("{FIXTURES}/compiled.py")).start();
    target.expect("in first");
    let mut sample = sampler(target.pid());
    for name in (10..30).map(|number| format!("function_{number}")) {
        target.send(&name);
        target.expect(&format!("in {name}"));
        wait_until("it waits for input", || state(target.pid()) == 'S');
        assert_eq!(sample().unwrap()[1].0, name);
    }
}

#[test]
fn an_unknown_version_is_named_and_native_frames_remain() {
    let mut target = command(fixture("cc", "stacks/future.c", &["-rdynamic"])).start();
    target.expect("ready");
    let dump = dump(target.pid());
    assert!(dump["warnings"][0].as_str().unwrap().contains("Python 3.42.1"), "{dump}");
    assert!(functions(&dump["threads"][0], "python").is_empty());
    assert!(functions(&dump["threads"][0], "native").contains(&"main"), "{dump}");
}
