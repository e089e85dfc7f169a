//! The table of `list`.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::sys::clock::Time;

use super::console::Console;
use super::json::Seconds;
use super::process_result::{Details, ListFields, ProcessResult, RecorderState, Status};
use crate::os::time::Utc;

const HEADING: [&str; 10] = ["HOST", "PID", "NSPID", "USER", "RANK", "JOB", "STATE", "RECORD", "ROCM", "TITLE"];

/// The table, then the captures that have ended, then each cause once with its remedy.
pub fn print(results: &[ProcessResult], shows_hosts: bool, console: &Console) {
    let listed = results.iter().filter_map(|result| match &result.details {
        Details::Listed(fields) => Some((result, &**fields)),
        _ => None,
    });
    let listed: Vec<_> = listed.collect();
    if listed.is_empty() {
        return;
    }
    let rows =
        [HEADING.map(String::from)].into_iter().chain(listed.iter().map(|(result, fields)| cells(result, fields)));
    print_aligned(&rows.collect::<Vec<_>>(), usize::from(!shows_hosts), console);

    let subject = |result: &ProcessResult| {
        let host = if shows_hosts { format!(" on {}", result.host) } else { String::new() };
        format!("PID {}{host}", or_dash(result.pid))
    };
    for (result, fields) in &listed {
        if let (Some(files), Some(end)) = (&fields.files, fields.ends_at) {
            console.out(format_args!("\n{} ended a capture at {}", subject(result), utc(end)));
            files.iter().for_each(|file| console.out(format_args!("  {} ({} bytes)", file.path, file.size)));
        }
    }
    let mut explained = Vec::new();
    for (result, _) in &listed {
        for failure in result.failure.iter().chain(result.recorder.iter().flat_map(|state| &state.obstacle)) {
            if !explained.contains(&failure.cause) {
                explained.push(failure.cause);
                console.out(format_args!("\n{} ({}): {failure}", failure.cause.code(), subject(result)));
            }
        }
    }
}

fn cells(result: &ProcessResult, fields: &ListFields) -> [String; HEADING.len()] {
    let step = fields.step.as_ref().map(|step| format!(".{step}")).unwrap_or_default();
    let state = match (result.status, fields.attached_at, &result.failure) {
        (Status::Attached, Some(since), _) => {
            let until = fields.ends_at.map(|end| format!(" until {}", utc(end))).unwrap_or_default();
            format!("attached since {}{until}", utc(since))
        }
        (Status::Attached, None, _) => "attached by another".into(),
        (.., Some(failure)) => failure.cause.code().into(),
        (.., None) => "attachable".into(),
    };
    let recorder = result.recorder.as_ref().and_then(|state| match state {
        RecorderState { obstacle: Some(obstacle), .. } => Some(obstacle.cause.code()),
        RecorderState { recording_since: Some(_), .. } => Some("recording"),
        RecorderState { method, .. } => method.as_deref(),
    });
    [
        result.host.clone(),
        or_dash(result.pid),
        fields.inner_pid.to_string(),
        fields.user.as_ref().map_or_else(|| fields.uid.to_string(), ToString::to_string),
        or_dash(result.rank),
        or_dash(fields.job.map(|job| format!("{job}{step}"))),
        state,
        or_dash(recorder.map(|text| Escaped(text.as_bytes()))),
        or_dash(fields.rocm.as_ref()),
        fields.title.to_string(),
    ]
}

fn print_aligned(rows: &[[String; HEADING.len()]], first_column: usize, console: &Console) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    // The last column is not padded.
    let widths: Vec<_> = (first_column..HEADING.len() - 1).map(width).collect();
    for [cells @ .., title] in rows {
        let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()));
        console.out(format_args!("{}{title}", cells[first_column..].iter().zip(&widths).map(pad).collect::<String>()));
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn utc(time: Seconds) -> Utc {
    Utc(Time(time.0))
}
