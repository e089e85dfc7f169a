//! What can be told about HIP's tracer hook from a library's bytes. rocinject asks this from outside, to refuse a
//! process before touching it, and the recorder asks it again inside.

use core::ffi::CStr;

/// Each stores one pointer, in a variable that we call the slot. A library that exports the first is a copy of HIP.
pub const HIP_SETTER: &CStr = c"hipRegisterTracerCallback";
pub const ROCTX_SETTER: &CStr = c"roctxRegisterTracerCallback";

/// How many bytes of a setter [`slot_of`] may need.
pub const SETTER_BYTES: usize = 16;

/// The slot's address, given the setter's address and code. `None` for any code that has not been seen in a release.
pub fn slot_of(setter: u64, code: &[u8; SETTER_BYTES]) -> Option<u64> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const FIRST_INSTRUCTION: u64 = 7;
    let body = code.strip_prefix(ENDBR64).unwrap_or(code);
    let displacement = match *body {
        // lea rax, [rip + d]; mov [rax], rdi; ret
        [0x48, 0x8d, 0x05, a, b, c, d, 0x48, 0x89, 0x38, 0xc3, ..] => [a, b, c, d],
        // mov [rip + d], rdi; ret
        [0x48, 0x89, 0x3d, a, b, c, d, 0xc3, ..] => [a, b, c, d],
        _ => return None,
    };
    let next_instruction = setter.checked_add((code.len() - body.len()) as u64 + FIRST_INSTRUCTION)?;
    next_instruction.checked_add_signed(i32::from_le_bytes(displacement).into()).filter(|slot| slot % 8 == 0)
}

/// The oldest release of HIP that a library can be. Its newest symbol version tells, without running any of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub major: u32,
    pub minor: u32,
}

impl Release {
    pub const OLDEST: Self = Self::new(5, 7);
    pub const NEWEST: Self = Self::new(7, 15);

    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// `strings` is the library's dynamic string table, which holds its symbol versions and its own name.
    pub fn of(strings: &[u8]) -> Option<Self> {
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse().ok();
        let symbol_version = |string: &[u8]| {
            let mut parts = string.strip_prefix(b"hip_")?.split(|&byte| byte == b'.');
            // Two releases added their functions under the number before their own.
            Some(match Self::new(number(parts.next()?)?, number(parts.next()?)?) {
                Self { major: 5, minor: 6 } => Self::new(5, 7),
                Self { major: 6, minor: 5 } => Self::new(7, 0),
                release => release,
            })
        };
        let own_name = |string: &[u8]| Some(Self::new(number(string.strip_prefix(b"libamdhip64.so.")?)?, 0));
        let each = || strings.split(|&byte| byte == 0);
        let newest = each().filter_map(symbol_version).max()?;
        Some(each().filter_map(own_name).fold(newest, Self::max))
    }

    /// From the number that `hipRuntimeGetVersion` gives.
    pub fn of_version(version: u32) -> Self {
        Self::new(version / 10_000_000, version / 100_000 % 100)
    }

    pub fn version(self) -> u32 {
        self.major.wrapping_mul(10_000_000).wrapping_add(self.minor.wrapping_mul(100_000))
    }

    /// Where the block of a traced call has its two scratch words and its two functions. The block does not give its
    /// size, and a wrong guess crashes the job, so this is `None` for a release that is not known.
    pub fn block_tail(self) -> Option<usize> {
        (Self::OLDEST..=Self::NEWEST).contains(&self).then_some(if self.major == 5 { 840 } else { 1520 })
    }
}

/// Whether a graph may be timed, given the number from `hipRuntimeGetVersion`.
///
/// From 6.2 to 6.4 a traced replay leaves a pooled signal in the graph's saved packets for good, which can end a later
/// wait early. Builds of 7.2 before 7.2.1 have been reported to deadlock in a traced replay.
pub fn can_time_graphs(version: u32) -> bool {
    const BUILD_OF_7_2_1: u32 = 53_211;
    match Release::of_version(version) {
        Release { major: 6, minor } => minor < 2,
        Release { major: 7, minor: 2 } => version % 100_000 >= BUILD_OF_7_2_1,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slot(bytes: &[u8]) -> Option<u64> {
        let mut code = [0xcc; SETTER_BYTES];
        code[..bytes.len()].copy_from_slice(bytes);
        slot_of(0x1000, &code)
    }

    #[test]
    fn only_known_setters_give_a_slot() {
        assert_eq!(slot(b"\x48\x8d\x05\x01\x01\0\0\x48\x89\x38\xc3"), Some(0x1108));
        assert_eq!(slot(b"\xf3\x0f\x1e\xfa\x48\x89\x3d\xf5\xfe\xff\xff\xc3"), Some(0xf00));
        assert_eq!(slot(b"\x48\x89\x3d\x02\x01\0\0\xc3"), None);
        assert_eq!(slot(b"\x48\x8b\x05\x01\x01\0\0\x48\x89\x38\xc3"), None);
    }

    #[test]
    fn the_newest_name_decides_the_layout() {
        let cases = [
            ("hip_4.2\0hip_5.5\0libamdhip64.so.5", None),
            ("hip_5.6\0hip_5.3\0libamdhip64.so.5", Some(840)),
            ("hip_5.6\0hip_6.0\0libamdhip64.so", Some(1520)),
            ("hip_7.2\0hip_profiler_ext\0hip_7.14", Some(1520)),
            ("hip_7.14\0hip_7.16", None),
            ("hip_7.14\0libamdhip64.so.8", None),
            ("libamdhip64.so.7", None),
        ];
        for (strings, tail) in cases {
            assert_eq!(Release::of(strings.as_bytes()).and_then(Release::block_tail), tail, "{strings:?}");
        }
    }

    #[test]
    fn graphs_are_timed_only_where_that_is_safe() {
        let timed = [50_731_921, 60_140_093, 70_051_831, 70_253_211, 71_500_000];
        let untimed = [60_241_134, 60_342_134, 60_443_484, 70_226_015];
        assert_eq!((timed.map(can_time_graphs), untimed.map(can_time_graphs)), ([true; 5], [false; 4]));
    }
}
