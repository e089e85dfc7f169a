//! A program that was built against a release's library works with ours.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use elf::ElfBytes;
use elf::abi::DT_SONAME;
use elf::endian::LittleEndian;

use super::caller::{Program, call};
use super::{counts, each_release, first_column};
use crate::support::{Host, Launch, Rocm, library};

/// The SONAME, and the name and kind of each export.
fn interface(library: &Path) -> (String, BTreeSet<(String, u8)>) {
    let bytes = fs::read(library).unwrap();
    let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes).unwrap();
    let (symbols, names) = file.dynamic_symbol_table().unwrap().unwrap();
    let name = |offset| names.get(offset).unwrap().to_owned();
    let soname = file.dynamic().unwrap().unwrap().iter().find(|entry| entry.d_tag == DT_SONAME).unwrap();
    let exports = symbols.iter().filter(|symbol| !symbol.is_undefined());
    (
        name(soname.d_val() as usize),
        exports.map(|symbol| (name(symbol.st_name as usize), symbol.st_symtype())).collect(),
    )
}

#[test]
#[ignore = "builds the releases"]
fn every_symbol_is_still_exported_under_the_same_soname() {
    each_release(|old| {
        let [(their_soname, theirs), (our_soname, ours)] = [old.library(), library()].map(|path| interface(&path));
        assert_eq!(our_soname, their_soname);
        let lost: Vec<_> = theirs.difference(&ours).collect();
        assert!(!theirs.is_empty() && lost.is_empty(), "{lost:?}");
    });
}

#[test]
#[ignore = "builds the releases"]
fn the_statuses_and_the_version_still_fit_the_old_headers() {
    each_release(|old| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/constants.c");
        let program = Program::build(old, source.as_ref());
        let [theirs, ours] = [old.library(), library()].map(|path| program.with(&path).run().succeeds().stdout);
        assert_eq!(ours, theirs);
    });
}

/// Each call's result, and the test tool's counts after it.
fn transcript(program: &Program, library: &Path, rocm: &Rocm) -> Vec<(&'static str, i32, [usize; 2])> {
    let tool = rocm.test_tool();
    let tools = [("ROCPROF_ATTACH_TOOL_LIBRARY", &tool), ("ROCP_TOOL_LIBRARIES", &tool)];
    let mut caller = Host::start(program.with(library).envs(tools));
    let maps = fs::read_to_string(format!("/proc/{}/maps", caller.pid())).unwrap();
    assert!(maps.contains(fs::canonicalize(library).unwrap().to_str().unwrap()), "{maps}");

    let mut host = Host::start(rocm.host().args(["--worker", ""]));
    let disabled = Host::start(rocm.host().env_remove("ROCP_TOOL_ATTACH"));
    let mut transcript = Vec::new();
    // The last is above the highest PID that Linux allows.
    for pid in [host.pid(), disabled.pid(), 0, 5_000_000] {
        for [attach, detach] in
            [["attach", "detach"], ["attach_tree", "detach_tree"], ["legacy_attach", "legacy_detach"]]
        {
            for function in [attach, attach, detach, detach] {
                transcript.push((function, call(&mut caller, function, pid), counts(&mut host)));
            }
        }
    }
    transcript
}

#[test]
#[ignore = "builds the releases"]
fn every_call_has_the_same_result_and_effect() {
    each_release(|old| {
        let program = Program::caller(old);
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            let [theirs, ours] = [old.library(), library()].map(|path| transcript(&program, &path, &rocm));
            assert_eq!(theirs[..3].iter().map(|step| step.2).collect::<Vec<_>>(), [[1, 0], [1, 0], [1, 1]]);
            assert_eq!(ours, theirs);
        }
    });
}

/// Attaches twice. Gives the results, whether the test tool ran, and whether the refusal was logged.
fn effect(program: &Program, library: &Path, function: &str, variable: Option<(&str, &str)>) -> ([i32; 2], bool, bool) {
    let mut host = Host::with(&[]);
    let mut caller = Host::start(program.with(library).env("ROCPROF_KERNEL_TRACE", "1").envs(variable));
    let results = [(); 2].map(|()| call(&mut caller, function, host.pid()));
    (results, counts(&mut host) == [1, 0], !caller.finish().stderr.is_empty())
}

#[test]
#[ignore = "builds the releases"]
fn every_variable_still_acts() {
    each_release(|old| {
        let (program, tool) = (Program::caller(old), Rocm::current().test_tool());
        for name in first_column(&old.section("library.md", "Variables")) {
            let (function, variable) = match name.as_str() {
                "ROCPROF_ATTACH_TOOL_LIBRARY" => ("attach", (&*name, &*tool)),
                "ROCP_TOOL_LIBRARIES" => ("legacy_attach", (&*name, &*tool)),
                "ROCP*" => ("attach", ("ROCP_TEST_ATTACH_CODE", "6")),
                "ROCATTACH_LOG_LEVEL" | "ROCPROF_LOG_LEVEL" => ("attach", (&*name, "fatal")),
                // The tests of the agent and of its window hold these to their meaning.
                "ROCPROF_ATTACH_DURATION" | "ROCINJECT_*" => continue,
                _ => panic!("this test needs a use for {name}"),
            };
            let theirs = effect(&program, &old.library(), function, Some(variable));
            assert_ne!(theirs, effect(&program, &old.library(), function, None), "{name} did nothing in the release");
            assert_eq!(effect(&program, &library(), function, Some(variable)), theirs, "{name}");
        }
    });
}
