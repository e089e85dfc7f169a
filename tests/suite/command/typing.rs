//! The command line as people type it: short forms, help, and slips.

use std::fs;

use crate::capture::{capture, on, only};
use crate::support::{Host, Launch, Outcome, TempDir, rocinject};

fn typed(line: &str) -> Outcome {
    rocinject(&line.split_whitespace().collect::<Vec<_>>()).run()
}

#[test]
fn a_plain_pid_selects_as_the_option_does() {
    let hosts = [(); 2].map(|()| Host::with(&[]));
    let (first, second) = (hosts[0].pid(), hosts[1].pid());
    for line in
        [format!("list {first} {second}"), format!("{first},{second} list"), format!("list -p {first} {second}")]
    {
        let pids: Vec<_> =
            typed(&format!("{line} --json")).succeeds().json().iter().map(|row| row["pid"].clone()).collect();
        assert_eq!(pids, [first, second]);
    }
    typed("list 12x").exits(2).stderr_has("invalid PID \"12x\"");
    typed("record vllm").exits(2).stderr_has("--match selects by title");
    typed("idle 12").exits(2).stderr_has("does not apply");
}

#[test]
fn times_take_units_and_a_start_can_be_a_delay() {
    let host = Host::with(&[]);
    capture(&host, "--duration 20ms --timeout 2min").run().succeeds().stderr_has("Attaching for 20 msec");
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let report = only(&capture(&host, "--start-at +700MS --timeout 30").run().succeeds());
    assert!(report["attached_at"].as_f64().unwrap() >= before + 0.7, "{report}");
    for bad in ["--start-at +soon", "--start-at +-1s", "--timeout 0s", "--timeout 5parsecs"] {
        capture(&host, bad).run().exits(2).stderr_has("invalid time");
    }
}

#[test]
fn each_command_has_a_help_with_its_own_options_and_an_example_that_parses() {
    let general = typed("--help").succeeds().stdout;
    assert_eq!(typed("help").succeeds().stdout, general);
    for (name, has, lacks) in [
        ("record", "--keep ", "--collect "),
        ("top", "--ring-size", "--keep"),
        ("launch", "--stock-tool", "--pid"),
        ("attach", "--kernel-trace", "--collect"),
        ("detach", "--if-attached", "--kernel-trace"),
        ("list", "--ranks", "--duration"),
        ("doctor", "--output-directory", "--keep "),
        ("idle", "Usage: rocinject idle\n", "--"),
    ] {
        let help = typed(&format!("help {name}")).succeeds().stdout_has(has).stdout;
        assert!(!help.contains(lacks), "{help}");
        assert_eq!(typed(&format!("{name} --help")).succeeds().stdout, help);
        // The version is printed once all before it has been read.
        let example = help.split_once("Example:\n  rocinject ").unwrap().1.lines().next().unwrap();
        typed(&format!("{} -V", example.split(" -- ").next().unwrap())).succeeds();
    }
    typed("attach --help-all").succeeds().stdout_has("--att-target-cu");
}

#[test]
fn a_slip_gets_the_nearest_name_and_nonsense_none() {
    for (line, meant) in [
        ("recrod", "record"),
        ("help detatch", "detach"),
        ("LIST", "list"),
        ("doc", "doctor"),
        ("version", "--version"),
        ("--list", "list"),
        ("--kernal-trace", "--kernel-trace"),
        ("--kernel_trace", "--kernel-trace"),
        ("-kernel-trace", "--kernel-trace"),
        ("--output-dir=x", "--output-directory"),
        ("--jsno", "--json"),
    ] {
        typed(line).exits(2).stderr_has(&format!("did you mean `{meant}`?"));
    }
    for line in ["--nonsense", "-x", "stray"] {
        assert!(!typed(line).exits(2).stderr.contains("did you mean"), "{line}");
    }
}

#[test]
fn options_that_need_or_exclude_another_say_which() {
    for (line, words) in [
        ("--remove-originals", "--remove-originals needs --collect"),
        ("--collect out.tar.gz", "`--collect -` writes a tar archive"),
        ("--collect OUT.zip", "end it in /"),
        ("--keep-last 2", "--keep-last needs --every"),
        ("--every 10m", "give -d"),
        ("--every 10 -d 1", "a time with its unit"),
        ("--every 5s -d 5s", "longer than -d"),
        ("--every 5s -d 1s --keep-last 0", "above zero"),
        ("attach --every 5s -d 1s", "does not apply"),
        ("--if-attached", "does not apply"),
        ("-q -v", "--quiet does not go with --verbose"),
    ] {
        typed(&format!("2147483647 {line}")).exits(2).stderr_has(words);
    }
}

#[test]
fn quiet_leaves_answers_warnings_and_errors() {
    let host = Host::with(&[]);
    let quiet = on(&host, "-q -d 0 --kernel-trace").run().succeeds();
    assert_eq!((&*quiet.stdout, &*quiet.stderr, host.directory.files().len()), ("", "", 1));
    on(&host, "-q -d 0").run().succeeds().stderr_has("warning:");
    on(&host, "-q -d 0 --hip-trace").run().exits(1).stderr_has("error:");
    on(&host, "list -q").run().succeeds().stdout_has(&host.id());
}

#[test]
fn a_detach_can_be_asked_to_succeed_with_nothing_to_end() {
    let mut launcher = Host::with(&["--no-rocm", "--worker", ""]);
    let outcomes = |host: &Host| {
        let rows = on(host, "detach --json --if-attached").run().succeeds().json();
        rows.iter().map(|row| row["outcome"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(outcomes(&launcher), ["skipped", "skipped"]);
    on(&launcher, "attach --kernel-trace").run().succeeds();
    assert_eq!(outcomes(&launcher), ["skipped", "detached"]);
    let worker = launcher.child();
    let again = typed(&format!("detach {worker} --if-attached -q")).succeeds();
    assert_eq!(again.stdout + &again.stderr, "");
    typed(&format!("detach {worker}")).exits(1);
    typed("detach 2147483647 --if-attached").exits(1).stderr_has("no such process");
}

#[test]
fn an_input_file_gets_the_options_to_give_however_it_was_saved() {
    let directory = TempDir::private();
    let advice = |text: &str| {
        fs::write(directory.join("input"), text).unwrap();
        rocinject(&["-i", &directory.path("input")]).run().exits(2)
    };
    let job = "\n  --pmc A B --kernel-include-regex 'a|b' --stats --hip-trace=no # an attach has no list_avail\n";
    for (text, expected) in [
        ("# two passes\npmc: A B # first\n\npmc : C\n", "one of these lines instead:\n  --pmc A B\n  --pmc C\n"),
        ("jobs:\n- pmc: [A, B]\n  kernel_include_regex: a|b\n  stats: True\n  hip_trace: no\n  list_avail: 1\n", job),
        (
            r#"{"jobs": [{"pmc": ["A", "B"], "kernel_include_regex": "a|b", "stats": true, "hip_trace": false, "list_avail": 1}]}"#,
            job,
        ),
        ("jobs:\n- pmc: [A\n", "malformed, at line"),
        ("other: 1\n", "neither `jobs` nor `pmc:` lines"),
    ] {
        advice(text).stderr_has(expected);
        advice(&format!("\u{feff}{}", text.replace('\n', " \r\n"))).stderr_has(expected);
    }
    typed("-i /missing.yaml").exits(2).stderr_has("cannot read /missing.yaml");
}

#[test]
fn a_recording_of_a_few_milliseconds_says_how_to_ask_for_seconds() {
    let says =
        |line: &str| typed(&format!("{line} -p 2147483647")).exits(1).stderr.contains("for seconds, write -d 5s");
    assert_eq!(["record -d 5", "top -d 5", "record -d 5ms", "record -d 5000"].map(says), [true, true, false, false]);
}
