//! Format version 2, as found in a target. Processes outlive an upgrade of rocinject, so a test
//! here that fails calls for a new version, not for a new expected value.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::SystemTime;

use super::canary::Canary;
use super::{attach, blocked_attach, capture, detach, fails_with, helpers};
use crate::support::{Host, Launch, Rocm, Snapshot, wait_until};

const MAGIC: u64 = u64::from_le_bytes(*b"rocinje\x02");
const SLOT: u64 = 512;
const CODE: usize = 496;

struct Memory {
    file: File,
    slot: u64,
}

impl Memory {
    /// Finds the one slot, at the end of an executable mapping.
    fn of(pid: u32) -> Self {
        let file = File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap();
        let memory = Self { file, slot: 0 };
        let maps = Snapshot::of(pid).maps;
        let end = |line: &String| u64::from_str_radix(line.split(['-', ' ']).nth(1).unwrap(), 16).unwrap();
        let ends = maps.iter().filter(|line| line.contains(" r-xp ")).map(end);
        let ends: Vec<u64> = ends.filter(|end| memory.words(end - 8) == [MAGIC]).collect();
        assert_eq!(ends.len(), 1);
        Self { slot: ends[0] - SLOT, ..memory }
    }

    fn words<const N: usize>(&self, at: u64) -> [u64; N] {
        let mut words = [[0; 8]; N];
        self.file.read_exact_at(words.as_flattened_mut(), at).unwrap();
        words.map(u64::from_le_bytes)
    }

    fn page_address(&self) -> u64 {
        self.words::<1>(self.slot + CODE as u64)[0]
    }

    fn page(&self) -> [u64; 23] {
        self.words(self.page_address())
    }
}

/// Leaves the slot and the call page as the first release wrote them. The stub is the same.
pub fn lower_to_version_1(pid: u32) {
    let memory = Memory::of(pid);
    for at in [memory.page_address() + 7, memory.slot + SLOT - 1] {
        memory.file.write_all_at(&[1], at).unwrap();
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

#[test]
fn the_stub_is_that_of_version_1() {
    let mut host = Host::with(&[]);
    capture(&mut host);
    let memory = Memory::of(host.pid());
    let mut code = [0; CODE];
    memory.file.read_exact_at(&mut code, memory.slot).unwrap();
    let fnv1a = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    assert_eq!(format!("{:016x}", code.iter().fold(0xcbf2_9ce4_8422_2325, fnv1a)), "1fe59351457a158f");
}

#[test]
fn the_call_page_is_that_of_version_2() {
    let mut host = Host::start(&mut Rocm::v7_2().host());
    let (pid, began) = (host.pid(), now());
    let mut injector = blocked_attach(&mut host, &[]);
    let (memory, helper) = (Memory::of(pid), host.expect("attach").field::<u64>("tid"));
    assert_eq!(memory.page_address() % 4096, 0);

    let page = memory.page();
    let (mapping, attached_at) = (page[2], page[16]);
    assert!((began..now()).contains(&attached_at));
    assert_eq!(page[..2], [MAGIC, pid.into()]);
    assert_eq!([page[5], page[10], page[11]], [mapping + (8 << 20), mapping + (8 << 20), libc::SIGURG as u64]);
    let agent = page[21];
    assert_eq!(page[15..], [1, attached_at, 0, 0, helper, 0, agent, 0]);
    assert_eq!(memory.words(agent), [pid.into(), 0, 0, 0, 0, 0, 0, 0]);
    host.ask("release");
    injector.wait().succeeds();
    assert_eq!(memory.page()[2..4], [0, 0]);
    let [owner, phase, since, until, variables, rest @ ..]: [u64; 8] = memory.words(agent);
    assert_eq!(([owner, phase, since, until], rest), ([pid.into(), 1, attached_at, 0], [0; 3]));
    assert_eq!(memory.words::<1>(memory.words::<1>(variables)[0])[0].to_le_bytes()[..3], *b"HSA");

    host.ask("setenv ROCP_TEST_DETACH_CODE=-3");
    fails_with(detach(pid).run(), "rocm_error");
    let page = memory.page();
    assert!((attached_at..now()).contains(&page[16]));
    assert_eq!(page[2..4], [0, -3i64 as u64]);
    assert_eq!(page[15..], [2, page[16], attached_at, 1, helper, 0, agent, 0]);
    assert_eq!(helpers(pid), [helper as u32]);

    host.ask("setenv ROCP_TEST_DETACH_CODE=0");
    detach(pid).run().succeeds();
    let [_, phase, since, until, _, failure, fallback, reported] = memory.words(agent);
    assert_eq!([phase, since, failure, fallback, reported], [3, attached_at, 0, 0, attached_at]);
    assert!((page[16]..now()).contains(&until));
}

#[test]
fn a_slot_of_version_1_is_raised_in_place() {
    let mut host = Host::with(&[]);
    attach(host.pid(), "").run().succeeds();
    let slot = Memory::of(host.pid()).slot;
    lower_to_version_1(host.pid());
    detach(host.pid()).run().succeeds();
    assert_eq!(host.expect("detach").field::<u32>("count"), 1);
    let memory = Memory::of(host.pid());
    assert_eq!((memory.slot, memory.page()[0]), (slot, MAGIC));
}

#[test]
fn the_lock_is_that_of_version_1() {
    let mut canary = Canary::start("read", "gated");
    let (pid, _injector) = (canary.pid(), canary.attach().start());
    assert!(canary.called("pthread_create"));
    let namespace = fs::metadata(format!("/proc/{pid}/ns/pid")).unwrap().ino();
    let is_ours = |line: &str| line.contains("OFDLCK") && line.ends_with(&format!(":{namespace} {pid} {pid}"));
    wait_until("the lock is listed", || fs::read_to_string("/proc/locks").unwrap().lines().any(is_ours));
}

#[test]
fn a_newer_format_and_an_overwritten_stub_are_refused() {
    let mut host = Host::with(&[]);
    let pid = host.pid();
    attach(pid, "").run().succeeds();
    let memory = Memory::of(pid);
    for (at, cause) in [
        (memory.slot + SLOT - 1, "newer_format"),
        (memory.page_address() + 7, "newer_format"),
        (memory.slot + 100, "malformed_target"),
    ] {
        let [original] = memory.words(at - 7).map(|word| (word >> 56) as u8);
        memory.file.write_all_at(&[original + 1], at).unwrap();
        fails_with(detach(pid).run(), cause);
        memory.file.write_all_at(&[original], at).unwrap();
    }
    detach(pid).run().succeeds();
    assert_eq!(host.expect("detach").field::<u32>("count"), 1);
}
