//! What `/proc` and the first stack say of a process.

use rocinject_core::memory::Address;
use rocinject_core::process::auxv::Auxv;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::maps::Mapping;
use rocinject_core::process::stat::Stat;
use rocinject_core::process::status::{Ids, Status};

use super::{BASE, Draw, Memory, bytes_of, contains};

/// A positive `pid_t`.
fn some_pid(draw: &mut Draw) -> i32 {
    (draw.word() as i32 & i32::MAX).max(1)
}

pub fn stacks() -> Vec<Vec<u8>> {
    vec![bytes_of(&[1, BASE, 0, BASE, 0, 33, BASE, 16, 7, 3, BASE + 64, 5, 4, 23, 0, 25, BASE + 8, 0, 0])]
}

pub fn auxv(input: &[u8]) -> bool {
    let words = || input.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    // Neither may go on for ever, even if the input does.
    let found = [Auxv::from_words(&mut words().cycle()), Auxv::from_stack(&Memory::mapped(input), Address(BASE))];
    assert!(found.iter().flatten().all(|auxv| auxv.random != Address::NULL));
    found[0].inspect(|auxv| assert!(words().any(|word| word == auxv.random.0)));
    found[1].is_some()
}

pub fn auxv_round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let [vdso, headers, count, secure, random] = [(); 5].map(|()| draw.word());
    // A count that looks like a tag, then pointers with nulls anywhere among them.
    let mut stack = vec![draw.byte().into()];
    stack.extend(draw.list(40, |draw| u64::from(draw.flag()) * (BASE + u64::from(draw.byte()))));
    stack.extend([0, 33, vdso, 3, headers, 5, count, 23, secure, 25, random | 1, 0, 0]);
    let auxv = Auxv::from_stack(&Memory::mapped(&bytes_of(&stack)), Address(BASE)).unwrap();
    assert_eq!([auxv.vdso.0, auxv.executable.headers.0, auxv.executable.count], [vdso, headers, count]);
    assert_eq!((auxv.random.0, auxv.is_secure), (random | 1, secure != 0));
    true
}

/// The variable `environ`, then its array, then the strings.
fn live_environment(entries: &[Vec<u8>]) -> Vec<u8> {
    let (mut words, mut strings) = (vec![BASE + 8], Vec::new());
    for entry in entries {
        words.push(BASE + 8 * (entries.len() as u64 + 2) + strings.len() as u64);
        strings.extend(entry.iter().chain(&[0]));
    }
    [bytes_of(&words), vec![0; 8], strings].concat()
}

pub fn environments() -> Vec<Vec<u8>> {
    vec![live_environment(&["A=1", "AB=", "junk", "B=x=y", "A=2"].map(Vec::from))]
}

/// The input is both a block from `/proc` and a process's memory.
pub fn environment(input: &[u8]) -> bool {
    let live = Environment::live(&Memory::mapped(input), Address(BASE));
    let has_entries = live.as_ref().is_ok_and(|live| live.iter().next().is_some());
    for mut environment in live.into_iter().chain(Environment::from_block(input)) {
        let last = environment.iter().filter(|(name, _)| name == b"A").last();
        assert_eq!(environment.get("A"), last.map(|(_, value)| value));
        let others = environment.filter(&|name| name != b"A").unwrap();
        environment.set("A", b"new").unwrap();
        assert!(environment.iter().eq(others.iter().chain([(&b"A"[..], &b"new"[..])])));
    }
    has_entries
}

pub fn environment_round_trip(input: &[u8]) -> bool {
    let pairs = Draw(input).list(12, |draw| (draw.name(), draw.text(20).repeat(draw.byte().into())));
    let entries: Vec<_> = pairs.iter().map(|(name, value)| [name.as_bytes(), b"=", value].concat()).collect();
    let live = Environment::live(&Memory::mapped(&live_environment(&entries)), Address(BASE)).unwrap();
    for environment in [live, Environment::from_block(&entries.join(&0)).unwrap()] {
        assert!(environment.iter().eq(pairs.iter().map(|(name, value)| (name.as_bytes(), &value[..]))));
    }
    true
}

pub fn maps_lines() -> Vec<Vec<u8>> {
    ["7f00-8f00 r-xp 00001000 08:01 77      /a b/c.so (deleted)", "1000-2000 rw-p 00000000 00:00 0 "]
        .map(Vec::from)
        .into()
}

pub fn maps(input: &[u8]) -> bool {
    let Some(mapping) = Mapping::parse(input) else { return false };
    let lower = input.to_ascii_lowercase();
    assert!(contains(&lower, format!("{:x}-", mapping.range.start.0).as_bytes()) && contains(input, mapping.path));
    true
}

pub fn maps_round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let (start, end, is_writable, is_executable) = (draw.word(), draw.word(), draw.flag(), draw.flag());
    let (write, execute) = (if is_writable { 'w' } else { '-' }, if is_executable { 'x' } else { '-' });
    let fields = format!("{start:08x}-{end:08x} r{write}{execute}p {:08x} fe:01 {} ", draw.word(), draw.word());
    let path = [b"/", &draw.text(100)[..]].concat();
    // The kernel's format cannot tell a file that is so named from a deleted one.
    let mark = if draw.flag() || path.ends_with(b" (deleted)") { " (deleted)" } else { "" };
    let line = [format!("{fields:73}").as_bytes(), &path, mark.as_bytes()].concat();
    let range = Address(start)..Address(end);
    assert_eq!(Mapping::parse(&line), Some(Mapping { range, is_writable, is_executable, path: &path }));
    true
}

pub fn stat_files() -> Vec<Vec<u8>> {
    vec![b"7 (a) b) S 1 7 7 0 -1 4194368 1 0 0 0 0 0 0 0 20 0 3 0 555 1 1 1 1 1 4096 0 0\n".into()]
}

/// The input is also put before an intact file's name, where nothing counts.
pub fn stat(input: &[u8]) -> bool {
    let intact = stat_files().concat();
    assert_eq!(Stat::parse(&[input, &intact].concat()), Some(Stat::parse(&intact).unwrap()));
    Stat::parse(input).inspect(|stat| assert!(contains(input, stat.started.to_string().as_bytes()))).is_some()
}

pub fn stat_round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let (name, parent) = (draw.text(64), some_pid(&mut draw));
    let [flags, threads, started, stack] = [(); 4].map(|()| draw.word());
    let fields =
        format!(") D {parent} 2 3 0 -1 {flags} 0 0 0 0 0 0 0 0 -2 -20 {threads} 0 {started} 1 2 3 4 5 {stack} 0\n");
    let stat = Stat::parse(&[b"9 (", &name[..], fields.as_bytes()].concat()).unwrap();
    assert_eq!((stat.state, stat.parent.map(|pid| pid.as_raw_pid())), (b'D', Some(parent)));
    assert_eq!([stat.threads, stat.started, stat.stack.0], [threads, started, stack]);
    assert_eq!([stat.is_dead, stat.is_fork_only, stat.is_kernel_thread], [2, 6, 21].map(|bit| flags >> bit & 1 != 0));
    true
}

pub fn status_files() -> Vec<Vec<u8>> {
    vec![status_file(&mut Draw(b"\x05name and then some numbers")).0]
}

pub fn status(input: &[u8]) -> bool {
    let Some(status) = Status::parse(input) else { return false };
    assert!(contains(input, status.process.unwrap().as_raw_pid().to_string().as_bytes()));
    assert!(!status.has_shadow_stack || contains(input, b"shstk"));
    true
}

/// A `status` file, with the ids and the masks that are in it.
fn status_file(draw: &mut Draw) -> (Vec<u8>, [u32; 9], [u64; 7]) {
    let escape = |&byte| if byte == b'\n' { br"\n".to_vec() } else { vec![byte] };
    let name: Vec<u8> = draw.text(64).iter().flat_map(escape).collect();
    let (ids, masks) = ([(); 9].map(|()| some_pid(draw) as u32), [(); 7].map(|()| draw.word()));
    let [process, tracer, inner_pid, inner_id, real, effective, saved, files, seccomp] = ids;
    let mut text = format!(
        "\nState:\tt (tracing stop)\nTgid:\t{process}\nPid:\t5\nPPid:\t6\nTracerPid:\t{tracer}\n\
        Uid:\t{real}\t{effective}\t{saved}\t{files}\nGid:\t{files}\t{saved}\t{effective}\t{real}\nGroups:\t \n\
        NStgid:\t{process}\t8\t{inner_pid}\nNSpid:\t5\t9\t{inner_id}\nSigIgn:\tffffffffffffffff\n\
        Seccomp:\t{seccomp}\nSeccomp_filters:\t3\nx86_Thread_features:\t\nx86_Thread_features_locked:\tshstk \n"
    );
    for (name, mask) in ["SigPnd", "ShdPnd", "SigCgt", "CapInh", "CapPrm", "CapEff", "CapBnd"].iter().zip(masks) {
        text += &format!("{name}:\t{mask:016x}\n");
    }
    ([b"Name:\t", &name[..], text.as_bytes()].concat(), ids, masks)
}

pub fn status_round_trip(input: &[u8]) -> bool {
    let (text, ids, masks) = status_file(&mut Draw(input));
    let status = Status::parse(&text).unwrap();
    let [process, tracer] = [status.process, status.tracer].map(|pid| pid.unwrap().as_raw_pid() as u32);
    let Ids { real, effective, saved, files } = status.uid;
    assert_eq!(
        [process, tracer, status.inner_pid, status.inner_id, real, effective, saved, files, status.seccomp],
        ids
    );
    assert_eq!(status.gid, Ids { real: files, effective: saved, saved: effective, files: real });
    assert_eq!(status.signals_in_use.0, masks[0] | masks[1] | masks[2]);
    let sets = status.capabilities;
    assert_eq!([sets.inheritable, sets.permitted, sets.effective, sets.bounding], masks[3..]);
    assert_eq!((status.state, status.is_nested, status.has_shadow_stack), (b't', true, false));
    true
}
