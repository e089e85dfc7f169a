//! The recorder, from a sidecar with CAP_SYS_PTRACE alone, in a container that can write nowhere.

use super::container::{App, Container};
use super::roots::{SYSROOT, musl, old_glibc};
use super::{Attacher, ROCINJECT, only_object, staged};
use crate::record::trace::{events, named};
use crate::record::{OFFSET, SCALE, assert_counts};
use crate::support::{Launch, Rocm};

/// Records in each of `ways`, with each root that `container` makes.
fn record_from_a_sidecar(ways: &[&str], container: impl Fn() -> Container) {
    let init = Container::new(3000).holding(ROCINJECT, "/rocinject").volume("library", "/library");
    let supplied = init.command("launch --keep --library-directory /library").run().succeeds().stdout;
    let launched = container().volume("library", "/library").with_variables(&supplied.lines().collect::<Vec<_>>());
    let all = [(container().with_variables(&[]), "late"), (launched, "launch")];
    for (container, way) in all.into_iter().filter(|(_, way)| ways.contains(way)) {
        let mut app = container.start_program("/opt/rocm/bin/job");
        let sidecar = app.sidecar();
        assert_eq!(sidecar.reports("record --all --dry-run", "recordable")["record_way"], way);
        sidecar.reports("record --all --keep", "recording");
        app.host.ask("work 3");
        // HIP reports kernels in batches.
        crate::support::wait_until("every kernel is there", || {
            sidecar.reports("record --all --last", "recorded")["markers"][0]["count"] == 3
        });
        let last = sidecar.command("record --all --last --json").run().succeeds().stderr_has("read-only");
        assert_counts(&only_object(&last), "kernels", &[(SCALE, 3), (OFFSET, 6)]);
        sidecar.reports("detach --all", "detached");

        app.host.ask("spin");
        let streamed = sidecar.command("record --all -d 300ms -o -").run().succeeds().stderr_has(SCALE);
        assert!(!named(&events(&streamed.stdout), SCALE).is_empty());
        app.host.ask("rest");
        app.host.finish().succeeds();
    }
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn in_a_pod() {
    staged(&["crun"], || record_from_a_sidecar(&["late", "launch"], || App::container(&Rocm::current())));
}

/// musl does not tell a preloaded library of the others that are loaded, so `launch --keep` starts no ring there.
#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn on_musl() {
    staged(&["crun", "musl-gcc"], || record_from_a_sidecar(&["late"], || musl("current")));
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn on_glibc_2_17() {
    staged(&["crun", SYSROOT], || record_from_a_sidecar(&["late", "launch"], || old_glibc("7.2")));
}
