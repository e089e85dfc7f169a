//! Native frames.

use std::fs;

use super::{dump, functions, start_waits, thread, waits};
use crate::support::{Launch, TempDir, command, fixture, has, rocinject};

const SCENES: [(&str, &[&str]); 9] = [
    ("read", &["read", "in_read"]),
    ("write", &["write", "in_write"]),
    ("lock", &["pthread_mutex_lock", "in_lock"]),
    ("spin", &["in_spin"]),
    ("epoll", &["epoll_with_frame_pointer", "in_epoll"]),
    ("sized_pause", &["wait_in_sized_frame", "in_sized_pause"]),
    ("handler", &["clock_nanosleep", "nanosleep", "sleep", "handler", "raise", "in_handler"]),
    ("vfork", &["vfork", "in_vfork"]),
    ("signals", &["in_signals"]),
];

#[test]
fn each_thread_is_unwound_to_its_start() {
    let target = waits(&SCENES.map(|(name, _)| name));
    let dump = dump(target.pid());
    for (name, expected) in SCENES {
        let thread = thread(&dump, "name", name);
        let found = functions(thread, "native");
        assert!(found.ends_with(&[expected, &["run_scene"]].concat()), "{name}: {found:?}");
        assert_eq!(thread["truncated"], false, "{thread}");
    }
    let (reading, stuck) = (thread(&dump, "name", "read"), thread(&dump, "name", "vfork"));
    assert!(reading["native"][0]["library"].as_str().unwrap().ends_with("/libc.so.6"), "{reading}");
    assert_eq!([&reading["state"], &reading["system_call"]], ["sleeping", "read"]);
    assert_eq!([&stuck["state"], &stuck["system_call"]], ["uninterruptible", "vfork"]);
    assert_eq!(thread(&dump, "name", "spin")["state"], "running");
}

#[test]
fn gdb_finds_the_same_return_addresses() {
    if !has(&["gdb"]) {
        return;
    }
    let scenes = ["read", "lock", "epoll", "sized_pause", "handler"];
    let target = start_waits(&fixture("cc", "stacks/waits.c", &["-no-pie"]), &scenes);
    let dump = dump(target.pid());
    let mut gdb = command("gdb");
    // Debug information would add frames for inlined functions and tail calls.
    gdb.args([
        "-nx",
        "-batch",
        "-iex",
        "set debug-file-directory /nowhere",
        "-ex",
        "thread apply all frame apply all -q p/x $pc",
    ]);
    let witness = gdb.args(["-p", &target.pid().to_string()]).run().succeeds().stdout;
    for name in scenes {
        let part = witness.split("\nThread ").find(|part| part.contains(&format!("\"{name}\""))).unwrap();
        let address = |line: &str| u64::from_str_radix(line.split_once(" = 0x")?.1, 16).ok();
        // A library is loaded at a page boundary, and we give a caller's address as the last byte of its call.
        let expected: Vec<_> = part.lines().filter_map(address).map(|address| address % 4096).collect();
        let frames = thread(&dump, "name", name)["native"].as_array().unwrap();
        let distance =
            |(frame, next): (&serde_json::Value, &u64)| next.wrapping_sub(frame["offset"].as_u64().unwrap()) % 4096;
        assert_eq!(frames.len(), expected.len(), "{name}: {frames:?}\n{part}");
        assert!(frames.iter().zip(&expected).map(distance).all(|distance| distance <= 1), "{name}: {frames:?}\n{part}");
    }
}

#[test]
fn a_function_with_no_symbol_gets_no_name_even_from_a_new_file_of_the_same_path() {
    let directory = TempDir::private();
    let (path, full) = (directory.path("program"), fixture("cc", "stacks/waits.c", &["-rdynamic"]));
    command("strip").args([&full, "-o", &path]).run().succeeds();
    let target = start_waits(&path, &["read"]);
    fs::remove_file(&path).unwrap();
    fs::copy(full, &path).unwrap();
    let dump = dump(target.pid());
    let reading = thread(&dump, "name", "read");
    assert_eq!(functions(reading, "native"), ["read"]);
    assert_eq!((&reading["native"][2]["library"], &reading["truncated"]), (&path.into(), &false.into()));
    assert!(functions(thread(&dump, "tid", target.pid()), "native").contains(&"main"), "{dump}");
}

#[test]
fn a_static_program_is_unwound_too() {
    let target = start_waits(&fixture("cc", "stacks/waits.c", &["-static-pie"]), &["read"]);
    assert!(functions(thread(&dump(target.pid()), "name", "read"), "native").starts_with(&["read", "in_read"]));
}

#[test]
fn a_frame_that_an_exported_function_jumped_to_takes_the_name_that_was_called() {
    let library = fixture("cc", "stacks/dispatch.c", &["-DLIBRARY", "-O2", "-shared", "-fPIC", "-s"]);
    for flag in ["-fplt", "-fno-plt", "-Wl,-z,ibtplt"] {
        let program = fixture("cc", "stacks/dispatch.c", &[flag, &library]);
        let target = start_waits(&program, &[]);
        let text = rocinject(&["dump", "-p", &target.pid().to_string()]).run().succeeds().stdout;
        assert!(text.contains("synchronize <- main"), "{flag}: {text}");
        let target = start_waits(&program, &["pointer"]);
        let dump = dump(target.pid());
        assert!(functions(thread(&dump, "tid", target.pid()), "native").starts_with(&["read", "main"]), "{dump}");
    }
}
