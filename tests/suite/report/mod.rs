//! `report` and `diff`, which read saved traces. The reader's and the comparison's own tests are beside their code.

mod comparing;
mod kineto;
mod reading;
pub mod training;
mod walk_through;

use std::process::Command;

use self::training::Training;
use crate::support::{TempDir, binary, command};

/// A directory that holds these traces.
fn traces(traces: &[(&str, Training)]) -> TempDir {
    let directory = TempDir::private();
    traces.iter().for_each(|(name, training)| training.write(&directory.path(name)));
    directory
}

/// A shell that runs `script` in `directory`, where `rocinject` is ours.
pub fn shell(script: &str, directory: &TempDir) -> Command {
    let mut shell = command("sh");
    shell.args(["-c", &format!("rocinject() {{ \"$0\" \"$@\"; }}\n{script}")]).arg(binary()).current_dir(directory);
    shell
}
