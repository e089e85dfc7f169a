//! The headers, and the numbers and strings that callers rely on.

use super::{counts, linked};
use crate::support::{Host, Launch, Rocm, command, has, library, rocinject};

const STATUSES: [(&str, &str); 7] = [
    ("SUCCESS", "Success"),
    ("ERROR", "General error"),
    ("ERROR_INVALID_ARGUMENT", "Invalid function argument"),
    ("ERROR_NOT_SUPPORTED", "Attachment not supported on this platform"),
    ("ERROR_PTRACE_ERROR", "General ptrace error"),
    ("ERROR_PTRACE_OPERATION_NOT_PERMITTED", "ptrace returned EPERM, operation not permitted"),
    ("ERROR_PTRACE_PROCESS_NOT_FOUND", "ptrace returned ESRCH, no such process"),
];

#[test]
fn the_headers_agree_with_the_library_and_with_rocm_in_c_and_in_cpp() {
    // The driver goes by the file's name unless it is the C++ one.
    for (compiler, standard) in [("cc", "-std=c11"), ("c++", "-std=c++17")] {
        if !has(&[compiler]) {
            return;
        }
        let (mut program, _directory) = linked(compiler, "library/interface.c", &[standard, "-pedantic"]);
        let outcome = program.run().succeeds();
        let mut lines = outcome.stdout.lines();
        for (number, (name, string)) in STATUSES.into_iter().enumerate() {
            let name = format!("ROCATTACH_STATUS_{name}");
            assert_eq!(lines.next().unwrap(), format!("{number} {name} {name}: {string}"));
        }
        let ["version", library, header] = lines.next().unwrap().split(' ').collect::<Vec<_>>()[..] else {
            panic!("{outcome}")
        };
        assert_eq!(library, header);
        rocinject(&["--version"]).run().stdout_has(header);
        assert_eq!(lines.next(), Some("calls 2 2 0 2 19 0"));
    }
}

#[test]
fn every_function_works_through_ctypes() {
    if !has(&["python3"]) {
        return;
    }
    let mut host = Host::with(&["--worker", ""]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/library/caller.py");
    command("python3").arg(script).arg(library()).args([Rocm::current().test_tool(), host.id()]).run().succeeds();
    assert_eq!(counts(&mut host), [6, 6]);
    let rounds = ["single", "tree", "legacy"].map(|round| host.lines(&format!("env ROCP_ROUND={round}")).len());
    assert_eq!(rounds, [1, 2, 3]);
}
