//! Recording with our own recorder, in the order of its stages:
//!
//! ```text
//! load_plan, ring_size   choose a recorder for each process, and a ring that fits its limits
//! load                   load it, and start its thread; `preload` and `program` do that for a program that we run
//! lease, last            ask for a window, or take what a running ring holds
//! ring_reader, names     turn its events into spans
//! ring_source            one process as a source of items
//! rings                  every recorder of this machine as one source
//! pump                   move items from a source to the sinks
//! output                 the trace file, which is one sink; the totals are another
//! saved                  read such a file back into totals
//! dumps                  where each process is, if nothing moved
//! display                show the report that the totals give
//! ```

pub mod display;
pub mod dumps;
mod exit_watch;
mod last;
mod lease;
pub mod library;
pub mod load;
mod load_plan;
mod names;
mod notes;
pub mod output;
pub mod preload;
pub mod program;
pub mod pump;
mod ring_reader;
mod ring_size;
pub mod ring_source;
pub mod rings;
mod samples;
pub mod saved;
mod snapshot;
pub mod stop;
