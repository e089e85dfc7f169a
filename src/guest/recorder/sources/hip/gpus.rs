//! From the driver's number of a node to the index of a GPU.
//!
//! The SDK numbers the GPUs whose properties it can read, in the driver's order. So do we, from the same files.

use core::ffi::CStr;

use rocinject_runtime::libc;
use rocinject_runtime::once::Once;

use crate::os;

const NODES: usize = 256;
/// The variables by which ROCm is given another topology, and the driver's own.
const VARIABLES: [&CStr; 3] = [c"ROCPROFILER_KFD_TOPOLOGY", c"AMD_KFD_TOPOLOGY", c"HSA_MODEL_TOPOLOGY"];
const USUAL: &[u8] = b"/sys/class/kfd/kfd/topology/nodes";

/// For each node, how many GPUs come before it.
static INDEXES: Once<[u8; NODES]> = Once::new();

pub fn learn() {
    if INDEXES.get().is_some() {
        return;
    }
    let mut directories = VARIABLES.into_iter().filter_map(libc::variable_text).chain([USUAL]);
    let directory = directories.find(|directory| is_gpu(directory, 0).is_some());
    let mut gpus = 0u8;
    INDEXES.set(core::array::from_fn(|node| {
        let before = gpus;
        // With no topology to read, the first node is taken for the only CPU.
        let is_gpu = directory.map_or(Some(node > 0), |directory| is_gpu(directory, node));
        gpus = gpus.saturating_add((is_gpu == Some(true)).into());
        before
    }));
}

pub fn index_of(node: u32) -> u16 {
    let index = INDEXES.get().and_then(|indexes| indexes.get(node as usize));
    index.map_or(rocinject_abi::ring::Event::UNKNOWN_GPU, |&index| index.into())
}

/// `None` if there is no such node, or the process may not use it.
fn is_gpu(directory: &[u8], node: usize) -> Option<bool> {
    let digits = [node / 100, node / 10 % 10, node % 10].map(|digit| b'0' + digit as u8);
    let digits = digits.iter().skip(usize::from(node < 100) + usize::from(node < 10));
    let mut path = [0; 512];
    path.iter_mut()
        .zip(directory.iter().chain(b"/").chain(digits).chain(b"/properties"))
        .for_each(|(to, from)| *to = *from);
    let mut properties = [0; 256];
    let properties = os::read_file(CStr::from_bytes_until_nul(&path).ok()?, &mut properties)?;
    let count = properties.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"simd_count "))?;
    Some(count != b"0")
}
