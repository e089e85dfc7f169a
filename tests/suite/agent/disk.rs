//! Nothing stays on disk but the capture.

use std::fs;
use std::path::Path;

use super::{PLAIN, busy, ended, everything_in, session_file};
use crate::capture::front_ends::through_library;
use crate::capture::{capture, files_of, on};
use crate::support::{Launch, Rocm, TempDir};

#[test]
fn spill_files_the_counter_and_the_marker_all_go() {
    let host = busy(&Rocm::current(), &[]);
    files_of(&mut capture(&host, "-o first"));
    on(&host, "attach -o second -d 0").run().succeeds();
    ended(&host);
    assert_eq!(everything_in(&host.directory), ["first_results.db", "second_results.db"]);
    assert!(!Path::new(&session_file(&host)).exists());

    let host = busy(&Rocm::current(), &[]);
    files_of(&mut capture(&host, PLAIN));
    fs::remove_file(session_file(&host)).unwrap();
    assert!(everything_in(&host.directory).iter().any(|name| name.ends_with(".rocprofv3")));
}

#[test]
fn each_process_spills_in_a_directory_of_its_own() {
    let (hosts, shared) = ([(); 2].map(|()| busy(&Rocm::current(), &[])), TempDir::shared());
    for _ in 0..2 {
        for host in &hosts {
            on(host, "attach --kernel-trace").env("ROCPROF_TMPDIR", &*shared).run().succeeds();
        }
        let files = shared.files();
        let directories: Vec<_> = files.iter().map(|file| Path::new(file).parent()).collect();
        assert!(directories.len() == 2 && directories[0] != directories[1], "{files:?}");
        hosts.iter().for_each(|host| assert_eq!(files_of(&mut on(host, "detach --json")).len(), 1));
        assert_eq!(everything_in(&shared), [""; 0]);
    }
}

#[test]
fn the_library_still_has_the_tool_number_a_name_that_comes_again() {
    let host = busy(&Rocm::current(), &[]);
    for _ in 0..3 {
        through_library(&host, &["ROCPROF_KERNEL_TRACE=1", "ROCPROF_OUTPUT_FILE_NAME=x"]).stdout_has("_detach 0");
    }
    assert_eq!(everything_in(&host.directory), ["x_1_results.db", "x_2_results.db", "x_results.db"]);
    assert!(!Path::new(&session_file(&host)).exists());
}
