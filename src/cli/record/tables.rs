//! Summaries as tables for people.

use rocinject_abi::ring::Domain;
use rocinject_core::buffer::text::Escaped;

use super::compare::{self, Comparison};
use super::span::{Span, Who, kind};
use super::totals::{Rows, Summary, Table, Total};

/// With more processes than this, the tables that have rows for each are cut like the others.
const MANY: usize = 32;

/// The lines of every table, with at most `limit` rows in each, or for each process.
pub fn lines(summaries: &[&Summary], comparison: &Comparison, limit: usize) -> Vec<String> {
    let summaries = &super::by_rank(summaries);
    let totals = Table::ALL.map(|table| totals(summaries, table, limit));
    let sections = [processes(summaries, limit)].into_iter().chain(totals);
    let sections = sections.chain([unfinished(summaries, limit), comparison.lines(limit)]);
    sections.filter(|lines| !lines.is_empty()).collect::<Vec<_>>().join(&String::new())
}

fn processes(summaries: &[&Summary], limit: usize) -> Vec<String> {
    let is_compared = summaries.len() > 1;
    let row = |summary: &&Summary| {
        let busy = |(gpu, time)| format!("GPU {gpu} {}", percent(time, summary.length()));
        let gpus: Vec<_> = summary.totals.gpus.iter().map(|(gpu, busy)| (gpu, busy.total())).map(busy).collect();
        let idle = if summary.who.domains & Domain::Kernel.bit() != 0 { "no kernel ended" } else { "-" };
        let mut busy = if gpus.is_empty() { idle.into() } else { gpus.join(", ") };
        busy += if summary.who.is_event_timed && !gpus.is_empty() { " by HIP events" } else { "" };
        busy += if summary.has_exited { " (exited)" } else { "" };
        let mut cells = who(&summary.who);
        cells.extend([time(summary.length()), summary.totals.events.to_string(), summary.dropped.to_string()]);
        if is_compared {
            cells.extend([compare::compute(summary), compare::collectives(summary)].map(time));
        }
        cells.push(busy);
        cells
    };
    let compared: &[_] = if is_compared { &["COMPUTE", "COLLECTIVES"] } else { &[] };
    let heading = [who_heading(summaries), &["WINDOW", "EVENTS", "DROPPED"], compared, &["BUSY"]].concat();
    if summaries.len() <= MANY {
        return align(&heading, summaries.iter().map(row).collect());
    }
    let busiest = super::ordered(summaries.into(), |summary| !compare::compute(summary));
    let mut lines = align(&heading, busiest.iter().take(limit).map(row).collect());
    lines.extend(rest(summaries.len().saturating_sub(limit)).map(|rest| rest + ", with no more compute time"));
    lines
}

fn totals(summaries: &[&Summary], table: Table, limit: usize) -> Vec<String> {
    let mut all = Rows::default();
    summaries.iter().flat_map(|summary| summary.totals.table(table).iter()).for_each(|row| all.add(row));
    let (rows, whole) = (all.sorted(), all.time());
    let row = |row: &&Total| {
        let mut name = Escaped(&row.name.text).to_string();
        if table == Table::Copies {
            name += &format!(", {}", bytes(row.bytes));
        }
        let mean = time(row.time / row.count);
        [percent(row.time, whole), time(row.time), row.count.to_string(), mean, time(row.longest), name].into()
    };
    let title = match (table, summaries.iter().filter(|summary| summary.who.is_event_timed).count()) {
        (Table::Kernels, 0) => "KERNEL".into(),
        (Table::Kernels, count) if count == summaries.len() => "KERNEL (timed by HIP events)".into(),
        (Table::Kernels, count) => format!("KERNEL (timed by HIP events in {count} of {} processes)", summaries.len()),
        (Table::Copies, _) => "COPY".into(),
        (Table::Calls, _) => "CALL".into(),
        (Table::Markers, _) => "MARKER".into(),
    };
    let heading = ["SHARE", "TOTAL", "COUNT", "MEAN", "MAX", &title];
    let mut lines = align(&heading, rows.iter().take(limit).map(row).collect());
    lines.extend(rest(rows.len().saturating_sub(limit)));
    lines
}

fn unfinished(summaries: &[&Summary], limit: usize) -> Vec<String> {
    let (mut rows, mut left_out) = (Vec::new(), 0);
    for summary in summaries {
        // Of a queue, only the oldest says anything: the others wait behind it.
        let mut shown: Vec<&Span> = Vec::new();
        for span in &summary.unfinished {
            let queue = |Span { event, .. }: &Span| (event.domain, event.gpu, event.queue);
            let waits = span.event.domain.is_on_gpu() && shown.iter().any(|older| queue(older) == queue(span));
            if waits || shown.len() == limit { left_out += 1 } else { shown.push(span) }
        }
        rows.extend(shown.into_iter().map(|span| {
            let event = &span.event;
            let place = if event.domain.is_on_gpu() {
                format!("GPU {}", event.gpu)
            } else {
                format!("thread {}", event.thread)
            };
            let what = format!("{} {}", kind(event.domain), Escaped(&span.name.text));
            [who(&summary.who), [time(summary.age(span)), place, what].into()].concat()
        }));
        if summaries.len() > MANY && rows.len() > limit {
            left_out += rows.drain(limit..).count();
        }
    }
    let mut lines = align(&[who_heading(summaries), &["AGE", "ON", "NOT ENDED"]].concat(), rows);
    lines.extend(rest(left_out));
    if summaries.iter().any(|summary| summary.untracked > 0) {
        lines.push("More may not have ended: too much was under way to keep track of.".into());
    }
    lines
}

fn who_heading(summaries: &[&Summary]) -> &'static [&'static str] {
    if summaries.iter().any(|summary| summary.who.remote.is_some()) {
        &["HOST", "PID", "RANK"]
    } else {
        &["PID", "RANK"]
    }
}

fn who(who: &Who) -> Vec<String> {
    let host = who.remote.as_ref().map(|remote| remote.host.to_string());
    host.into_iter().chain([who.pid.to_string(), who.rank.map_or("-".into(), |rank| rank.to_string())]).collect()
}

pub fn rest(count: usize) -> Option<String> {
    (count > 0).then(|| format!("and {count} more"))
}

/// Every column is set right but the last, which is text of any length.
pub fn align(heading: &[&str], rows: Vec<Vec<String>>) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let table: Vec<Vec<String>> = [heading.iter().map(|&cell| cell.into()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| table.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..heading.len() - 1).map(width).chain([0]).collect();
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}")).collect::<Vec<_>>().join("  ")
    };
    table.iter().map(line).collect()
}

pub fn percent(part: u64, whole: u64) -> String {
    let tenths = (u128::from(part) * 1000 + u128::from(whole / 2)) / u128::from(whole.max(1));
    format!("{}.{}%", tenths / 10, tenths % 10)
}

pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000, &["ns", "us", "ms", "s"])
}

fn bytes(count: u64) -> String {
    scaled(count, 1024, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Three digits, in the largest unit that leaves a whole part.
fn scaled(value: u64, step: u64, units: &[&str]) -> String {
    let power = (value.max(1).ilog(step) as usize).min(units.len() - 1);
    let (hundredths, unit) = (u128::from(value) * 100 / u128::from(step.pow(power as u32)), units[power]);
    match (power, hundredths / 100) {
        (0, whole) | (_, whole @ 100..) => format!("{whole} {unit}"),
        (_, whole @ 10..) => format!("{whole}.{} {unit}", hundredths / 10 % 10),
        (_, whole) => format!("{whole}.{:02} {unit}", hundredths % 100),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits() {
        let shown = [0, 999, 1000, 12_345, 999_999, 1_050_000_000, 7_200_000_000_000].map(time);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 us", "12.3 us", "999 us", "1.05 s", "7200 s"]);
        assert_eq!([1023, 1536, 5 << 30].map(bytes), ["1023 B", "1.50 KiB", "5.00 GiB"]);
        assert_eq!([percent(2, 3), percent(0, 0), percent(u64::MAX, u64::MAX)], ["66.7%", "0.0%", "100.0%"]);
    }
}
