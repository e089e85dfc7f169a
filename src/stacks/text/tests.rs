use rocinject_profile::model::Frame;

use super::*;
use crate::model::{NativeFrame, Role, State};
use crate::queues::Queue;

/// `native` is like `read@libc.so.6 ?@libx.so`, and `python` like `main@/a/train.py:7`. The innermost are first.
fn thread(state: State, system_call: &str, native: &str, python: &str) -> Thread {
    let native_frame = |word: &str| {
        let (function, library) = word.split_once('@').unwrap();
        NativeFrame {
            function: (function != "?").then(|| function.into()),
            library: Some(library.into()),
            offset: 0x10,
        }
    };
    let python_frame = |word: &str| {
        let (function, place) = word.split_once('@').unwrap();
        let (file, line) = place.split_once(':').unwrap();
        Frame { function: function.into(), file: file.into(), line: line.parse().unwrap() }
    };
    Thread {
        state,
        system_call: (!system_call.is_empty()).then(|| system_call.into()),
        native: native.split(' ').filter(|word| !word.is_empty()).map(native_frame).collect(),
        python: python.split(' ').filter(|word| !word.is_empty()).map(python_frame).collect(),
        ..Thread::default()
    }
}

fn sleeping(system_call: &str, native: &str, python: &str) -> Thread {
    thread(State::Sleeping, system_call, native, python)
}

fn running(native: &str, python: &str) -> Thread {
    thread(State::Running, "", native, python)
}

fn dump(threads: &[Thread]) -> Dump {
    Dump { threads: threads.to_vec(), ..Dump::default() }
}

fn ranks<'a>(dumps: &[&'a Dump]) -> Vec<Entry<'a>> {
    (0..).zip(dumps).map(|(rank, dump)| Entry { pid: 100 + rank, host: "", rank: Some(rank.into()), dump }).collect()
}

const EVAL: &str = "ffi_call@libffi.so.8 _PyEval_EvalFrameDefault@python";
const REDUCING: &str = "all_reduce@/w/train.py:61 main@/w/train.py:137";

fn saving() -> Dump {
    let native = format!("?@libc.so.6 read@libc.so.6 _Py_read@python {EVAL}");
    dump(&[sleeping("read", &native, "save_checkpoint@/w/train.py:88 main@/w/train.py:140")])
}

fn synchronizing() -> Dump {
    let native =
        format!("ioctl@libc.so.6 hsa_signal_wait@libhsa-runtime64.so hipStreamSynchronize@libamdhip64.so {EVAL}");
    dump(&[sleeping("ioctl", &native, REDUCING)])
}

#[test]
fn the_odd_rank_is_first_however_the_others_wait() {
    let (odd, asleep) = (saving(), synchronizing());
    let spinning =
        dump(&[running(&format!("?@libhsa-runtime64.so hipStreamSynchronize@libamdhip64.so {EVAL}"), REDUCING)]);
    let entries = ranks(&[&asleep, &spinning, &asleep, &asleep, &spinning, &odd, &asleep, &asleep]);
    let expected = "\
rank 5         read <- save_checkpoint (train.py:88) <- main (train.py:140)
ranks 0-4,6-7  hipStreamSynchronize <- all_reduce (train.py:61) <- main (train.py:137)
";
    assert_eq!(grouped(&entries, None), expected);
}

#[test]
fn of_two_ranks_the_one_that_does_not_wait_for_its_gpu_is_first() {
    assert!(grouped(&ranks(&[&synchronizing(), &saving()]), None).starts_with("rank 1  read <- "));
}

#[test]
fn each_kind_of_thread_has_its_line() {
    let cases = [
        (running("PyLong_Add@python _PyEval_EvalFrameDefault@python", "f@a.py:1"), "f (a.py:1)"),
        (running(&format!("memcpy@libc.so.6 inner@libx.so decode@libx.so {EVAL}"), "f@a.py:1"), "decode <- f (a.py:1)"),
        (sleeping("futex", "syscall@libc.so.6", "f@a.py:1"), "futex <- f (a.py:1)"),
        (sleeping("ep_poll", "", "f@a.py:0"), "ep_poll <- f (a.py)"),
        (thread(State::Uninterruptible, "fsync", "", "f@a.py:1"), "(uninterruptible) fsync <- f (a.py:1)"),
        (
            running("", "f@a.py:2 f@a.py:2 Module._call_impl@/torch/nn/modules/module.py:9 g@a.py:1"),
            "f (a.py:2) 2 times <- g (a.py:1)",
        ),
        (sleeping("read", "read@libc.so.6 ?@a ?@a main@a ?@libc.so.6 _start@a", ""), "read <- ? (a) <- main"),
        (running("?@libamdhip64.so hipDeviceSynchronize@libamdhip64.so main@a", ""), "hipDeviceSynchronize <- main"),
        (running("", ""), "running"),
        (running("", "\x1b[2J@a\n.py:1"), r"\x1b[2J (a\x0a.py:1)"),
    ];
    for (thread, expected) in cases {
        assert_eq!(grouped(&ranks(&[&dump(&[thread])]), None), format!("rank 0  {expected}\n"));
    }
}

#[test]
fn helpers_are_folded_and_a_busy_python_thread_makes_a_rank_odd() {
    let helpers = [
        sleeping("futex", "", "wait@/lib/threading.py:9 get@/lib/queue.py:3"),
        sleeping("poll", "poll@libc.so.6 ncclProxyService@librccl.so.1 ?@libc.so.6", ""),
        running("ncclProxyProgress@librccl.so.1 ?@libc.so.6", ""),
    ];
    let (mut usual, mut odd) = (synchronizing(), synchronizing());
    usual.threads.extend(helpers);
    odd.threads.extend(vec![sleeping("write", "write@libc.so.6", "log@/w/log.py:5 run@/lib/threading.py:1"); 2]);
    let expected = "\
rank 2     hipStreamSynchronize <- all_reduce (train.py:61) <- main (train.py:137)
           2 other threads: write <- log (log.py:5)
ranks 0-1  hipStreamSynchronize <- all_reduce (train.py:61) <- main (train.py:137)

3 helper threads are not shown. --verbose shows every thread and frame.
";
    assert_eq!(grouped(&ranks(&[&usual, &synchronizing(), &odd]), None), expected);
}

#[test]
fn a_native_program_shows_the_threads_that_work_or_wait_for_a_lock() {
    let joining = sleeping("futex", "pthread_join@libc.so.6 main@a", "");
    let idle = sleeping("futex", "pthread_cond_wait@libc.so.6 pool@a", "");
    let locked = sleeping("futex", "pthread_mutex_lock@libc.so.6 update@a", "");
    let (quiet, stuck) = (dump(&[joining.clone(), idle]), dump(&[joining, locked]));
    let text = grouped(&ranks(&[&quiet, &stuck]), None);
    let expected = "ranks 0-1  pthread_join <- main\n           in rank 1, another thread: pthread_mutex_lock <- update\n\n1 helper";
    assert!(text.starts_with(expected), "{text}");
}

#[test]
fn processes_without_a_rank_of_their_own_go_by_pid_and_come_last() {
    let (odd, usual) = (Dump { role: Role::Forked, ..saving() }, dump(&[running("", "f@a.py:1")]));
    let entry = |pid, host, rank, dump| Entry { pid, host, rank, dump };
    let entries = [
        entry(7, "n1", Some(1), &odd),
        entry(8, "n1", Some(0), &usual),
        entry(8, "n2", Some(0), &usual),
        entry(9, "n2", Some(1), &usual),
    ];
    let expected = "\
rank 1, PID 8 on n1, PID 8 on n2
             f (a.py:1)
PID 7 on n1  read <- save_checkpoint (train.py:88)
               <- main (train.py:140)
";
    assert_eq!(grouped(&entries, Some(60)), expected);
}

#[test]
fn a_queue_is_shown_with_no_more_claimed_than_is_known() {
    let names = |names: &str| names.split(' ').filter(|name| !name.is_empty()).map(String::from).collect();
    let cases = [
        (false, "ncclDevKernel_Generic_1", "", "GPU queue, not moving: ncclDevKernel_Generic_1"),
        (true, "a a b c d e f", "", "GPU queue, moving: a, b, c, d and more"),
        (false, "", "a", "GPU queue, not moving: taken and not known to have ended: a"),
        (false, "b", "a", "GPU queue, not moving: b; taken and not known to have ended: a"),
        (false, "", "", "GPU queue, not moving: it waits for another queue or a copy"),
    ];
    for (is_moving, waiting, unconfirmed, expected) in cases {
        let queues =
            vec![Queue { id: 1, is_moving, packets: 9, waiting: names(waiting), unconfirmed: names(unconfirmed) }];
        let text = grouped(&ranks(&[&Dump { queues, ..synchronizing() }]), None);
        assert_eq!(text.lines().nth(1), Some(&*format!("        {expected}")));
    }
}

#[test]
fn the_full_text_has_every_frame() {
    let mut thread = sleeping("read", "read@/lib/libc.so.6 ?@/bin/a", "f@/w/a.py:3");
    thread.truncated = true;
    let expected = "\
PID 100, rank 0
  thread 0 \"\", sleeping in read
    Python  f (/w/a.py:3)
    native  read (/lib/libc.so.6)
    native  0x10 (/bin/a)
    ...
";
    assert_eq!(full(&ranks(&[&dump(&[thread])])), expected);
}
