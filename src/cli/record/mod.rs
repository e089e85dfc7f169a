//! Recording with our own recorder, in the order of its stages:
//!
//! ```text
//! wish       what to record
//! reach      find the recorder in each process, or load it
//! feed       ask one recorder, and follow its ring            -> spans
//! run        serve every feed from one loop
//! totals     add the spans up, in bounded memory              -> a summary for each process
//! trace      write the spans as they come
//! tables     summaries for people; `objects` has them for programs
//! ```
//!
//! Spans and summaries are in Unix time and refer to nothing in a target, so they can come from any node.

mod busy;
pub mod feed;
pub mod library;
mod names;
pub mod objects;
pub mod output;
pub mod reach;
pub mod run;
pub mod span;
pub mod stop;
pub mod tables;
pub mod totals;
pub mod trace;
pub mod wish;
