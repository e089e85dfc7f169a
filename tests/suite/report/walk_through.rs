//! The walk-throughs of the manual, run from the page's own text.

use super::training::Training;
use super::{shell, traces};
use crate::support::{Host, Launch, Rocm, TempDir, command};

const PAGE: &str = include_str!("../../../docs/analysis.md");
/// The PID in the page's commands.
const PID: &str = "4121";

/// Each command of the `console` blocks under `heading`, with the lines that the page shows it printing.
fn commands(heading: &str) -> Vec<(&'static str, Vec<&'static str>)> {
    let section = PAGE.split_once(&format!(" {heading}\n")).unwrap().1.split("\n#").next().unwrap();
    let blocks = section.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut commands: Vec<(_, Vec<_>)> = Vec::new();
    for line in blocks.flat_map(str::lines).filter(|line| !matches!(*line, "" | "...")) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None => commands.last_mut().unwrap().1.push(line),
        }
    }
    assert!(commands.len() >= 3, "{section}");
    commands
}

fn is_recording(line: &str) -> bool {
    line.starts_with("rocinject record")
}

/// Runs the commands that read traces on `made_up` ones, for which the page's output must be exact.
fn check_output(heading: &str, made_up: &[(&str, Training)]) {
    let directory = traces(made_up);
    for (line, shown) in commands(heading).into_iter().filter(|(line, _)| !is_recording(line)) {
        let outcome = shell(line, &directory).run();
        let mut printed = outcome.stdout.lines().chain(outcome.stderr.lines());
        assert!(shown.iter().all(|line| printed.any(|it| it == *line)), "the page shows {shown:#?}\n{outcome}");
        assert!(outcome.status.success(), "{outcome}");
    }
}

/// Runs every command on a live job, with shorter windows, and returns all that they print.
fn run_live(heading: &str, between_recordings: &str) -> String {
    let (mut job, directory) = (Host::start(&mut command(Rocm::current().path("bin/job"))), TempDir::private());
    job.ask("spin");
    let mut printed = String::new();
    for (line, _) in commands(heading) {
        let line = line.replace(PID, &job.id()).replace("-d 5s", "-d 300ms");
        printed += &shell(&line, &directory).run().succeeds().stdout;
        if is_recording(&line) {
            job.ask(between_recordings);
        }
    }
    printed
}

#[test]
fn it_got_slower() {
    let before = Training::USUAL;
    let after = Training { steps: 45, attention: 1_560_137, load: 6_000_000, ..before };
    check_output("It got slower", &[("before.json.gz", before), ("after.json.gz", after)]);
    let printed = run_live("It got slower", "takes 900000");
    assert!(printed.contains("slower  kernel scale_values") && printed.ends_with("status 4\n"), "{printed}");
}

#[test]
fn the_gpu_is_idle() {
    check_output("The GPU is idle", &[("idle.json.gz", Training { steps: 15, load: 240_000_000, ..Training::USUAL })]);
    let printed = run_live("The GPU is idle", "events");
    assert!(printed.contains("scale_values") && printed.contains("Wrote 1 file for"), "{printed}");
}
