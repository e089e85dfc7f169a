//! Each file-system call of a capture fails in turn: rocinject's own, and those made in the target.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use super::row;
use crate::capture::{files_of, listed, on, only};
use crate::support::{Host, Launch, Outcome, Rocm, TempDir, binary, command, fixture, skip, wait_until};

const ERRORS: [i32; 7] = [libc::EIO, libc::ENOSPC, libc::EDQUOT, libc::EROFS, libc::EMFILE, libc::ENOMEM, libc::ESTALE];
const SEED: u64 = 11;
const CAPTURE: &str = "--json --attach-children=false -d 0 --kernel-trace -f csv json --output-directory out";

static FAILING: LazyLock<String> =
    LazyLock::new(|| fixture("cc", "agent/failing.c", &[&format!("{}/common.c", Rocm::SOURCES)]));

/// The launcher under which call `index` fails, with an error that the seed chooses.
fn failing(index: u64) -> Command {
    let random = (index + SEED).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let mut launcher = command(&*FAILING);
    launcher.args([index.to_string(), ERRORS[random as usize % ERRORS.len()].to_string()]);
    launcher
}

fn is_possible() -> bool {
    let works = failing(0).arg("true").run().status.success();
    if !works {
        skip("this kernel cannot hand system calls to a supervisor");
    }
    works
}

/// Status 0 must come with every file, whole. Either way the host must be fit for another capture.
#[track_caller]
fn judge(host: &mut Host, outcome: &Outcome) -> Outcome {
    if outcome.status.success() {
        let files = listed(&only(outcome));
        assert_eq!(files.len(), 3, "{outcome}");
        assert!(files.iter().all(|file| fs::read(file).unwrap().ends_with(b"\n")), "{outcome}");
    } else {
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("error"), "{outcome}");
    }
    wait_until("the capture is over", || row(host)["outcome"] == "attachable");
    assert!(host.lines("interrupted").is_empty());
    host.finish()
}

#[test]
#[ignore = "slow: a capture for each system call"]
fn in_rocinject() {
    let mut statuses = BTreeSet::new();
    for index in (0..).take_while(|&index| index > 0 || is_possible()) {
        let (mut host, copies) = (Host::with(&[]), TempDir::shared());
        let mut capture = failing(index);
        capture.arg(binary()).args(CAPTURE.split(' ')).args(["-p", &host.id(), "-o", "x", "--collect"]).arg(&*copies);
        let outcome = capture.current_dir(&host.directory).run();
        assert!(judge(&mut host, &outcome).status.success(), "call {index}: {outcome}");
        statuses.insert(outcome.status.code());
        if !outcome.stderr.contains("failed call") {
            println!("{index} calls");
            assert!(index > 100 && statuses.len() == 2);
            break;
        }
    }
}

#[test]
#[ignore = "slow: a capture for each system call"]
fn in_the_target() {
    let mut statuses = BTreeSet::new();
    for index in (0..).take_while(|&index| index > 0 || is_possible()) {
        let scratch = TempDir::shared();
        let mut launcher = failing(index);
        launcher.arg(Rocm::current().path("bin/host")).env("ROCP_TOOL_ATTACH", "1").env("TMPDIR", &*scratch);
        let mut host = Host::start(&mut launcher);
        let outcome = on(&host, CAPTURE).run();
        statuses.insert(outcome.status.code());
        if !outcome.status.success() {
            wait_until("the capture is over", || row(&host)["outcome"] == "attachable");
            assert_eq!(files_of(&mut on(&host, CAPTURE)).len(), 3, "call {index}: {outcome}");
        }
        if !judge(&mut host, &outcome).succeeds().stderr.contains("failed call") {
            println!("{index} calls");
            assert!(index > 50 && statuses.len() == 2);
            break;
        }
    }
}
