//! The options of `launch`.

pub struct LaunchOptions {
    /// The program and its arguments.
    pub words: Vec<Vec<u8>>,
    pub stock_tool: bool,
    /// Whether a ring runs from the start.
    pub keeps: bool,
    /// What that ring records, or what later recordings must be able to.
    pub domains: u64,
    pub ring_order: u64,
    pub directory: Option<Vec<u8>>,
}
