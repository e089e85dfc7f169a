//! Containers that a user makes without root, as Apptainer and rootless Podman do.

use super::{Attacher, TOOL, aimed_at, assert_untouched, host, install, staged, user};
use crate::support::Rocm;

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn its_owner_attaches_from_outside_and_from_inside() {
    staged(&["setpriv"], || {
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            install(&rocm);
            let owner = user(1000);
            let mut target = host(&format!("{owner} unshare --map-root-user --pid --kill-child --mount-proc"));
            let pid = owner.reports("list", "attachable")["pid"].clone();
            user(2000).is_refused(&format!("-p {pid} -t {TOOL}"), "uid_mismatch", "uid 1000");
            owner.captures(&format!("-p {pid} -t {TOOL}"), &mut target);
            let inside = format!("{owner} nsenter -t {pid} -U -m -p --preserve-credentials");
            inside.captures("-p 1", &mut target);
            target.finish().succeeds();
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_second_container_of_the_same_user_is_told_why_it_cannot() {
    staged(&["setpriv"], || {
        install(&Rocm::current());
        // Apptainer keeps the user's own uid, so that two containers look alike in every field.
        let kinds = ["--map-root-user", "--map-current-user"].map(|map| format!("{} unshare {map}", user(1000)));
        for launcher in kinds.iter().chain([&user(1000)]) {
            let mut target = host(launcher);
            for sibling in &kinds {
                sibling.is_refused(&aimed_at(&target), "user_namespace", "nsenter");
            }
            assert_untouched(&mut target);
        }
    });
}
