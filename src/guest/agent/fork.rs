//! Keeping a forked child away from its parent's capture.
//!
//! A child that calls `exit` runs the stock tool's clean-up, which would write the child's copy of the records over
//! the parent's files and delete the spill files, on which the parent aborts.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_runtime::libc;
use rocinject_runtime::lock::Leaked;
use rocinject_runtime::sys::process;

use crate::environment::Variables;
use crate::got::Imports;
use crate::loader::Loader;
use crate::rocm::{STOCK_TOOL, StockTool};
use crate::spill::Spill;
use crate::stock;

/// The functions with which builds of the tool delete a file.
const REMOVERS: [&CStr; 3] = [c"remove", c"unlink", c"_ZNSt10filesystem6removeERKNS_7__cxx114pathERSt10error_code"];

static INHERITED: Leaked<Inherited> = Leaked::new();
/// Whether this process is a child that was forked in the middle of a call into the tool.
static HAS_HELD_LOCKS: AtomicBool = AtomicBool::new(false);

/// What a child needs. It is found beforehand and never changed, since any lock may be held for good in a child.
struct Inherited {
    tool: &'static StockTool,
    spill: CString,
    removers: Imports,
}

/// For once the stock tool is loaded.
pub fn prepare(tool: &'static StockTool, spill: &CStr) {
    let removers = Imports::of(STOCK_TOOL, &REMOVERS);
    INHERITED.set(alloc::boxed::Box::leak(Inherited { tool, spill: spill.into(), removers }.into()));
}

/// For the parent, just before such a fork. The child's exit then leaves out the handlers that it has inherited, since
/// the tool's would wait for ever for its locks. Those that the child adds itself run first, as usual.
pub fn prepare_in_mid_call() {
    extern "C" fn leave(status: c_int, _: usize) {
        if HAS_HELD_LOCKS.load(Relaxed) {
            libc::flush_and_end(status);
        }
    }
    libc::on_exit(leave);
}

/// For a child.
pub fn note_call(was_running: bool) {
    HAS_HELD_LOCKS.store(was_running, Relaxed);
}

/// For a child that exits. The tool drops its records now, while it can reach no file.
pub fn drop_records_in_child() {
    extern "C" fn do_nothing() -> usize {
        0
    }
    let Some(Inherited { tool, spill, removers }) = INHERITED.take() else { return };
    stock::silence(Some(tool), spill, &mut Loader::with(Variables::inherited()));
    Spill(spill).disconnect();
    removers.replace_during(do_nothing, || process::without_new_files(|| tool.flush()));
}
