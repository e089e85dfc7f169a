//! The options of `launch`.

use super::given::Given;
use crate::options::launch::LaunchOptions;
use crate::options::table::Own;
use crate::options::values::{self, Usage};

pub fn options(given: &Given) -> Usage<LaunchOptions> {
    let directory = |path: &[u8]| values::path("library-directory", "the library's directory", path);
    let directory = given.last(Own::LibraryDirectory, directory)?;
    if given.operands.is_empty() && directory.is_none() {
        return Err("launch needs a program: rocinject launch -- PROGRAM [ARGUMENT]...".into());
    }
    Ok(LaunchOptions { words: given.operands.clone(), stock_tool: given.has(Own::StockTool), directory })
}
