//! `rocinject record -- PROGRAM`.

use rocinject_core::error::{Cause, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::process::check_proc;
use rocinject_core::process::ending::Ending;
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::model::Sink;
use rocinject_profile::totals::Totals;

use super::context::Context;
use super::record::{conclude, has_lost_reader, open_output};
use crate::options::record::RecordOptions;
use crate::os::raise_file_limit;
use crate::record::output::{Output, TraceFile};
use crate::record::program::{self, Program};
use crate::record::pump::{Flow, Next, Source, pump};
use crate::record::ring_source::{Mode, WindowRequest};
use crate::record::rings::{self, Rings};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::notice::WARNING;
use crate::ui::results;

/// What a shell gives for a program that it cannot run.
const NOT_RUN: Ending = Ending::Exited(127);

pub fn record_program(options: &RecordOptions, &Context { ours, console, .. }: &Context) -> Result<Exit> {
    check_proc()?;
    let (output, origin) = (open_output(options, console)?, clock::wall());
    let program = match Program::start(options, ours, console) {
        Ok(program) => program,
        Err(error) => {
            output.into_iter().for_each(Output::discard);
            let exit = results::fatal(console, &error);
            return if error.cause() == Cause::LaunchFailed { program::end_like(NOT_RUN) } else { Ok(exit) };
        }
    };
    raise_file_limit();
    let window = WindowRequest {
        domains: options.domains,
        is_kept: false,
        is_from_start: true,
        start_at: Time::ZERO,
        duration: Time::MAX,
    };
    let mut rings = Rings::open(Vec::new(), Mode::Live(window), options.demangles, console);
    rings.sample_stacks(options);
    let mut source = ProgramRings { program, rings, options, console, is_stopped: false };
    let trace = output.map(|output| TraceFile::new(output, origin.0, console));
    let mut sinks = (Totals::new(&options.view.settings), trace);
    pump(&mut source, &mut sinks, console, |_, (_, trace)| Next::stop_if(has_lost_reader(trace, options)));

    let ProgramRings { mut program, rings, .. } = source;
    let ending = program.poll();
    program.release_signals();
    let ended = rings.finish(&mut sinks);
    if ended.is_empty() {
        console.problem(
            WARNING,
            None,
            format_args!("no process of the program used HIP with our LD_PRELOAD, so nothing was recorded"),
        );
    }
    let (mut totals, trace) = sinks;
    let sum_up = || results::sum_up(rings::outcomes(ended, true, console), console);
    let exit = conclude(totals.take_summaries(), trace, options, console, sum_up);
    match ending {
        Some(Ending::Exited(0)) | None => Ok(exit),
        Some(failure) => program::end_like(failure),
    }
}

/// The rings of a program's processes, which come and go. It ends with the program.
struct ProgramRings<'a> {
    program: Program,
    rings: Rings<'a>,
    options: &'a RecordOptions,
    console: &'a Console,
    is_stopped: bool,
}

impl Source for ProgramRings<'_> {
    fn poll(&mut self, sink: &mut dyn Sink) -> Flow {
        let has_ended = self.program.poll().is_some();
        if has_ended {
            self.stop();
        } else if !self.is_stopped {
            self.program.new_recorders(self.options, self.console).into_iter().for_each(|row| self.rings.add(row));
        }
        match self.rings.poll(sink) {
            Flow::Ended if !has_ended => Flow::Idle,
            flow => flow,
        }
    }

    fn wait(&mut self) {
        // A process waits at its start until we have joined it.
        if self.rings.recording().is_none() { self.console.pause(Time::from_millis(1)) } else { self.rings.wait() }
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopped, true) {
            self.rings.stop();
        }
    }
}
