//! Code and queues that the job makes between captures.

use super::PLAIN;
use crate::capture::{capture, files_of, only};
use crate::support::{Host, Launch, Snapshot};

#[test]
fn code_that_is_loaded_between_captures_does_not_abort_the_job() {
    for option in ["", PLAIN] {
        let mut host = Host::with(&["--gpu", "code"]);
        files_of(&mut capture(&host, option));
        host.ask("gpu code");
        if option == PLAIN {
            capture(&host, option).run().exits(1);
            host.wait().dies_of(libc::SIGABRT);
        } else {
            assert_eq!(files_of(&mut capture(&host, option)).len(), 1);
            host.finish().succeeds();
        }
    }
}

#[test]
fn queues_that_are_made_after_the_first_capture_are_traced() {
    for (option, files) in [("", 1), (PLAIN, 1), ("--env ROCPROFILER_QUEUE_INTERPOSITION=1", 0)] {
        let mut host = Host::with(&["--gpu", "queue"]);
        files_of(&mut capture(&host, option));
        host.ask("gpu queue");
        assert_eq!(files_of(&mut capture(&host, "")).len(), files, "{option}");
    }
}

#[test]
fn an_image_that_has_been_unmapped_reads_as_zeros_for_the_one_call() {
    let options = ["--gpu", "image", "--gpu", "unmap"];
    let mut host = Host::with(&options);
    let image = |host: &Host| {
        Snapshot::of(host.pid()).maps.into_iter().filter(|line| line.starts_with("1000000")).collect::<Vec<_>>()
    };
    let before = image(&host);
    assert_eq!(files_of(&mut capture(&host, "")).len(), 1);
    assert_eq!((image(&host), before.len()), (before.clone(), 1));
    host.finish().succeeds();

    let mut host = Host::with(&options);
    capture(&host, PLAIN).run().exits(1).stderr_has("SIGSEGV");
    host.wait().dies_of(libc::SIGSEGV);
}

#[test]
fn an_image_for_which_zeros_will_not_do_is_refused_unless_forced() {
    let sampling = "--force --pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 1000";
    let host = Host::with(&["--gpu", "image", "--gpu", "unmap"]);
    assert_eq!(only(&capture(&host, sampling).run().exits(1))["cause"], "code_unmapped");
    assert_eq!(files_of(&mut capture(&host, "")).len(), 1);

    let mut host = Host::with(&["--gpu", "image", "--gpu", "guard"]);
    assert_eq!(only(&capture(&host, "").run().exits(1))["cause"], "code_unmapped");
    capture(&host, "--force").run().exits(1).stderr_has("SIGSEGV");
    host.wait().dies_of(libc::SIGSEGV);
}
