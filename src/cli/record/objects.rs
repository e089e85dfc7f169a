//! A summary as the fields of a JSON object.

use rocinject_abi::ring::LoadMethod;
use rocinject_core::sys::clock::Time;

use super::span::{Span, kind};
use super::totals::{Summary, Table, Total};
use crate::ui::json::Object;

/// What a way into a process is called in every output.
pub fn way_name(way: LoadMethod) -> &'static str {
    match way {
        LoadMethod::Launch => "launch",
        LoadMethod::Attach => "attach",
        LoadMethod::Late => "late",
    }
}

pub fn fields(summary: &Summary) -> Object {
    let gpu = |(gpu, time)| {
        let object = Object::default().number("gpu", Some(gpu)).number("busy_ns", Some(time));
        object.number("share", Some(share(time, summary.length())))
    };
    let object = Object::default()
        .seconds("started_at", Some(Time(summary.window.start)))
        .seconds("ended_at", Some(Time(summary.window.end)))
        .number("events", Some(summary.totals.events))
        .number("dropped", Some(summary.dropped))
        .text("kernels_timed_by", Some(if summary.who.is_event_timed { "hip_events" } else { "sdk" }))
        .array("gpus", Some(summary.totals.gpus.iter().map(|(&number, busy)| (number, busy.total())).map(gpu)));
    let object = Table::ALL.into_iter().fold(object, |object, table| {
        let (rows, whole) = (summary.totals.table(table).sorted(), summary.totals.table(table).time());
        object.array(table.name(), Some(rows.into_iter().map(|row| total(row, whole, table))))
    });
    object
        .array("unfinished", Some(summary.unfinished.iter().map(|span| unfinished(span, summary.age(span)))))
        .number("untracked", Some(summary.untracked))
}

fn total(row: &Total, whole: u64, table: Table) -> Object {
    let object = Object::default()
        .text("name", Some(&row.name.text))
        .number("share", Some(share(row.time, whole)))
        .number("total_ns", Some(row.time))
        .number("count", Some(row.count))
        .number("mean_ns", Some(row.time / row.count))
        .number("max_ns", Some(row.longest));
    if table == Table::Copies { object.number("bytes", Some(row.bytes)) } else { object }
}

fn unfinished(Span { event, name }: &Span, age: u64) -> Object {
    Object::default()
        .text("kind", Some(kind(event.domain)))
        .text("name", Some(&name.text))
        .number("thread", Some(event.thread))
        .number("gpu", event.domain.is_on_gpu().then_some(event.gpu))
        .number("age_ns", Some(age))
}

/// From 0 to 1.
fn share(part: u64, whole: u64) -> String {
    let millionths = u128::from(part) * 1_000_000 / u128::from(whole.max(1));
    format!("{}.{:06}", millionths / 1_000_000, millionths % 1_000_000)
}
