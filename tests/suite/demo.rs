//! `tests/demo.sh`.

use std::path::Path;

use crate::support::{Launch, binary, command, in_pid_namespace};

#[test]
#[ignore = "slow"]
fn the_demo_lists_attaches_and_shows_a_capture() {
    in_pid_namespace(|| {
        let mut demo = command(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/demo.sh"));
        demo.env("CARGO_TARGET_DIR", binary().ancestors().nth(2).unwrap()).current_dir("/");
        let mut demo = demo.start();
        let pid: u32 = demo.expect("ready").field("pid");
        let outcome = demo.finish().succeeds().stdout_has("stand-in").stdout_has(" attachable ").stdout_has("\npong\n");
        let outcome = outcome.stdout_has("  scale_values(int*, int)\n");
        assert!(outcome.stdout.lines().last().unwrap().starts_with(&format!("stand_in,{pid},")), "{outcome}");
    });
}
