//! Yama's four levels, in a guest on Debian 11's kernel: the setting is global, and 3 is for good.

use serde_json::Value;

use super::guest::{KERNEL, ROOT, add_programs, boot};
use super::{ROCINJECT, WITH_PTRACE, build_confine, sh, staged, user};
use crate::support::{Process, Rocm};

struct Guest(Process);

/// A host in the guest. Its output goes to the console, like everything else.
struct Target {
    pid: u32,
    install: &'static str,
}

impl Guest {
    fn boot() -> Self {
        build_confine();
        Rocm::current().copy_to(format!("{ROOT}/current"));
        Rocm::v7_2().copy_to(format!("{ROOT}/7.2"));
        sh("cd \"$1\" && cp \"$2\" /run/confine . && cp \"$2\" capable", &[ROOT, ROCINJECT]);
        add_programs(&["setpriv", "setcap"]);
        let mut guest = Self(boot(256, 1));
        guest.run("setcap cap_sys_ptrace=ep /capable");
        guest
    }

    /// Runs a command, and gives its status and its one line of output.
    fn ask(&mut self, words: &str) -> (i32, String) {
        // By its name alone, the shell would run its own, lesser setpriv.
        let words = words.replace("setpriv", "/usr/bin/setpriv");
        self.0.send(&format!("output=$({words}); echo \"status $? $output\""));
        let answer: String = self.0.expect("status").value();
        let (status, output) = answer.split_once(' ').unwrap();
        (status.parse().unwrap(), output.into())
    }

    #[track_caller]
    fn run(&mut self, words: &str) {
        assert_eq!(self.ask(words), (0, String::new()), "{words}");
    }

    fn start(&mut self, launcher: &str, install: &'static str) -> Target {
        self.0.send(&format!("ROCP_TOOL_ATTACH=1 /usr/bin/{launcher} /{install}/bin/host --no-stdin &"));
        Target { pid: self.0.expect("ready").field("pid"), install }
    }

    #[track_caller]
    fn expect_report(&mut self, words: &str, target: &Target, status: i32, field: &str, value: &str) {
        let Target { pid, install } = target;
        let tool = format!("/{install}/lib/standin/libtest-tool.so");
        let answer = self.ask(&format!("{words} -p {pid} -t {tool} --send-tool --json"));
        let object: Value = serde_json::from_str(&answer.1).unwrap_or_default();
        assert!(answer.0 == status && object[field] == value, "`{words}` on {install}: no {value} in {answer:?}");
    }

    #[track_caller]
    fn captures(&mut self, attacher: &str, target: &Target) {
        self.expect_report(&format!("{attacher} doctor"), target, 0, "outcome", "attachable");
        self.expect_report(&format!("{attacher} -d 1"), target, 0, "outcome", "detached");
        for word in ["attached", "detached"] {
            self.0.expect(&format!("{word} pid={}", target.pid));
        }
    }

    #[track_caller]
    fn is_refused(&mut self, attacher: &str, target: &Target, cause: &str) {
        for name in ["doctor", "attach"] {
            self.expect_report(&format!("{attacher} {name}"), target, 1, "cause", cause);
        }
    }
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn each_level_allows_what_it_should_and_explains_the_rest() {
    staged(&["qemu-system-x86_64", KERNEL, "busybox", "cpio", "setpriv", "setcap"], || {
        let mut guest = Guest::boot();
        let owner = format!("{} /rocinject", user(1000));
        let capable_owner = format!("{} /capable", user(1000));
        let capable_stranger = format!("{} /capable", user(2000));
        let sidecar = format!("{} {WITH_PTRACE} /rocinject", user(2000));
        let willing = guest.start(&format!("{} /confine any-ptracer --", user(1000)), "current");
        for level in 0..=3 {
            guest.run(&format!("echo {level} >/proc/sys/kernel/yama/ptrace_scope"));
            let cause = format!("yama_{level}");
            for install in ["current", "7.2"] {
                let target = guest.start(&user(1000), install);
                match level {
                    0 => guest.captures(&owner, &target),
                    1 | 2 => {
                        guest.is_refused(&owner, &target, &cause);
                        guest.is_refused(&capable_stranger, &target, "not_owner");
                        guest.captures(&capable_owner, &target);
                        guest.captures(&sidecar, &target);
                    }
                    _ => [&owner, &capable_owner, "/rocinject"]
                        .into_iter()
                        .for_each(|attacher| guest.is_refused(attacher, &target, &cause)),
                }
            }
            match level {
                0 | 1 => guest.captures(&owner, &willing),
                _ => guest.is_refused(&owner, &willing, &cause),
            }
        }
        assert_eq!(guest.0.lines("interrupted"), []);
    });
}
