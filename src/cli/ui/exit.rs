//! The exit status.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// Some processes failed and others worked.
    Partial = 3,
}
