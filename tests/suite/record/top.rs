//! `rocinject top`.

use std::ffi::CStr;
use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use super::ranks::Ranks;
use super::{Job, SCALE, Way, column, recording, stop};
use crate::support::{Launch, binary, command, wait_until};

#[test]
fn with_no_terminal_it_prints_plain_tables_again_and_again() {
    let mut job = Job::start(Way::Late);
    let top = recording(&mut job.rocinject(&["top"]));
    for name in ["early", "late"] {
        job.ask(&format!("kernel {name}"));
        top.expect_stdout(&format!("  {name}\n"));
    }
    let outcome = stop(top).succeeds();
    assert!(outcome.stdout.matches("  early\n").count() == 1 && !outcome.stdout.contains('\x1b'), "{outcome}");
    assert!(job.listed()["recording_since"].is_null());
}

#[test]
fn it_follows_a_kept_ring_from_now_on_and_leaves_it_running() {
    let mut job = Job::start(Way::Launch);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    job.ask("work 7");
    let top = recording(&mut job.rocinject(&["top", "--json"]));
    job.ask("work 3");
    top.expect_stdout(SCALE);
    job.ask("work 2");
    let periods = stop(top).succeeds().json();
    assert_eq!(
        periods.iter().filter_map(|period| column(period, "kernels", "count").get(SCALE).copied()).sum::<u64>(),
        5
    );
    assert!(periods.iter().all(|period| period["dropped"] == 0));
    job.rocinject(&["top", "-d", "10ms"]).run().succeeds();
    assert!(job.listed()["recording_since"].is_f64());
}

#[test]
fn it_ends_with_the_reader_of_its_output() {
    let job = Job::start(Way::Launch);
    command("sh").args(["-c", "\"$0\" top -p $1 | head -n 1"]).arg(binary()).arg(job.id()).run().succeeds();
    assert!(job.listed()["recording_since"].is_null());
}

/// Both ends of a new terminal.
#[allow(unsafe_code)]
fn terminal() -> [File; 2] {
    let open =
        |path: &str, flags| OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY | flags).open(path);
    let (screen, mut name) = (open("/dev/ptmx", libc::O_NONBLOCK).unwrap(), [0u8; 64]);
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&screen);
    // SAFETY: the descriptor is open, and the buffer has that size.
    assert_eq!(unsafe { libc::unlockpt(descriptor) | libc::ptsname_r(descriptor, name.as_mut_ptr().cast(), 64) }, 0);
    [screen, open(CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap(), 0).unwrap()]
}

#[test]
fn on_a_terminal_it_fits_the_screen_and_changes_no_mode_so_that_a_kill_leaves_none() {
    let mut job = Job::start(Way::Launch);
    job.ask("spin");
    let [mut screen, inside] = terminal();
    let stty = |words: &[&str]| command("stty").args(words).stdin(inside.try_clone().unwrap()).run().succeeds().stdout;
    stty(&["rows", "12", "columns", "50"]);
    let modes = || stty(&["-g"]);
    let before = modes();
    let mut top =
        job.rocinject(&["top"]).stdin(inside.try_clone().unwrap()).stdout(inside.try_clone().unwrap()).start();
    let mut shown = Vec::new();
    wait_until("two screens have been drawn", || {
        let _ = screen.read_to_end(&mut shown);
        String::from_utf8_lossy(&shown).matches("\x1b[J").count() >= 2
    });
    top.signal(libc::SIGKILL);
    top.wait().dies_of(libc::SIGKILL);
    assert_eq!(modes(), before);
    let shown = String::from_utf8(shown).unwrap();
    let frame = shown.strip_prefix("\x1b[H").unwrap().split("\x1b[J").next().unwrap().replace("\x1b[K\r", "");
    assert!(frame.contains("The GPU was") && frame.contains("KERNEL") && !frame.contains('\x1b'), "{frame:?}");
    assert!(frame.lines().count() < 12 && frame.lines().all(|line| line.len() < 50), "{frame}");
}

#[test]
fn the_verdict_and_eight_ranks_fit_80_by_24_and_record_fits_the_width_of_standard_error() {
    let mut ranks = Ranks::start(8);
    ranks.ask(&["on 5 takes 90000", "spin"]);
    let [mut screen, inside] = terminal();
    command("stty").args(["rows", "24", "columns", "80"]).stdin(inside.try_clone().unwrap()).run().succeeds();
    let mut read_until = |end: &str| {
        let mut shown = Vec::new();
        wait_until("it has been shown", || {
            let _ = screen.read_to_end(&mut shown);
            String::from_utf8_lossy(&shown).contains(end)
        });
        String::from_utf8(shown).unwrap()
    };
    let top = ranks.rocinject(&["top"]).stdout(inside.try_clone().unwrap()).start();
    let shown = read_until("\x1b[J");
    stop(top).succeeds();
    let frame = shown.strip_prefix("\x1b[H").unwrap().split("\x1b[J").next().unwrap().replace("\x1b[K\r", "");
    assert!(frame.lines().nth(1).unwrap().starts_with("Straggler: rank 5 "), "{frame}");
    assert!((0..8).all(|rank| frame.contains(&format!("\nrank {rank}  "))), "{frame}");
    assert!(frame.lines().count() < 24 && frame.lines().all(|line| line.len() < 80), "{frame}");

    let mut record = ranks.rocinject(&["record", "--json", "-d", "100ms", "-o", "/dev/null"]);
    let mut recorder = record.stderr(inside).start();
    let shown = read_until("hipStreamSynchronize");
    recorder.wait().succeeds();
    assert!(shown.contains("Straggler: rank 5 ") && shown.lines().all(|line| line.len() <= 80), "{shown}");
}

#[test]
fn a_window_of_whole_seconds_has_every_process_in_each_period() {
    let ranks = Ranks::start(8);
    assert_eq!(ranks.rocinject(&["top", "--json", "-d", "2s"]).run().succeeds().json().len(), 2 * 8);
}
