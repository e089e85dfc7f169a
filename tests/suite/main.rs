//! Every integration test, in one crate so that it links once.

pub mod support;

mod agent;
mod artifacts;
mod capture;
mod command;
mod demo;
mod imports;
mod library;
mod loading;
mod manual;
mod places;
mod properties;
mod queues;
mod real;
mod record;
mod released;
mod report;
mod runner;
mod safety;
mod selection;
mod stacks;
mod standin;
