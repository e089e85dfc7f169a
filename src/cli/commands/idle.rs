//! `rocinject idle`.

use rocinject_core::error::{Attempt, Result};
use rocinject_core::sys::signal::SignalName;

use crate::ui::console::Console;
use crate::ui::exit::Exit;

pub fn idle(console: &Console) -> Result<Exit> {
    console.io.signals.catch()?;
    console.out(format_args!("Idle until SIGINT or SIGTERM"));
    loop {
        if let Some(signal) = console.io.signals.caught() {
            console.out(format_args!("\nCaught signal {}", SignalName(signal)));
            return Ok(Exit::Success);
        }
        console.io.sleep(&mut Vec::new(), None).to("wait")?;
    }
}
