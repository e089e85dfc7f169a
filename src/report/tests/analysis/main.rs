//! The analyses, from items to what is shown.

mod hostile;
mod random;
mod recording;
mod simulated;
mod simulator;
mod stalls;
mod stragglers;
mod tables;
mod timeline;
