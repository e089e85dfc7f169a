//! `rocinject list` against `ps -e`, in a PID namespace where the number of processes is known.

use std::process::Stdio;

use crate::measure::{self, interleaved};
use crate::report::{Goal, judge, median};
use crate::support::{Host, command, pid_namespace_shell, rocinject};

/// The argument with which the benchmark runs itself in the namespace.
pub const INSIDE: &str = "--list-inside-namespace";

const OTHERS: usize = 1_000;

pub fn in_namespace() {
    let Some(mut shell) = pid_namespace_shell(r#""$@"; exit $?"#) else {
        return;
    };
    print!("{}", measure::run(shell.arg(std::env::current_exe().unwrap()).arg(INSIDE)).output);
}

#[expect(clippy::zombie_processes, reason = "they end with the namespace")]
pub fn among_others() {
    println!("One ROCm process among {OTHERS} others");
    for _ in 0..OTHERS {
        command("sleep").arg("600").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    }
    let host = Host::with(&[]);
    let samples = interleaved(21, &[false, true], |&is_ours| {
        let run = if is_ours { measure::run(&mut rocinject(&["list"])) } else { measure::run(command("ps").arg("-e")) };
        let pids: Vec<_> = run.output.lines().skip(1).filter_map(|line| line.split_whitespace().next()).collect();
        assert!(if is_ours { pids == [host.id()] } else { pids.len() > OTHERS }, "{}", run.output);
        run.milliseconds
    });
    let ps = median("ps -e", &samples[0], "ms");
    judge("over ps", median("rocinject list", &samples[1], "ms") / ps, "x", Goal::AtMost(2.0));
}
