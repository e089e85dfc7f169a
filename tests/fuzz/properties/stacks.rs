//! The readers of Python and native stacks, and the text of a dump.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rocinject_core::buffer::text::is_plain;
use rocinject_core::memory::Address;
use rocinject_profile::model::Frame;
use rocinject_stacks::model::{Dump, NativeFrame, State, Thread};
use rocinject_stacks::native::{AddressSpace, Libraries, Maps, Registers, StackCopy, unwind};
use rocinject_stacks::python::{self, Follower, FrameNames, Layout, Runtime, Version, lines};
use rocinject_stacks::text::{self, Entry};

use super::{BASE, Draw, Memory, bytes_of};

impl rocinject_stacks::memory::Memory for Memory {}

const CODE_TYPE: u64 = 0x7777_0000;

/// The input is memory with `_PyRuntime` at its start, and then the minor version.
fn python_stacks(input: &[u8]) -> Option<Vec<Vec<Frame>>> {
    let (&minor, bytes) = input.split_last()?;
    let (memory, address) = (Memory::mapped(bytes), Address(BASE));
    let layout = Layout::of(minor, &memory, address)?;
    let runtime =
        Runtime { version: Version::Minor(minor), layout, address, code_type: Address(CODE_TYPE), is_musl: false };
    let mut names = FrameNames::default();
    let stack = |state| {
        let chain = runtime.chain(&memory, state);
        assert_eq!(Follower::new(state).read(&runtime, &memory), chain, "memory that is still reads the same");
        let mut frames = Vec::new();
        names.append(&runtime, &memory, &chain?, &mut frames).map(|()| frames)
    };
    runtime.thread_states(&memory)?.into_iter().map(stack).collect()
}

pub fn python_frames(input: &[u8]) -> bool {
    let Some(stacks) = python_stacks(input) else { return false };
    assert!(stacks.iter().all(|frames| frames.len() <= python::MAX_FRAMES));
    stacks.iter().any(|frames| !frames.is_empty())
}

pub fn interpreters() -> Vec<Vec<u8>> {
    let seeds: Vec<_> = [9, 10, 11, 12, 14].map(interpreter).into();
    let frame = Frame { function: "f".into(), file: "é.py".into(), line: 7 };
    assert!(seeds.iter().all(|seed| python_stacks(seed) == Some(vec![vec![frame.clone(); 2]])));
    seeds
}

/// One thread with two frames of one function.
fn interpreter(minor: u8) -> Vec<u8> {
    let [interpreter, thread, cframe, inner, outer, code, name, file, table] =
        [704, 800, 992, 1024, 1152, 1280, 1536, 1664, 1792];
    let mut bytes = vec![0; 1856];
    if minor == 14 {
        let table = debug_offsets();
        bytes[..table.len()].copy_from_slice(&table);
    }
    let layout = Layout::of(minor, &Memory::mapped(&bytes), Address(BASE)).unwrap();
    let mut put = |at: usize, value: &[u8]| bytes[at..at + value.len()].copy_from_slice(value);
    let address = |at: usize| (BASE + at as u64).to_le_bytes();
    put(layout.first_interpreter, &address(interpreter));
    put(interpreter + layout.first_thread, &address(thread));
    put(thread + layout.pthread, &address(0));
    put(thread + layout.current_frame, &address(if layout.cframe_frame.is_some() { cframe } else { inner }));
    put(cframe + layout.cframe_frame.unwrap_or(0), &address(inner));
    put(inner + layout.frame_caller, &address(outer));
    for frame in [inner, outer] {
        put(frame + layout.frame_code, &address(code));
        put(frame + layout.frame_instruction, &layout.code_instructions.map_or([0; 8], |at| address(code + at)));
        put(frame + layout.frame_state, &[u8::from(minor == 9)]);
    }
    put(code + layout.object_type, &CODE_TYPE.to_le_bytes());
    put(code + layout.code_first_line, &[6]);
    put(code + layout.code_lines, &address(table));
    put(table + layout.bytes_length, &[2]);
    put(table + layout.bytes_data, &[[0, 1], [2, 1], [0xd8, 0]][usize::from(minor - 9).min(2)]);
    for (field, at, text, data, state) in [
        (layout.code_name, name, &b"f"[..], layout.ascii_data, 25_u32),
        (layout.code_file, file, b"\xe9.py", layout.wide_data, 9),
    ] {
        put(code + field, &address(at));
        put(at + layout.text_length, &[text.len() as u8]);
        put(at + layout.text_state, &(state << layout.text_kind_bit).to_le_bytes());
        put(at + data, text);
    }
    bytes.push(minor);
    bytes
}

/// A table like that of a free-threaded 3.14, for structures that are small.
fn debug_offsets() -> Vec<u8> {
    let mut words = [0; 81];
    words[..3].copy_from_slice(&[u64::from_le_bytes(*b"xdebugpy"), 0x030e_00f0, 1]);
    let runtime_and_thread = [(5, 680), (9, 8), (24, 8), (26, 72), (27, 152), (28, 160)];
    let frame = [(32, 8), (34, 56), (36, 78), (38, 72)];
    let code = [(40, 128), (42, 144), (43, 152), (44, 84), (48, 232), (49, 224)];
    let objects = [(51, 24), (75, 32), (76, 48), (78, 48), (79, 32), (80, 56)];
    for (index, offset) in [&runtime_and_thread[..], &frame, &code, &objects].concat() {
        words[index] = offset;
    }
    bytes_of(&words)
}

/// An entry further on cannot change the line of an instruction that an earlier one covers.
pub fn line_table(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let (minor, first_line, offset) = (10 + draw.byte() % 2, draw.word() as i32, i64::from(draw.byte()));
    lines::line_at(9, draw.0, first_line, offset);
    let half = &draw.0[..draw.0.len() / 2];
    if let Some(line) = lines::line_at(minor, half, first_line, offset) {
        assert_eq!(lines::line_at(minor, draw.0, first_line, offset), Some(line));
    }
    !half.is_empty()
}

/// The input is a library, which also serves as the stack, and then the offset of the instruction.
fn native_stack(input: &[u8]) -> Option<Vec<NativeFrame>> {
    let (bytes, &offset) = input.split_last_chunk()?;
    let memory = Memory::mapped(bytes);
    let maps = format!("{BASE:x}-{:x} r-xp 00000000 00:01 7 /library", BASE + memory.bytes.len() as u64);
    let (mut space, mut libraries) = (AddressSpace::new(&memory, Maps::parse(maps.as_bytes())), Libraries::default());
    let registers = Registers::of_sleeping(BASE + 1024, BASE + u64::from(u16::from_le_bytes(offset)), &[]);
    let stack = StackCopy::take(&memory, &space.maps, &registers);
    let frames = unwind(&mut space, &mut libraries, registers, &stack).frames;
    Some(frames.into_iter().map(|location| space.name(&mut libraries, None, location)).collect())
}

pub fn native_frames(input: &[u8]) -> bool {
    let Some(frames) = native_stack(input) else { return false };
    assert!(frames.len() <= 1024);
    assert!(
        frames
            .iter()
            .all(|frame| frame.function.as_ref().is_none_or(|name| frame.library.is_some() && name.len() < 2048))
    );
    frames[0].function.is_some()
}

/// Our own vDSO, which is a small library with unwind information, at several places in its functions.
pub fn libraries() -> Vec<Vec<u8>> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.ends_with("[vdso]")).unwrap();
    let bounds: Vec<_> = line.split([' ', '-']).take(2).map(|bound| u64::from_str_radix(bound, 16).unwrap()).collect();
    let mut image = vec![0; (bounds[1] - bounds[0]) as usize];
    File::open("/proc/self/mem").unwrap().read_exact_at(&mut image, bounds[0]).unwrap();
    let seeds = (0..image.len() as u16).step_by(16).map(|offset| [&image[..], &offset.to_le_bytes()].concat());
    seeds.filter(|seed| native_frames(seed)).take(16).collect()
}

/// Whatever a node sends, no character of it can act on a terminal.
pub fn dump_text(input: &[u8]) -> bool {
    let text = |draw: &mut Draw| {
        let starts = ["", "hip", "_PyEval_EvalFrame", "libc.", "futex"];
        format!("{}{}", starts[usize::from(draw.byte()) % starts.len()], String::from_utf8_lossy(&draw.text(4)))
    };
    let thread = |draw: &mut Draw| Thread {
        name: text(draw),
        state: [State::Running, State::Sleeping, State::Uninterruptible, State::Stopped][usize::from(draw.byte() % 4)],
        system_call: draw.flag().then(|| text(draw)),
        python: draw.list(3, |draw| Frame { function: (*text(draw)).into(), file: (*text(draw)).into(), line: 1 }),
        native: draw.list(4, |draw| NativeFrame { function: Some(text(draw)), library: Some(text(draw)), offset: 0 }),
        ..Thread::default()
    };
    let dump = |draw: &mut Draw| Dump { threads: draw.list(4, thread), ..Dump::default() };
    let processes = Draw(input).list(5, |draw| (text(draw), draw.flag().then(|| draw.word()), dump(draw)));
    let entries: Vec<_> =
        processes.iter().map(|(host, rank, dump)| Entry { pid: 1, host, rank: *rank, dump }).collect();
    let shown = text::grouped(&entries, Some(40)) + &text::full(&entries);
    assert!(shown.chars().all(|character| character == '\n' || is_plain(character)), "{shown:?}");
    !shown.is_empty()
}
