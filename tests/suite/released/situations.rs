//! Things that happen to users, to be played to a release and to us.

use std::path::Path;

use libc::{SIGINT, SIGSTOP};

use super::{cli, settle};
use crate::support::{Host, Launch, Outcome, Rocm, state, wait_until};

/// How each command ended, always in the same order. It selects broadly, so it needs a PID namespace.
pub fn play(binary: &Path) -> Vec<Outcome> {
    let mut play = Play { binary, tool: format!("-t {}", Rocm::current().test_tool()), outcomes: Vec::new() };
    play.bad_usage();
    play.nothing_there();
    play.captures();
    play.unfit_processes();
    play.bad_settings();
    play.mixed_results();
    play.failed_calls();
    play.endings();
    play.outcomes
}

struct Play<'a> {
    binary: &'a Path,
    tool: String,
    outcomes: Vec<Outcome>,
}

impl Play<'_> {
    fn run(&mut self, arguments: &str) {
        self.outcomes.push(cli(self.binary, &format!("--json {arguments}")).run());
    }

    fn on(&mut self, host: &Host, arguments: &str) {
        settle(host);
        let mut command = cli(self.binary, &format!("--json -p {} {arguments}", host.pid()));
        self.outcomes.push(command.current_dir(&host.directory).run());
    }

    fn every_command(&mut self, selector: &str) {
        let tool = self.tool.clone();
        self.run(&format!("list {selector}"));
        for command in ["doctor", "--dry-run", "-d 0", "attach"] {
            self.run(&format!("{command} {tool} {selector}"));
        }
        self.run(&format!("detach {selector}"));
    }

    fn bad_usage(&mut self) {
        for arguments in ["", "attach", "detach", "no-such-command", "--no-such-flag", "-p", "-p none"] {
            self.run(arguments);
        }
        let host = Host::with(&[]);
        for arguments in ["-d never", "--kernel-trace -f none", "--send-tool", "--env NO_VALUE"] {
            self.on(&host, arguments);
        }
    }

    fn nothing_there(&mut self) {
        self.every_command("--all");
        // Above the highest PID that Linux allows.
        self.every_command("-p 5000000");
    }

    fn captures(&mut self) {
        let place = [("SLURM_JOB_ID", "42"), ("SLURM_STEP_ID", "0"), ("SLURM_PROCID", "5")];
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            let host = Host::start(rocm.host().envs(place));
            for arguments in [
                "list",
                "doctor",
                "doctor --kernel-trace",
                "--dry-run --kernel-trace",
                "-d 0 --kernel-trace",
                "attach --kernel-trace",
                "attach --kernel-trace",
                "list",
                "detach --collect copies",
                "detach",
                "-d 0 --hip-trace",
                &format!("-d 0 -t {}", rocm.test_tool()),
            ] {
                self.on(&host, arguments);
            }
        }
    }

    fn unfit_processes(&mut self) {
        let mut stopped = Host::with(&[]);
        stopped.signal(SIGSTOP);
        wait_until("it has stopped", || state(stopped.pid()) == 'T');
        let disabled = Host::start(Rocm::current().host().env_remove("ROCP_TOOL_ATTACH"));
        for host in [stopped, disabled, Host::start(&mut Rocm::v7_0().host()), Host::with(&["--no-rocm"])] {
            self.every_command(&format!("-p {}", host.pid()));
        }
        self.on(&Host::with(&["--late"]), "-d 0 --kernel-trace");
    }

    fn bad_settings(&mut self) {
        let host = Host::with(&[]);
        std::fs::write(host.directory.join("text"), "not a library, and not a directory").unwrap();
        for arguments in [
            "",
            "-t /no/such/tool.so",
            "-t ./text",
            "--kernel-trace --output-directory text",
            "--kernel-trace --start-at 1000000000",
        ] {
            self.on(&host, &format!("-d 0 {arguments}"));
        }
        self.on(&Host::with(&["--setenv", "ROCPROF_STATS_SUMMARY_UNITS=years"]), "-d 0 --kernel-trace");
    }

    fn mixed_results(&mut self) {
        let (mut fit, unfit) = (Host::with(&[]), Host::start(Rocm::current().host().env_remove("ROCP_TOOL_ATTACH")));
        self.every_command(&format!("-p {},{}", fit.pid(), unfit.pid()));
        // e60dbd2 wrongly skipped such a worker unless it was named. A fork-only child is rightly skipped.
        drop(unfit);
        fit.ask("fork");
        self.every_command("--all");
        self.every_command("--match no-such-title");
    }

    fn failed_calls(&mut self) {
        let cycle = format!("-d 0 {}", self.tool);
        for fault in ["ATTACH_CODE=6", "DETACH_CODE=6", "ATTACH=exit:0", "ATTACH=exec", "DETACH=crash"] {
            self.on(&Host::with(&[]), &format!("{cycle} --env ROCP_TEST_{fault}"));
        }
        let mut host = Host::with(&["--setenv", "ROCP_TEST_ATTACH=block"]);
        self.on(&host, &format!("{cycle} --timeout 2"));
        host.expect("blocked");
        self.on(&host, "list");
    }

    fn endings(&mut self) {
        let start = |host: &Host| cli(self.binary, &format!("--json -p {} {}", host.pid(), self.tool)).start();

        let host = Host::with(&[]);
        let mut run = start(&host);
        run.expect_stderr("Press Enter");
        run.signal(SIGINT);
        let signalled = run.wait();

        let mut host = Host::with(&[]);
        let mut run = start(&host);
        run.expect_stderr("Press Enter");
        host.send("quit 0");
        let exited = run.wait();

        let mut host = Host::with(&["--setenv", "ROCP_TEST_ATTACH=block"]);
        let mut run = start(&host);
        host.expect("blocked");
        run.signal(SIGINT);
        self.outcomes.extend([signalled, exited, run.wait()]);
    }
}
