//! Where each version of CPython keeps the fields that we read, on x86_64.
//!
//! CPython does not move them within a minor version. A test compares them with each version's headers.

use rocinject_core::memory::{Address, Source};
use serde::Serialize;

/// Offsets in bytes, but for the first two fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Layout {
    pub minor: u8,
    /// The first bit of a string's `kind`, which `compact` and `ascii` follow.
    pub text_kind_bit: u32,

    pub first_interpreter: usize,
    pub next_interpreter: usize,
    pub first_thread: usize,

    pub next_thread: usize,
    pub pthread: usize,
    pub native_id: Option<usize>,
    pub current_frame: usize,
    /// In 3.11 and 3.12, `current_frame` leads to a `_PyCFrame`, which has the frame here.
    pub cframe_frame: Option<usize>,

    pub frame_caller: usize,
    pub frame_code: usize,
    pub frame_instruction: usize,
    /// Whether the frame is executing, or from 3.11 what owns it.
    pub frame_state: usize,
    /// From 3.14, each thread of a free-threaded build runs its own copy of the bytecode. This is its index.
    pub frame_copy: Option<usize>,

    pub code_file: usize,
    /// From 3.11 the qualified name, such as `Attention.forward`.
    pub code_name: usize,
    pub code_first_line: usize,
    pub code_lines: usize,
    /// From 3.11 the bytecode is inside the code object, and a frame has a pointer into it rather than an index.
    pub code_instructions: Option<usize>,
    pub code_copies: Option<usize>,

    pub object_type: usize,
    pub bytes_length: usize,
    pub bytes_data: usize,
    pub text_length: usize,
    pub text_state: usize,
    pub ascii_data: usize,
    pub wide_data: usize,
}

const PYTHON_3_9: Layout = Layout {
    minor: 9,
    text_kind_bit: 2,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    next_thread: 8,
    pthread: 176,
    native_id: None,
    current_frame: 24,
    cframe_frame: None,
    frame_caller: 24,
    frame_code: 32,
    frame_instruction: 104,
    frame_state: 116,
    frame_copy: None,
    code_file: 104,
    code_name: 112,
    code_first_line: 40,
    code_lines: 120,
    code_instructions: None,
    code_copies: None,
    object_type: 8,
    bytes_length: 16,
    bytes_data: 32,
    text_length: 16,
    text_state: 32,
    ascii_data: 48,
    wide_data: 72,
};

const PYTHON_3_10: Layout = Layout { minor: 10, frame_instruction: 96, frame_state: 108, ..PYTHON_3_9 };

const PYTHON_3_11: Layout = Layout {
    minor: 11,
    first_interpreter: 40,
    first_thread: 16,
    pthread: 152,
    native_id: Some(160),
    current_frame: 56,
    cframe_frame: Some(8),
    frame_caller: 48,
    frame_instruction: 56,
    frame_state: 69,
    code_file: 112,
    code_name: 128,
    code_first_line: 72,
    code_lines: 136,
    code_instructions: Some(184),
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    minor: 12,
    first_thread: 72,
    pthread: 136,
    native_id: Some(144),
    cframe_frame: Some(0),
    frame_caller: 8,
    frame_code: 0,
    frame_state: 70,
    code_first_line: 68,
    code_instructions: Some(192),
    ascii_data: 40,
    wide_data: 56,
    ..PYTHON_3_11
};

/// From 3.13, `_PyRuntime` starts with `_Py_DebugOffsets`: an array of words, with a group for each structure.
/// These are the indices at which the groups start, which differ between minor versions.
struct Groups {
    thread: usize,
    frame: usize,
    code: usize,
    object: usize,
    bytes: usize,
    text: usize,
}

const GROUPS_3_13: Groups = Groups { thread: 19, frame: 28, code: 34, object: 44, bytes: 64, text: 67 };
const GROUPS_3_14: Groups = Groups { thread: 22, frame: 31, code: 39, object: 50, bytes: 74, text: 77 };
const TABLE_WORDS: usize = 81;

impl Layout {
    /// `None` if we do not know the version, or its table is not what that version should have.
    pub fn of(minor: u8, memory: &dyn Source, runtime: Address) -> Option<Self> {
        match minor {
            9 => Some(PYTHON_3_9),
            10 => Some(PYTHON_3_10),
            11 => Some(PYTHON_3_11),
            12 => Some(PYTHON_3_12),
            13 => Self::from_table(minor, &memory.words(runtime).ok()?, &GROUPS_3_13),
            14 => Self::from_table(minor, &memory.words(runtime).ok()?, &GROUPS_3_14),
            _ => None,
        }
    }

    fn from_table(minor: u8, table: &[u64; TABLE_WORDS], groups: &Groups) -> Option<Self> {
        let [cookie, version, is_free_threaded, ..] = *table;
        if cookie.to_le_bytes() != *b"xdebugpy" || version >> 16 != 0x300 + u64::from(minor) {
            return None;
        }
        let offset = |index: usize| u16::try_from(table[index]).ok().map(usize::from);
        let has_copies = minor >= 14 && is_free_threaded != 0;
        Some(Self {
            minor,
            text_kind_bit: if has_copies { 8 } else { 2 },
            first_interpreter: offset(5)?,
            next_interpreter: offset(8)?,
            first_thread: offset(9)?,
            next_thread: offset(groups.thread + 2)?,
            current_frame: offset(groups.thread + 4)?,
            pthread: offset(groups.thread + 5)?,
            native_id: offset(groups.thread + 6),
            cframe_frame: None,
            frame_caller: offset(groups.frame + 1)?,
            frame_code: offset(groups.frame + 2)?,
            frame_instruction: offset(groups.frame + 3)?,
            frame_state: offset(groups.frame + 5)?,
            frame_copy: offset(groups.frame + 7).filter(|_| has_copies),
            code_file: offset(groups.code + 1)?,
            code_name: offset(groups.code + 3)?,
            code_lines: offset(groups.code + 4)?,
            code_first_line: offset(groups.code + 5)?,
            code_instructions: Some(offset(groups.code + 9)?),
            code_copies: offset(groups.code + 10).filter(|_| has_copies),
            object_type: offset(groups.object + 1)?,
            bytes_length: offset(groups.bytes + 1)?,
            bytes_data: offset(groups.bytes + 2)?,
            text_state: offset(groups.text + 1)?,
            text_length: offset(groups.text + 2)?,
            ascii_data: offset(groups.text + 3)?,
            // A string that is not ASCII also has the length and the address of its UTF-8 form.
            wide_data: offset(groups.text + 3)? + 16,
        })
    }
}
