//! The one loop that moves a recording's items from where they come from to where they go.
//!
//! ```text
//! the rings and samplers of this machine --+            +-- totals
//!                                          +--- Item ---+-- the trace file
//! the nodes of a job ----------------------+            +-- the link to the head
//! ```
//!
//! A saved trace has nothing to wait for, so its reader feeds the same sinks directly.

use rocinject_core::frontend::Frontend;
use rocinject_profile::model::Sink;

use crate::ui::console::Console;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// More items are waiting.
    Busy,
    Idle,
    Ended,
}

pub trait Source {
    /// Passes on some of the items that have come. It does not wait for any.
    fn poll(&mut self, sink: &mut dyn Sink) -> Flow;

    /// Sleeps until there may be more, or a signal comes.
    fn wait(&mut self);

    /// Ends the window now. What it holds still comes through [`Self::poll`].
    fn stop(&mut self);
}

/// What the command wants after a turn of the loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Continue,
    Stop,
}

impl Next {
    pub fn stop_if(is_done: bool) -> Self {
        if is_done { Self::Stop } else { Self::Continue }
    }
}

/// Runs until the source has ended. `after_turn` is the command's part, such as drawing the screen. It or a signal can
/// stop the source. No reader of our messages can hold the loop up, since a ring would overflow meanwhile.
pub fn pump<S: Source, K: Sink>(
    source: &mut S,
    sink: &mut K,
    console: &Console,
    mut after_turn: impl FnMut(&mut S, &mut K) -> Next,
) {
    console.without_waiting(|| {
        let mut is_stopping = false;
        loop {
            let flow = source.poll(sink);
            let next = after_turn(source, sink);
            if flow == Flow::Ended {
                return;
            }
            if !is_stopping && (next == Next::Stop || console.interrupts() > 0) {
                is_stopping = true;
                source.stop();
            } else if flow == Flow::Idle {
                source.wait();
            }
        }
    });
}
