//! Root captures the job of another user.

use super::{Attacher, host, install, sh, staged};
use crate::support::{Host, Rocm};

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_name_is_kept_in_a_directory_that_only_the_target_can_make() {
    staged(&["setpriv"], || {
        install(&Rocm::current());
        sh("install -d -o 1000 /run/out", &[]);
        let hosts = [(); 2].map(|()| host(&super::user(1000)));
        let arguments =
            |host: &Host| format!("-p {} --kernel-trace -o run --output-directory /run/out/new", host.pid());
        assert_eq!(
            "".reports(&format!("attach {}", arguments(&hosts[0])), "attached")["warnings"],
            serde_json::json!([])
        );
        // The name is reserved meanwhile.
        let second = "".reports(&format!("{} -d 0", arguments(&hosts[1])), "detached");
        assert!(second["files"][0]["path"].as_str().unwrap().starts_with("/run/out/new/run-"), "{second}");
        let first = "".reports(&format!("detach -p {}", hosts[0].pid()), "detached");
        assert_eq!(first["files"][0]["path"], "/run/out/new/run_results.db");
    });
}
