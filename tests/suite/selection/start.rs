//! `--start-at`.

use rustix::time::{ClockId, clock_gettime};

use super::{about, cli, date, now, test_tool};
use crate::support::{Host, Launch, Snapshot, in_pid_namespace};

/// Times are given to the microsecond.
const ROUNDING: f64 = 1e-5;

/// The stand-in's clock at a given Unix time, erring early.
fn monotonic_at(time: f64) -> f64 {
    let monotonic = clock_gettime(ClockId::Monotonic);
    monotonic.tv_sec as f64 + monotonic.tv_nsec as f64 / 1e9 + (time - now())
}

#[test]
fn no_attach_comes_early() {
    in_pid_namespace(|| {
        // A distant start is waited for in two steps.
        let runs = [1.0, 3.5].map(|delay| {
            let (host, start) = (Host::with(&["--worker", ""]), now() + delay);
            let arguments = format!("attach --json -p {} {} --start-at {start:.6}", host.pid(), test_tool());
            (cli(&arguments).start(), host, start - ROUNDING)
        });
        for (mut command, mut host, start) in runs {
            let reports = command.finish().succeeds().json();
            assert_eq!(reports.len(), 2);
            for report in reports {
                assert!(report["attached_at"].as_f64().unwrap() >= start, "{report}");
                assert!(host.expect("attach").field::<f64>("time") / 1e9 >= monotonic_at(start));
            }
        }
    });
}

#[test]
fn each_format_means_the_same_as_to_date() {
    in_pid_namespace(|| {
        let host = Host::with(&[]);
        let before = Snapshot::of(host.pid());
        let reads = |text: &str, expected: &str| {
            for command in ["-d 1", "doctor -d 1"] {
                let mut late = cli(&format!("{command} -p {} {} --json --start-at", host.pid(), test_tool()));
                let outcome = late.arg(text).run().exits(1).stderr_has(&format!("began at {expected} is already over"));
                assert_eq!(outcome.json()[0]["cause"], "too_late");
            }
        };
        for seconds in [0, 68_169_599, 951_782_400, 951_868_800, 1_704_067_199, 1_709_210_096] {
            for format in ["+%s", "+@%s.25", "+%FT%TZ", "+%F %T.%N%:z", "+%FT%T%z"] {
                reads(&date(seconds, format), &date(seconds, "+%FT%TZ"));
            }
        }
        reads("2024-03-01T05:00:00+05:30", "2024-02-29T23:30:00Z");
        reads("2023-12-31T16:00:01-0800", "2024-01-01T00:00:01Z");
        assert_eq!(Snapshot::of(host.pid()), before);
    });
}

#[test]
fn bad_times_are_usage_errors() {
    in_pid_namespace(|| {
        let bad = "|now|12:00|+|+5x|-5|1e9|1.|1893456000000|2030-01-31|2030-01-31T12:00:00|2030-01-31T12:00Z\
            |2030-02-29T00:00:00Z|2100-02-29T00:00:00Z|2030-13-01T00:00:00Z|2030-01-00T00:00:00Z|2030-01-31T24:00:00Z\
            |2030-01-31T12:60:00Z|2030-01-31T12:00:61Z|2030-01-31T12:00:00+24:00|2030-01-31T12:00:00+00:60\
            |2030-01-31T12:00:00Zx|2500-01-01T00:00:00Z|1969-12-31T23:59:59Z|1970-01-01T00:00:00+01:00|2030-01-31T12:00:é";
        for time in bad.split('|') {
            cli("--all --start-at").arg(time).run().exits(2).stderr_has("invalid time");
        }
    });
}

#[test]
fn a_late_node_joins_the_window_and_leaves_with_the_others() {
    in_pid_namespace(|| {
        let mut host = Host::with(&[]);
        let mut joins = |left: f64| {
            let end = now() + left;
            let arguments = format!("-d 3600000 -p {} {} --start-at {:.6}", host.pid(), test_tool(), end - 3600.0);
            let outcome = cli(&arguments).run();
            if outcome.stderr.contains("is already over") {
                return false;
            }
            outcome.succeeds().stderr_has("warning: the start time passed");
            assert!(host.expect("detach").field::<f64>("time") / 1e9 >= monotonic_at(end - ROUNDING));
            true
        };
        // A loaded machine can miss what is left of the window.
        assert!(joins(0.5) || joins(4.0) || joins(30.0));
    });
}

#[test]
fn refusals_and_interrupts_do_not_wait_for_the_start() {
    in_pid_namespace(|| {
        let (mut host, plain) = (Host::with(&[]), Host::with(&["--no-rocm"]));
        let distant =
            |host: &Host| cli(&format!("--json -p {} {} --start-at 2499-01-01T00:00:00Z", host.pid(), test_tool()));
        assert_eq!(about(&distant(&plain).run().exits(1), plain.pid())["cause"], "not_rocm");

        let mut waiting = distant(&host).start();
        waiting.expect_stderr("Waiting until 2499-01-01T00:00:00Z");
        waiting.signal(libc::SIGINT);
        assert_eq!(about(&waiting.wait().exits(1), host.pid())["cause"], "interrupted");
        host.ping();
        assert_eq!(host.lines("attach"), []);
    });
}
