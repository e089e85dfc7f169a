//! The options of `launch`.

pub struct LaunchOptions {
    /// The program and its arguments.
    pub words: Vec<Vec<u8>>,
    pub stock_tool: bool,
    pub directory: Option<Vec<u8>>,
}
