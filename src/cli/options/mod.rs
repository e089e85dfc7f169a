//! What the user can ask for: the table of options, and a plain struct for each command. `args` fills them in.

pub mod capture;
pub mod commands;
pub mod launch;
pub mod output_name;
pub mod record;
pub mod saved;
pub mod selectors;
pub mod spelling;
pub mod table;
pub mod values;
pub mod variables;
pub mod view;
pub mod yaml;

use self::capture::{CaptureMode, CaptureOptions, DetachOptions, FileOptions};
use self::launch::LaunchOptions;
use self::record::RecordOptions;
use self::saved::{DiffOptions, ReportOptions};
use self::selectors::Selectors;
use self::values::Timing;

/// A command with its options.
pub enum Action {
    /// No command, `attach` or `doctor`.
    Capture(CaptureOptions),
    Detach(DetachOptions),
    List(Selectors),
    Dump(Selectors),
    Record(RecordOptions),
    /// `record -- PROGRAM`, which selects no process.
    RecordProgram(RecordOptions),
    Top(RecordOptions),
    Report(ReportOptions),
    Diff(DiffOptions),
    Launch(LaunchOptions),
    Idle,
}

/// How a command prints.
#[derive(Clone, Copy, Default)]
pub struct OutputOptions {
    pub json: bool,
    pub verbose: bool,
    pub quiet: bool,
    /// Whether standard output carries a tar stream.
    pub streams_data: bool,
    /// Whether the text on standard output only tells of progress, since the result is a capture.
    pub is_only_progress: bool,
}

impl Action {
    pub fn selectors(&self) -> Option<&Selectors> {
        match self {
            Self::Capture(CaptureOptions { selectors, .. })
            | Self::Detach(DetachOptions { selectors, .. })
            | Self::Record(RecordOptions { selectors, .. })
            | Self::Top(RecordOptions { selectors, .. })
            | Self::Dump(selectors)
            | Self::List(selectors) => Some(selectors),
            _ => None,
        }
    }

    pub fn selectors_mut(&mut self) -> Option<&mut Selectors> {
        match self {
            Self::Capture(CaptureOptions { selectors, .. })
            | Self::Detach(DetachOptions { selectors, .. })
            | Self::Record(RecordOptions { selectors, .. })
            | Self::Top(RecordOptions { selectors, .. })
            | Self::List(selectors) => Some(selectors),
            _ => None,
        }
    }

    pub fn timing(&self) -> Timing {
        match self {
            Self::Capture(options) => options.timing,
            Self::Record(options) | Self::Top(options) => options.timing,
            _ => Timing::default(),
        }
    }

    /// What is to be done with the files of a capture, if the command ends one.
    pub fn files(&self) -> Option<&FileOptions> {
        match self {
            Self::Capture(options) if !options.only_checks() => Some(&options.files),
            Self::Detach(options) => Some(&options.files),
            _ => None,
        }
    }

    pub fn record(&self) -> Option<&RecordOptions> {
        if let Self::Record(options) = self { Some(options) } else { None }
    }

    /// Whether `--dry-run` was given.
    pub fn is_dry_run(&self) -> bool {
        matches!(
            self,
            Self::Capture(CaptureOptions { dry_run: true, .. }) | Self::Record(RecordOptions { dry_run: true, .. })
        )
    }

    pub fn is_doctor(&self) -> bool {
        matches!(self, Self::Capture(CaptureOptions { mode: CaptureMode::Doctor, .. }))
    }
}
