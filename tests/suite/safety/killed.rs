//! The injector is killed before each of its system calls in turn.

use std::collections::BTreeSet;
use std::process::Command;

use super::canary::Canary;
use super::{assert_untraced, detach, helpers, listed, program, settled};
use crate::agent::{busy, everything_in};
use crate::capture::{files_of, on};
use crate::support::{Launch, Rocm, Snapshot, command, rocinject, status_field, wait_until};

/// Runs an attach or a detach once for each place where it can die. Each time the canary
/// must be intact, the record true, and the process must end up as if nothing had gone wrong.
fn sweep(wait: &str, options: &str, is_detach: bool) {
    sweep_after(wait, options, is_detach, |_| {});
}

/// The same, where `prepare` has the last word on what the injector finds.
fn sweep_after(wait: &str, options: &str, is_detach: bool, prepare: fn(&Canary)) {
    let killer = program("cc", "killer.c", &[]);
    let fresh = || {
        let mut canary = Canary::start(wait, options);
        if is_detach {
            canary.attach().run().succeeds();
            // This overwrites the attach's frame, which could otherwise stand in for a missing one.
            canary.check();
        }
        prepare(&canary);
        canary
    };
    let injector = |canary: &Canary| if is_detach { detach(canary.pid()) } else { canary.attach() };
    let expected_size = {
        let mut canary = fresh();
        injector(&canary).run().succeeds();
        recover(&mut canary, "no kill").1
    };

    let (mut effects, mut calls, mut kills) = (0, 0, 0);
    let (mut numbers, mut outcomes) = (BTreeSet::new(), BTreeSet::new());
    let mut canary = fresh();
    loop {
        let end = under(&killer, [effects, calls], &injector(&canary)).start().expect("end");
        let place = end.field::<String>("before");
        // Until its first effect it has only read, so one target serves for all those runs.
        if effects > 0 || place != "call" {
            let (is_attached, size) = recover(&mut canary, &format!("{effects} effects, {calls} calls"));
            assert_eq!(size, expected_size, "memory is left after {effects} effects, {calls} calls");
            outcomes.insert(is_attached);
            canary = fresh();
        }
        (effects, calls) = match &*place {
            "call" => (effects, calls + 1),
            "effect" => (effects + 1, 0),
            _ => break,
        };
        numbers.insert(end.field::<i64>("number"));
        kills += 1;
    }
    println!("{kills} kills, {effects} of them before an effect");
    assert_eq!(outcomes.len(), 2, "the kills fell on one side of the call only");
    assert!([libc::SYS_ptrace, libc::SYS_process_vm_writev, libc::SYS_exit_group].iter().all(|n| numbers.contains(n)));
}

fn under(killer: &str, place: [u32; 2], injector: &Command) -> Command {
    let mut killer = command(killer);
    killer.args(place.map(|count| count.to_string())).arg(injector.get_program()).args(injector.get_args());
    killer
}

/// Checks the target, and takes it through a whole capture. Returns whether it was found
/// attached, and its size at the end.
fn recover(canary: &mut Canary, place: &str) -> (bool, String) {
    let pid = canary.pid();
    let is_attached = settled(pid) == "attached";
    assert_untraced(pid);
    canary.check();
    assert_eq!(canary.host.lines("lost"), [], "{place}");
    // The canary blocks SIGTRAP, which would kill an ordinary process.
    assert_eq!(status_field(canary.tid, "SigPnd").unwrap().trim_matches('0'), "", "a signal is left after {place}");
    let count = |canary: &Canary, call| canary.host.lines(&format!("called {call}")).len();
    assert_eq!(count(canary, "attach") - count(canary, "detach"), usize::from(is_attached), "{place}");
    if is_attached {
        detach(pid).run().succeeds();
    }
    canary.attach().run().succeeds();
    canary.check();
    assert_eq!(count(canary, "attach") - count(canary, "detach"), 1, "{place}");
    if count(canary, "pthread_create") > 0 {
        assert_eq!(helpers(pid).len(), 1, "{place}");
    }
    (is_attached, status_field(pid, "VmSize").unwrap())
}

#[test]
#[ignore = "slow"]
fn during_an_attach() {
    sweep("read", "named", false);
}

#[test]
#[ignore = "slow"]
fn during_a_detach() {
    sweep("ppoll", "named raising", true);
}

#[test]
#[ignore = "slow"]
fn during_a_detach_that_is_followed_call_by_call() {
    sweep("futex-until", "named handlers", true);
}

#[test]
#[ignore = "slow"]
fn while_it_raises_the_version_of_the_slot() {
    sweep_after("read", "named", true, |canary| super::format::lower_to_version_1(canary.pid()));
}

#[test]
#[ignore = "slow"]
fn while_it_starts_the_helper() {
    sweep("read", "", false);
}

/// The whole of a timed capture with the stock tool, where the target has the most to do alone.
#[test]
#[ignore = "slow"]
fn during_a_capture_that_the_target_must_finish() {
    let (killer, rocm) = (program("cc", "killer.c", &[]), Rocm::current());
    let (mut place, mut captures) = ([0, 0], BTreeSet::new());
    loop {
        let mut host = busy(&rocm, &["--handle", "15", "--variables"]);
        let (variables, before) = (host.lines("variable"), Snapshot::of(host.pid()).fds.len());
        let mut capture = under(&killer, place, &rocinject(&["-p", &host.id(), "--kernel-trace", "-d", "0"]));
        let end = capture.current_dir(&host.directory).start().expect("end");
        // Calls that only read are the same to the target as the effect before them.
        place = [place[0] + 1, 0];
        if end.field::<String>("before") == "nothing" {
            break;
        }
        wait_until("the capture is over", || listed(host.pid()) == "attachable");
        let left = everything_in(&host.directory);
        assert!(left.len() <= 1 && left.iter().all(|name| name.ends_with("_results.db")), "{place:?}: {left:?}");
        captures.insert(left.len());
        host.ask("variables");
        assert_eq!(host.lines("variable")[variables.len()..], variables, "{place:?}");
        host.signal(libc::SIGTERM);
        host.expect("handled 15");
        assert_eq!(files_of(&mut on(&host, "--json --kernel-trace -d 0")).len(), 1);
        let descriptors = Snapshot::of(host.pid()).fds;
        assert_eq!(descriptors.len(), before + 1, "{place:?}: {descriptors:?}");
        host.finish().succeeds();
    }
    assert_eq!(captures.len(), 2, "the kills fell on one side of the attach only");
}
