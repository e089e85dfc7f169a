//! Reading GPU queues from outside, in a process that holds a model of ROCr's structures.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::LazyLock;

use rocinject_core::symbols::LinkMap;
use rocinject_stacks::queues::code_objects::UNNAMED;
use rocinject_stacks::queues::{Queue, Watch};
use rustix::process::Pid;

use crate::support::{Launch, Process, TempDir, command, fixture, status_field, wait_until};

const KERNELS: [&str; 2] = ["first_kernel", "second_kernel"];

/// The model, under ROCr's file name, for `LD_PRELOAD`. `tests/fixtures/queues/rocr.c` lists its variables.
pub static ROCR: LazyLock<String> = LazyLock::new(|| {
    let directory = format!("{}/queues", env!("CARGO_TARGET_TMPDIR"));
    let link = format!("{directory}/libhsa-runtime64.so.1");
    let staged = format!("{link}.{}", std::process::id());
    fs::create_dir_all(directory).unwrap();
    symlink(fixture("cc", "queues/rocr.c", &["-shared", "-fPIC"]), &staged).unwrap();
    fs::rename(staged, &link).unwrap();
    link
});

fn start(variables: &[(&str, &str)]) -> Process {
    let mut job = command("cat").env("LD_PRELOAD", &*ROCR).envs(variables.iter().copied()).start();
    job.send("ready");
    job.expect("ready");
    job
}

/// The job's busy queues. If `moves`, this waits until each has moved; if not, it samples them twice.
fn queues(job: &Process, moves: bool) -> Option<Vec<Queue>> {
    let process = rocinject_core::process::Process::open(Pid::from_raw(job.pid() as i32).unwrap()).unwrap();
    let libraries = LinkMap::read(process.memory(), process.auxv().unwrap().executable).unwrap();
    let mut watch = Watch::start(&process, &libraries)?;
    wait_until("every queue moves", || watch.is_settled(&process) || !moves);
    Some(watch.finish())
}

fn stuck(waiting: &[&str], unconfirmed: &[&str]) -> Option<Vec<Queue>> {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    Some(vec![Queue { id: 1, is_moving: false, packets: 3, waiting: owned(waiting), unconfirmed: owned(unconfirmed) }])
}

#[test]
fn a_stuck_queue_gives_its_kernels_in_order_and_no_page_is_brought_in() {
    let job = start(&[]);
    let shared_memory = || status_field(job.pid(), "RssShmem");
    let before = shared_memory();
    assert_eq!(queues(&job, false), stuck(&KERNELS, &[]));
    assert_eq!(shared_memory(), before);
}

#[test]
fn a_queue_that_advances_is_moving() {
    let job = start(&[("GPU_QUEUE", "moving")]);
    let found = queues(&job, true).unwrap();
    assert!(matches!(found[..], [Queue { id: 1, is_moving: true, .. }]), "{found:?}");
}

#[test]
fn kernels_behind_the_read_index_count_only_until_their_end_is_signalled() {
    assert_eq!(queues(&start(&[("GPU_QUEUE", "fetched")]), false), stuck(&[], &KERNELS));
    assert_eq!(queues(&start(&[("GPU_QUEUE", "finished")]), false), Some(vec![]));
}

#[test]
fn a_process_without_rocr_is_not_searched() {
    assert_eq!(queues(&start(&[("LD_PRELOAD", "")]), false), None);
}

#[test]
fn names_come_from_the_file_that_was_loaded_even_once_it_is_replaced() {
    let directory = TempDir::private();
    let (path, uri) = (directory.path("my kernels.co"), format!("file://{}", directory.path("my%20kernels.co")));
    let job = start(&[("GPU_CODE", &path), ("GPU_URI", &uri)]);
    assert_eq!(queues(&job, false), stuck(&KERNELS, &[]));

    fs::remove_file(&path).unwrap();
    let rebuilt = start(&[("GPU_CODE", &path), ("GPU_URI", &uri), ("GPU_KERNEL", "rebuilt_kernel")]);
    assert_eq!(queues(&rebuilt, false), stuck(&["rebuilt_kernel", KERNELS[1]], &[]));
    assert_eq!(queues(&job, false), stuck(&KERNELS, &[]));
}

#[test]
fn memory_that_was_used_again_gives_no_name_instead_of_a_wrong_one() {
    assert_eq!(queues(&start(&[("GPU_CODE", "reused")]), false), stuck(&[UNNAMED; 2], &[]));
}
