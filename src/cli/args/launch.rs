//! The options of `launch`.

use super::given::Given;
use crate::options::launch::LaunchOptions;
use crate::options::record::{self, DEFAULT_RING_ORDER};
use crate::options::table::Own;
use crate::options::values::{self, Usage};

pub fn options(given: &Given) -> Usage<LaunchOptions> {
    let directory = |path: &[u8]| values::path("library-directory", "the library's directory", path);
    let directory = given.last(Own::LibraryDirectory, directory)?;
    if given.operands.is_empty() && directory.is_none() {
        return Err("launch needs a program: rocinject launch -- PROGRAM [ARGUMENT]...".into());
    }
    let keeps = given.has(Own::Keep);
    if given.has(Own::RingSize) && !keeps {
        return Err("--ring-size needs --keep".into());
    }
    let domains = record::domains(given.variables()?.switched())?;
    if given.has(Own::StockTool) && record::needs_sdk(domains, &|_| false) {
        return Err(
            "--stock-tool does not go with a trace that starts rocprofiler-sdk, which takes only one tool".into()
        );
    }
    Ok(LaunchOptions {
        words: given.operands.clone(),
        stock_tool: given.has(Own::StockTool),
        keeps,
        domains,
        ring_order: given.last(Own::RingSize, record::ring_order)?.unwrap_or(DEFAULT_RING_ORDER),
        directory,
    })
}
