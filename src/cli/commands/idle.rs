//! `rocinject idle`.

use rocinject_core::error::{Attempt, Result};
use rocinject_core::sys::signal::SignalName;

use crate::ui::console::Console;
use crate::ui::exit::Exit;

pub fn idle(console: &Console) -> Result<Exit> {
    console.catch_signals()?;
    console.out(format_args!("Idle until SIGINT or SIGTERM"));
    loop {
        if let Some(signal) = console.caught() {
            console.out(format_args!("\nCaught signal {}", SignalName(signal)));
            return Ok(Exit::Success);
        }
        console.sleep(&mut Vec::new(), None).to("wait")?;
    }
}
