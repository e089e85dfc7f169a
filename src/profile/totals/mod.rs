//! Adding a recording up: items go into [`Totals`], and a [`Summary`] comes out for each process and window.

mod communication;
mod durations;
mod numbers;
mod rows;
mod sink;
mod summary;
mod timeline;
mod unfinished;

pub use self::communication::Classifier;
pub use self::rows::{IdleKind, IdlePart, IdleRow, Row};
pub use self::sink::{Settings, Totals};
pub use self::summary::{GpuTime, Summary};
pub use self::unfinished::{Unfinished, Wait};
