//! Recording with our own recorder, in the order of its stages:
//!
//! ```text
//! load          find the recorder in each process, or load it
//! ring_source   ask one recorder, and turn its ring into items
//! rings         every recorder of this machine as one source
//! pump          move items from a source to the sinks
//! output        the trace file, which is one sink; the totals are another
//! display       show the report that the totals give
//! ```

pub mod display;
pub mod library;
pub mod load;
mod names;
pub mod output;
pub mod pump;
pub mod ring_source;
pub mod rings;
pub mod stop;
