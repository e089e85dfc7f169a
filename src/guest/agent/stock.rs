//! Beginning and ending a capture by AMD's stock tool, so that it cannot abort the job.

use alloc::ffi::CString;
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::agent::{FALLBACK_NAME, Field, Obstacle, Path, StateWord};
use rocinject_runtime::sys;
use rocinject_runtime::sys::file::{self, File};

use crate::disk::{self, Counter, Needs};
use crate::environment::Entry;
use crate::loader::Loader;
use crate::request::Request;
use crate::rocm::{Functions, StockTool};
use crate::spill::Spill;
use crate::state;
use crate::watchdog::Watchdog;

/// With these the tool writes nothing. It keeps them until the next attach, or the job's exit.
const QUIET: [Entry; 7] = [
    Entry::fixed(c"ROCPROF_MINIMUM_OUTPUT_BYTES=1000000000000000000"),
    Entry::fixed(c"ROCPROF_OUTPUT_FILE_NAME=rocinject-discarded"),
    Entry::fixed(c"ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC=1"),
    Entry::fixed(c"ROCPROF_OUTPUT_CONFIG_FILE=0"),
    Entry::fixed(c"ROCPROF_STATS=0"),
    Entry::fixed(c"ROCPROF_STATS_SUMMARY=0"),
    Entry::fixed(c"ROCPROF_STATS_SUMMARY_PER_DOMAIN=0"),
];

/// Whether a thread has been given a working directory of its own, which must then follow the job's.
static HAS_MOVED: AtomicBool = AtomicBool::new(false);

/// One capture by the stock tool. An empty path is one that is not known.
pub struct StockCapture {
    marker: CString,
    spill: CString,
    fallback_dir: CString,
    needs: Needs,
    watchdog: Watchdog,
    pub tool: Option<&'static StockTool>,
}

impl StockCapture {
    pub fn of(request: &Request) -> Self {
        let [marker, spill, fallback_dir] =
            [Path::Marker, Path::Spill, Path::FallbackDir].map(|path| request.path(path).into());
        Self {
            marker,
            spill,
            fallback_dir,
            tool: StockTool::find(),
            watchdog: Watchdog::new(request.get(Field::SpillLimit)),
            needs: Needs { files: request.get(Field::Files), bytes: request.get(Field::Room) },
        }
    }

    /// For after an attach, which may have been the one to load it.
    pub fn find_tool(&mut self) {
        self.tool = self.tool.or_else(StockTool::find);
    }

    pub fn spill(&self) -> &CStr {
        &self.spill
    }

    /// Why the capture should end now, as an errno.
    pub fn check_room(&mut self) -> Option<u16> {
        self.watchdog.check(&self.spill, &disk::parent(&self.marker))
    }

    /// Tries both directories, and leaves the marker. The error is an obstacle's code.
    pub fn prepare(&self, must_claim: bool) -> Result<(), i32> {
        if HAS_MOVED.load(Relaxed) {
            let _ = file::move_thread_to(c"/proc/self/cwd");
        }
        self.try_spill()?;
        self.try_output(self.needs)?;
        // Unless we are to claim the name, rocinject may have made the marker already.
        match File::open(&self.marker, file::CREATE_NEW) {
            Err(sys::EEXIST) if must_claim => Err(Obstacle::NameTaken.code(0)),
            _ => Ok(()),
        }
    }

    /// Removes all that is not the capture, after an attach or a detach with this result.
    pub fn clear(&self, result: i32) {
        if result != Obstacle::NameTaken.code(0) {
            let _ = file::remove(&self.marker);
        }
        Spill(&self.spill).remove();
    }

    fn try_spill(&self) -> Result<(), i32> {
        let tried = if self.spill.is_empty() { Ok(()) } else { Spill(&self.spill).try_writing(self.needs) };
        tried.map_err(|errno| Obstacle::Spill.code(errno))
    }

    fn try_output(&self, needs: Needs) -> Result<(), i32> {
        let tried = if self.marker.is_empty() { Ok(()) } else { disk::try_writing(&disk::parent(&self.marker), needs) };
        tried.map_err(|errno| Obstacle::Output.code(errno))
    }

    /// Ends the capture. If its files can go nowhere it goes on, unless it `must_end`.
    pub fn detach(&self, loader: &mut Loader, functions: Functions, tools: &CStr, must_end: bool) -> i32 {
        if let Err(code) = find_working_directory().and_then(|()| self.try_spill()) {
            return code;
        }
        let relinked = match Spill(&self.spill).relink() {
            Ok(relinked) => relinked,
            Err(errno) => return Obstacle::Spill.code(errno),
        };
        // No format was seen to take more than twice the room of the spilled records.
        let needs = Needs { bytes: self.needs.bytes + 2 * Spill(&self.spill).bytes(), ..self.needs };
        let obstacle = self.try_output(needs).err();
        if let Some(code) = obstacle {
            if let Some(settings) = self.tool.and_then(|_| self.redirect(needs)) {
                reconfigure(self.tool, loader, &settings);
            } else if must_end && self.tool.is_some() {
                silence(self.tool, &self.spill, loader);
            } else {
                return code;
            }
        }
        let detach = || functions.detach();
        let is_alone = !tools.to_bytes().contains(&b':');
        let result = if is_alone { loader.again_with_only(is_read_late, detach) } else { loader.again(&[], detach) };
        if result != 0 {
            return result;
        }
        // A call that was in progress leaves a record after this, which the tool would write at the
        // job's exit: over the capture, or into an abort.
        silence(self.tool, &self.spill, loader);
        drop(relinked);
        let filled =
            || self.try_output(Needs { files: 1, bytes: 1 }).err().map(|code| Obstacle::Filled.code(code as u16));
        state::set(StateWord::Failure, obstacle.or_else(filled).unwrap_or(0) as u64);
        self.clear(0);
        0
    }

    /// Only for a tool that has been silenced, which would otherwise write them.
    pub fn drop_records(&self) {
        self.tool.inspect(|tool| tool.flush());
    }

    /// The settings that send the files to the fallback directory, if they fit there.
    fn redirect(&self, needs: Needs) -> Option<[Entry; 2]> {
        if self.fallback_dir.is_empty() || disk::try_writing(&self.fallback_dir, needs).is_err() {
            let _ = file::remove_directory(&self.fallback_dir);
            return None;
        }
        state::set(StateWord::FallbackDir, self.fallback_dir.clone().into_raw().expose_provenance() as u64);
        Some([
            Entry::new(b"ROCPROF_OUTPUT_PATH", self.fallback_dir.to_bytes()),
            Entry::new(b"ROCPROF_OUTPUT_FILE_NAME", FALLBACK_NAME.as_bytes()),
        ])
    }
}

/// Has the tool write nothing from now on. One that ignores [`QUIET`] writes in `spill`, so that its files go with that.
pub fn silence(tool: Option<&StockTool>, spill: &CStr, loader: &mut Loader) {
    let directory = (!spill.is_empty()).then(|| Entry::new(b"ROCPROF_OUTPUT_PATH", spill.to_bytes()));
    reconfigure(tool, loader, &[&QUIET, directory.as_slice()].concat());
}

fn reconfigure(tool: Option<&StockTool>, loader: &mut Loader, settings: &[Entry]) {
    loader.again(settings, || tool.map(StockTool::read_settings));
    Counter::take();
}

/// The tool has read its settings by the detach, which may take minutes. It still reads these, and
/// any that its file names refer to.
fn is_read_late(name: &[u8]) -> bool {
    let is_setting = name.starts_with(b"ROCPROF") || name.starts_with(b"ROCP_TOOL_") || name.starts_with(b"HSA_TOOLS_");
    !is_setting || name.starts_with(b"ROCPROF_MPI_") || matches!(name, b"ROCPROF_TIME_FORMAT" | b"ROCPROF_DATE_FORMAT")
}

/// The tool asks for it with every path that it makes, and aborts if there is none.
fn find_working_directory() -> Result<(), i32> {
    if file::check_working_directory() != Err(sys::ENOENT) {
        return Ok(());
    }
    HAS_MOVED.store(true, Relaxed);
    file::move_thread_to(c"/").map_err(|errno| Obstacle::CwdDeleted.code(errno))
}
