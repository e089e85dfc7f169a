//! Recording with our own recorder, in the order of its stages:
//!
//! ```text
//! wish       what to record
//! reach      find the recorder in each process, or load it
//! feed       ask one recorder, and follow its ring            -> spans
//! run        serve every feed from one loop
//! totals     add the spans up, in bounded memory              -> a summary for each process
//! trace      write the spans as they come
//! compare    find the rank that is slow; `hang` finds the one that is stuck
//! tables     summaries for people; `objects` has them for programs
//! ```
//!
//! Spans and summaries are in Unix time and refer to nothing in a target, so they can come from any node.

mod busy;
pub mod compare;
pub mod display;
mod hang;
pub mod library;
pub mod load;
mod names;
pub mod objects;
pub mod output;
pub mod ring_source;
pub mod run;
pub mod span;
pub mod stop;
pub mod tables;
pub mod totals;
pub mod trace;

use self::totals::Summary;

/// A stable sort, which shares one copy of the sorting code among all types.
fn ordered<T>(items: Vec<T>, key: impl Fn(&T) -> u64) -> Vec<T> {
    let mut order: Vec<_> = items.iter().map(key).zip(0usize..).collect();
    order.sort_unstable();
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    order.into_iter().filter_map(|(_, index)| items[index].take()).collect()
}

/// Those with no rank come last, as they were.
fn by_rank<'s>(summaries: &[&'s Summary]) -> Vec<&'s Summary> {
    ordered(summaries.into(), |summary| summary.who.rank.unwrap_or(u64::MAX))
}
