//! Every integration test, in one crate so that it links once.

pub mod support;

mod demo;
mod manual;
mod standin;
