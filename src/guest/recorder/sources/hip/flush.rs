//! Making HIP report its work.
//!
//! HIP reports a stream's commands only when a later marker has completed. A stream synchronisation adds one, but a
//! wait on an event or a synchronous copy does not. A query adds one and does not wait. We make it on the job's own
//! thread, inside a call that names the stream, since only then can the stream be neither destroyed nor captured
//! under our feet.

#![allow(unsafe_code)]

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::Domain;
use rocinject_runtime::module::Module;
use rocinject_runtime::sys::time::MILLISECOND;

use super::context::{Context, NULL_STREAM};
use super::operations::Operation;
use crate::launches::Launch;
use crate::sources::hook::Hip;
use crate::streams::Stream;
use crate::threads::Thread;

/// How long a stream may be launched on with no flush.
const LONGEST_SILENCE: u64 = 50 * MILLISECOND;

/// Whether a library was built with per-thread default streams. The hook sees its calls on the null stream, and a query
/// of the real null stream would make all the job's blocking streams wait for one another.
static HAS_THREAD_STREAMS: AtomicBool = AtomicBool::new(false);

/// To be called for each loaded library, before it makes a recorded call.
pub fn note_caller(module: &Module) {
    let Some(dynamic) = module.dynamic() else { return };
    let is_per_thread = |name: &[u8]| name.starts_with(b"hip") && name.ends_with(b"_spt");
    if dynamic.needed().any(|name| name.starts_with(b"libamdhip64"))
        && dynamic.imports().any(|import| is_per_thread(import.name.to_bytes()))
    {
        HAS_THREAD_STREAMS.store(true, Relaxed);
    }
}

/// An event may be the last thing on the stream for a long time, and a query after it flushes nothing.
pub fn on_entry(context: &Context, thread: &Thread, operation: Operation, handle: u64, stream: Stream, now: u64) {
    let Some(since) = stream.unflushed_since() else { return };
    let is_draining = !context.recording.wants(Domain::Kernel) && !context.recording.wants(Domain::Copy);
    if operation == Operation::EventRecord || is_draining || now.saturating_sub(since) > LONGEST_SILENCE {
        // SAFETY: the stream has been checked.
        with_live_stream(context, thread, handle, stream, |hip| unsafe { hip.query(handle) });
    }
}

/// From 7.0 a query does nothing after a synchronous copy, unless an event has been recorded since.
/// Those releases also keep the thread's last error through calls that succeed.
pub fn after_copy(context: &Context, thread: &Thread, handle: u64, stream: Stream, launch: Launch) {
    const NO_FENCE_OR_TIMING: u32 = 0x2000_0002;
    if context.library.release.major < 7 || launch.progress().is_complete() {
        return;
    }
    // SAFETY: the stream has been checked, and the event is ours.
    with_live_stream(context, thread, handle, stream, |hip| unsafe {
        let mut event = 0;
        // A new event belongs to the current device, and cannot be recorded on another.
        if hip.device_of(handle)? != hip.device_of(NULL_STREAM)?
            || hip.create_event(&mut event, NO_FENCE_OR_TIMING)? != 0
        {
            return None;
        }
        hip.record_event(event, handle);
        hip.query(handle);
        hip.destroy_event(event)
    });
}

/// Runs `flush` if the stream exists and is not being captured.
fn with_live_stream(
    context: &Context,
    thread: &Thread,
    handle: u64,
    stream: Stream,
    flush: impl FnOnce(&Hip) -> Option<c_int>,
) {
    const RELAXED: c_int = 2;
    if handle == NULL_STREAM && HAS_THREAD_STREAMS.load(Relaxed) {
        return;
    }
    // SAFETY: these functions check the handle.
    context.unrecorded(thread, |hip| unsafe {
        let (mut status, mut mode) = (0, RELAXED);
        if handle != NULL_STREAM
            && (hip.device_of(handle)? < 0 || hip.capture_status(handle, &mut status)? != 0 || status != 0)
        {
            return None;
        }
        // In any other mode, a query spoils every capture that is under way in the process.
        hip.exchange_capture_mode(&mut mode).filter(|&result| result == 0)?;
        stream.note_flush();
        flush(hip);
        hip.exchange_capture_mode(&mut mode)
    });
}
