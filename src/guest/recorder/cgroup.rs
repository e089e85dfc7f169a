//! What this process's memory cgroup has left, for a ring that starts with no reader to check that.

use core::ffi::CStr;

use crate::os;

/// A hierarchy at its usual place: the top, the files of the limit and the usage, and the counters of page cache.
struct Hierarchy(&'static [u8], [&'static [u8]; 2], [&'static [u8]; 2]);

const V1: Hierarchy = Hierarchy(
    b"/sys/fs/cgroup/memory",
    [b"/memory.limit_in_bytes", b"/memory.usage_in_bytes"],
    [b"total_active_file ", b"total_inactive_file "],
);
const V2: Hierarchy =
    Hierarchy(b"/sys/fs/cgroup", [b"/memory.max", b"/memory.current"], [b"active_file ", b"inactive_file "]);

/// In bytes, under the tightest limit of the group and its ancestors. Page cache counts as free.
pub fn memory_left() -> u64 {
    let mut buffer = [0; 4096];
    let lines = os::read_file(c"/proc/self/cgroup", &mut buffer).unwrap_or_default().split(|&byte| byte == b'\n');
    let left = lines.filter_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
        let hierarchy = match fields.next()? {
            b"" => V2,
            b"memory" => V1,
            _ => return None,
        };
        // In a container the top is the group itself, and the longer paths lead nowhere.
        let path = fields.next()?;
        let ends = (0..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
        ends.filter_map(|end| hierarchy.left_in(path.get(..end)?)).min()
    });
    left.min().unwrap_or(u64::MAX)
}

impl Hierarchy {
    fn left_in(&self, group: &[u8]) -> Option<u64> {
        let &Self(top, [limit, usage], counters) = self;
        let mut buffer = [0; 4096];
        let limit = number(read([top, group, limit], &mut buffer)?)?;
        let usage = number(read([top, group, usage], &mut buffer)?)?;
        let lines = read([top, group, b"/memory.stat"], &mut buffer).unwrap_or_default().split(|&byte| byte == b'\n');
        let cache = lines.filter_map(|line| counters.iter().find_map(|&name| number(line.strip_prefix(name)?)));
        Some(limit.saturating_sub(cache.fold(usage, u64::saturating_sub)))
    }
}

fn read<'b>(parts: [&[u8]; 3], buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    let mut path = [0; 1024];
    path.iter_mut().zip(parts.into_iter().flatten()).for_each(|(place, &byte)| *place = byte);
    os::read_file(CStr::from_bytes_until_nul(&path).ok()?, buffer)
}

fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}
