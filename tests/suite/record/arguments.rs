//! The command line of `record`, `top` and `launch`, and durations.

use super::{Job, Way, stop};
use crate::support::{Launch, rocinject};

#[test]
fn a_duration_may_be_typed_in_any_usual_way() {
    let job = Job::start(Way::Launch);
    let cases =
        [("90000", "90.0 s"), ("90s", "90.0 s"), (" 1.5 MIN ", "90.0 s"), ("1m30s", "90.0 s"), ("2h", "7200 s")];
    for (typed, meant) in [("60500ms", "60.5 s"), ("2m", "120 s"), ("61 seconds", "61.0 s")].into_iter().chain(cases) {
        stop(job.recorder(&["-o", "/dev/null", "-d", typed]))
            .succeeds()
            .stderr_has(&format!("1 process for {meant}\n"));
    }
}

#[test]
fn what_makes_no_sense_is_named() {
    let cases = [
        ("record -d 5x", "invalid duration \"5x\""),
        ("record -d 1.5", "such as 5s"),
        ("record -d 1m30", "invalid duration"),
        ("record -d 99999999999999999999s", "invalid duration"),
        ("record -d 100000h", "up to ten years"),
        ("record --ring-size 3M", "a power of two"),
        ("record --ring-size 32K", "from 64K to 1G"),
        ("record --ring-size 2G", "from 64K to 1G"),
        ("record --pmc SQ_WAVES", "it is for the stock tool"),
        ("record --kfd-trace", "it is for the stock tool"),
        ("record -r=no", "every trace is switched off"),
        ("record --keep --last", "--keep does not go with --last"),
        ("record --last --kernel-trace", "--kernel-trace does not go with --last"),
        ("record --keep -o x", "does not go with --keep"),
        ("record --json -o -", "both need standard output"),
        ("top --keep", "--keep does not apply"),
        ("attach --ring-size 1M", "--ring-size does not apply"),
        ("launch", "--pid does not apply"),
    ];
    for (line, words) in cases {
        rocinject(&["-p", "2147483647"]).args(line.split(' ')).run().exits(2).stderr_has(words);
    }
    rocinject(&["launch"]).run().exits(2).stderr_has("launch needs a program");
}
