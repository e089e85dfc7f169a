//! An option does what it says, whatever came before or beside it.

use super::{capture, files_of, only};
use crate::support::{Host, Launch};

#[test]
fn a_switch_that_is_turned_off_is_off_after_a_capture_that_had_it_on() {
    let host = Host::with(&[]);
    let has_stats = |options| files_of(&mut capture(&host, options)).iter().any(|path| path.ends_with("_stats.csv"));
    assert_eq!(["-f csv --stats --marker-trace", "-f csv --stats=no"].map(has_stats), [true, false]);
    // A trace cannot be turned off, and that is said.
    assert_eq!(only(&capture(&host, "--marker-trace=no").run().exits(1))["cause"], "settings_changed");
}

#[test]
fn a_switch_that_is_turned_off_beats_the_targets_own_variable() {
    let host = Host::with(&["--setenv", "ROCPROF_MARKER_API_TRACE=1"]);
    assert!(!files_of(&mut capture(&host, "-f csv --marker-trace=no")).concat().contains("marker"));
}

#[test]
fn a_variable_that_is_given_beats_one_that_an_option_implies() {
    let host = Host::with(&[]);
    let sampling = "--force --pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 1";
    for (option, name) in
        [("--hip-trace", "ROCPROF_HIP_EVENT_TRACE"), (sampling, "ROCPROFILER_PC_SAMPLING_BETA_ENABLED")]
    {
        for options in [format!("{option} --env {name}=0"), format!("--env {name}=0 {option}")] {
            let report = only(&capture(&host, &format!("--dry-run {options}")).run().succeeds());
            assert_eq!(report["variables"][name], "0", "{options}");
        }
    }
}

#[test]
fn a_name_that_is_a_directory_gets_the_default_name_in_it() {
    let host = Host::with(&[]);
    for (name, directory) in [("dir/", "dir/"), (".", ""), ("a/b/.", "a/b/")] {
        let [path] = &files_of(&mut capture(&host, &format!("-o {name}")))[..] else { panic!("{name}") };
        let name = path.strip_prefix(&host.directory.path(directory)).unwrap();
        assert!(name.starts_with(char::is_alphanumeric) && name.contains(&format!("-{}-", host.pid())), "{path}");
    }
}

#[test]
fn a_tilde_that_the_shell_left_alone_makes_no_directory() {
    let host = Host::with(&[]);
    for option in ["--output-directory=~/traces", "--collect=~", "--output-file=~/run"] {
        capture(&host, option).run().exits(2).stderr_has("the shell did not expand");
    }
    assert_eq!(host.directory.files(), [""; 0]);
}
