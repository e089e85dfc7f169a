//! The calls that the agent makes into ROCm.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;

use rocinject_runtime::library::Library;

pub const STOCK_TOOL: &str = "librocprofiler-sdk-tool";
pub const RUNTIME: &str = "libhsa-runtime64";

type Attach = extern "C" fn(*const u8, *const c_char) -> c_int;
type Detach = extern "C" fn() -> c_int;

#[derive(Clone, Copy)]
pub struct Functions {
    attach: Option<Attach>,
    detach: Option<Detach>,
}

impl Functions {
    /// # Safety
    /// Each address must be 0, or that of a function which may be called like ROCm's.
    pub unsafe fn at(attach: u64, detach: u64) -> Self {
        // SAFETY: the caller vouches for that, and 0 is `None`.
        unsafe {
            Self { attach: transmute::<u64, Option<Attach>>(attach), detach: transmute::<u64, Option<Detach>>(detach) }
        }
    }

    /// `settings` is a count, and then that many names and values.
    pub fn attach(self, settings: &[u8], tool: &CStr) -> i32 {
        self.attach.map_or(-1, |attach| attach(settings.as_ptr(), tool.as_ptr()))
    }

    pub fn detach(self) -> i32 {
        self.detach.map_or(-1, |detach| detach())
    }
}

/// The stock tool's `rocprofiler_tool_configure_attach_result_t`. Through it the tool can be
/// called behind the SDK's back, which starts no tracing and involves no other tool.
#[repr(C)]
pub struct StockTool {
    _size: usize,
    attach: Option<extern "C" fn(usize, usize, u64, usize) -> c_int>,
    detach: Option<extern "C" fn(usize)>,
    data: usize,
}

impl StockTool {
    pub fn find() -> Option<&'static Self> {
        type Configure = extern "C" fn(u32, *const c_char, u32, &mut [usize; 3]) -> Option<&'static StockTool>;
        let tool = Library::named(STOCK_TOOL)?;
        // SAFETY: that is its type, and in this tool it only returns the address of a static.
        unsafe { tool.function::<Configure>(c"rocprofiler_configure_attach") }?(0, c"".as_ptr(), 0, &mut [0; 3])
    }

    /// An attach with no contexts to start does only that.
    pub fn read_settings(&self) {
        self.attach.map(|attach| attach(0, 0, 0, self.data));
    }

    /// Has it write what it has recorded, as its settings say, and forget that.
    pub fn flush(&self) {
        self.detach.inspect(|detach| detach(self.data));
    }
}

/// The SDK learns of code that was loaded since the last capture only when more is loaded, and the
/// stock tool aborts on a kernel that it was not told of. Loading nothing is enough.
pub fn announce_loaded_code() {
    const FULL_PROFILE: c_int = 1;
    let Some(runtime) = Library::named(RUNTIME) else { return };
    // SAFETY: those are their types.
    let functions = unsafe {
        (
            runtime.function::<extern "C" fn(c_int, c_int, usize, &mut u64) -> c_int>(c"hsa_executable_create_alt"),
            runtime.function::<extern "C" fn(u64, usize) -> c_int>(c"hsa_executable_freeze"),
            runtime.function::<extern "C" fn(u64) -> c_int>(c"hsa_executable_destroy"),
        )
    };
    let mut executable = 0;
    if let (Some(create), Some(freeze), Some(destroy)) = functions
        && create(FULL_PROFILE, 0, 0, &mut executable) == 0
    {
        freeze(executable, 0);
        destroy(executable);
    }
}

/// Whether some tool is recording. A detach stops all of a tool's contexts. Their numbers start
/// at a random place below 65,536, and the SDK has no way to list them.
pub fn is_recording() -> bool {
    let Some(sdk) = Library::named("librocprofiler-sdk") else { return false };
    // SAFETY: that is its type, and it takes any number.
    let Some(is_active) =
        (unsafe { sdk.function::<extern "C" fn(u64, &mut c_int) -> c_int>(c"rocprofiler_context_is_active") })
    else {
        return false;
    };
    (1..(1 << 16) + 256).any(|context| {
        let mut status = 0;
        is_active(context, &mut status) == 0 && status != 0
    })
}

/// The database writer builds a static at its first use. Were that during a detach, an exit would
/// destroy it before it came to our hook and waited.
pub fn prepare_database_writer() {
    const SQLITE: usize = 1;
    type Word = usize;
    type LoadSchema = extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> c_int;
    let Some(writer) = Library::named("librocprofiler-sdk-rocpd") else { return };
    // SAFETY: its parameters vary by version, but each refuses the kind of schema 0 before it uses a pointer.
    let load_schema = unsafe { writer.function::<LoadSchema>(c"rocpd_sql_load_schema") };
    load_schema.map(|load_schema| load_schema(SQLITE, 0, 0, 0, 0, 0, 0, 0, 0, 0));
}
