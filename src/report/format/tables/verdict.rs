//! The sentences that come before the tables.

use rocinject_profile::math::sum;
use rocinject_profile::model::{Kind, LossKind, Warning};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{GpuTime, IdleKind, IdleRow, Summary, Wait};

use super::section::{Layout, quote};
use super::waits::Phrase;
use super::who::{self, full_label};
use crate::analysis::{Activity, Cause, Doubt, Report, Stall, Straggler, Verdict};
use crate::format::text::{percent, signal, time};

/// From this percentage of idle time on, the verdict says where it went.
const IDLE: u64 = 20;
/// How many killed processes are described one by one.
const DEATHS: usize = 3;
const DUMP: &str = "`rocinject dump` shows where each thread is and what the GPU's queues hold.";

pub fn sentences(report: &Report, layout: &Layout) -> Vec<String> {
    let mut sentences = deaths(report, layout);
    let idle = idle(report, layout);
    match &report.verdict {
        Verdict::Stalled(stall) => sentences.push(stalled(report, stall, layout)),
        Verdict::Withheld(Doubt::CutShort) if !sentences.is_empty() => {}
        Verdict::Alone => sentences.push(idle.unwrap_or_else(|| busy(report))),
        Verdict::Even(count) => {
            sentences.push(format!("No straggler among {count} processes."));
            sentences.extend(idle);
        }
        Verdict::Straggler(found) => sentences.push(straggler(report, found, layout)),
        Verdict::Withheld(doubt) => {
            sentences.push(format!("No verdict: {}", reason(report, doubt, layout)));
            sentences.extend(idle);
        }
    }
    sentences
}

fn deaths(report: &Report, layout: &Layout) -> Vec<String> {
    let mut killed: Vec<_> = report.processes.iter().filter_map(|it| Some((it, it.summary.signal()?))).collect();
    // A launcher kills the others after the first has died.
    killed.order_by_key(|(process, _)| process.summary.window.end);
    let mut sentences = Vec::new();
    for &(process, number) in killed.iter().take(DEATHS) {
        let lacks_end = process.summary.warnings.contains(&Warning::EndMissing);
        let doing = match (Wait::all(&process.summary.unfinished).first(), &process.summary.last_kernel) {
            (Some(wait), _) if lacks_end => format!(", and was last seen in {}", Phrase::of_wait(wait).text(layout)),
            (Some(wait), _) => format!(" while in {}", Phrase::of_wait(wait).text(layout)),
            (None, _) if lacks_end => String::new(),
            (None, Some(kernel)) => format!(" after kernel {}", quote(kernel.as_str(), layout)),
            (None, None) => String::new(),
        };
        sentences.push(format!("Killed: {} died of {}{doing}", full_label(process), signal(number)));
    }
    sentences.extend((killed.len() > DEATHS).then(|| format!("{} more died of signals.", killed.len() - DEATHS)));
    sentences
}

fn stalled(report: &Report, stall: &Stall, layout: &Layout) -> String {
    let doing = |position: usize| {
        let phrase = |activity| Phrase::of_activity(activity, &report.processes[position].summary).text(layout);
        stall.group_of(position).map(|group| phrase(&group.activity)).unwrap_or_default()
    };
    let detail = match (stall.odd, &stall.groups[..]) {
        _ if stall.is_from_before => {
            format!("no GPU work began or ended. The job is idle, or was stuck before the window began. {DUMP}")
        }
        (Some(odd), [_]) => {
            format!(
                "the odd one is {}, which made other collectives than the rest.",
                full_label(&report.processes[odd])
            )
        }
        (Some(odd), _) => format!("the odd one is {}, {}", full_label(&report.processes[odd]), doing(odd)),
        (None, [group]) if group.members.len() == 1 => {
            format!("{} is {}", full_label(&report.processes[group.members[0]]), doing(group.members[0]))
        }
        (None, [group]) => match &group.activity {
            Activity::InBatch { .. } => {
                format!(
                    "every rank has kernels that HIP has not reported, and any of them may be the stuck one. {DUMP}"
                )
            }
            Activity::In { is_communication: true, collective: None, kind, .. } if kind.is_on_gpu() => {
                format!(
                    "every rank is in a collective, but the kernel's name does not show whether in the same. {DUMP}"
                )
            }
            _ => format!("every rank is {}. {DUMP}", doing(group.members[0])),
        },
        (None, _) => format!("no one rank is the odd one; look at the smallest groups. {DUMP}"),
    };
    format!("No progress for {}: {detail}", time(stall.quiet_for))
}

fn straggler(report: &Report, straggler: &Straggler, layout: &Layout) -> String {
    let process = &report.processes[straggler.process];
    let (who, summary) = (full_label(process), &process.summary);
    let detail = match &straggler.cause {
        Cause::Everything { thousandths, lost } => {
            format!(
                "takes {} longer in nearly every kernel, and lost {}. Look at its GPU.",
                percent(*thousandths, 1000),
                time(*lost)
            )
        }
        Cause::Kernel { name, lost } => {
            let (share, name) = (percent(*lost, summary.compute_time()), quote(name.as_str(), layout));
            format!("lost {}, {share} of its compute time, most of it in {name}", time(*lost))
        }
        Cause::Work { extra } => format!("computed for {} longer than the others, which wait for it.", time(*extra)),
        Cause::Host { usual } => {
            let (own, usual) = (time(summary.collective_time()), time(*usual));
            let idle = main_idle_place(&summary.idle, layout).map(|place| format!(" Its GPU was idle {place}"));
            let hint = idle.unwrap_or_else(|| " Its kernels do not explain that; look at its host side.".into());
            format!("spent {own} in collectives and most ranks {usual}, so they wait for it.{hint}")
        }
    };
    format!("Straggler: {who} {detail}")
}

fn reason(report: &Report, doubt: &Doubt, layout: &Layout) -> String {
    match doubt {
        Doubt::NoKernels if report.summaries().all(|it| !it.process.kinds.contains(Kind::Kernel)) => {
            "kernels were not recorded.".into()
        }
        Doubt::NoKernels if report.summaries().all(|summary| summary.exit.is_some()) => "no kernel ended.".into(),
        Doubt::NoKernels => format!("no kernel ended in the window. If the job is stuck, {DUMP}"),
        Doubt::CutShort => "the trace does not hold its whole recording.".into(),
        Doubt::NothingInCommon => "the processes have no kernel in common that was timed in the same way.".into(),
        Doubt::MayBeCollective(name) => format!(
            "the ranks differ in {}, which may be slow on some or a collective in which they wait. If it is a \
             collective, name it with --collective.",
            quote(name.as_str(), layout)
        ),
        Doubt::Graphs => "the kernels inside graphs were not timed, so a slow rank looks like one that waits.".into(),
        Doubt::DifferentCollectives => {
            "the ranks do not make the same collectives, so their waits do not compare.".into()
        }
        Doubt::Unclear => {
            "the ranks differ, but no one of them stands out from the noise. A longer window may tell.".into()
        }
    }
}

/// The time of all GPUs that is known, and the idle part of it.
fn idle_time(report: &Report) -> (u64, u64) {
    let gpus = report.summaries().flat_map(|summary| &summary.gpus);
    gpus.fold((0, 0), |(known, idle), gpu| (gpu.known().saturating_add(known), gpu.idle.saturating_add(idle)))
}

fn gpu_windows(report: &Report) -> u64 {
    sum(report.summaries().map(Summary::gpu_window))
}

fn subject(report: &Report) -> &'static str {
    if report.summaries().flat_map(|summary| &summary.gpus).count() > 1 { "The GPUs were" } else { "The GPU was" }
}

/// Whether so much may have run unseen that the idle table was left out.
fn has_missing_work(report: &Report) -> bool {
    let has_lost = |summary: &Summary| {
        summary.dropped() > summary.lost(LossKind::Expired) || summary.warnings.contains(&Warning::GraphsUntimed)
    };
    report.summaries().any(|summary| has_lost(summary) && summary.idle.is_empty())
}

fn busy(report: &Report) -> String {
    let (known, _) = idle_time(report);
    let busy = report.summaries().flat_map(|summary| &summary.gpus).map(GpuTime::busy).fold(0, u64::saturating_add);
    let windows = gpu_windows(report);
    if has_missing_work(report) {
        return format!("{} busy for at least {} of the window.", subject(report), percent(busy, windows));
    }
    share_of_time(report, "busy", percent(busy, known), ".")
}

/// Says so if much of the window is not known. `end` is the rest of the sentence.
fn share_of_time(report: &Report, state: &str, share: String, end: &str) -> String {
    let (subject, (known, _), windows) = (subject(report), idle_time(report), gpu_windows(report));
    if known < windows / 4 * 3 {
        let unknown = percent(windows - known, windows);
        return format!("{subject} {state} {share} of the time that is known ({unknown} of the window is not){end}");
    }
    format!("{subject} {state} {share} of the time{end}")
}

fn idle(report: &Report, layout: &Layout) -> Option<String> {
    let (known, idle) = idle_time(report);
    if idle == 0 || has_missing_work(report) || idle < known / 100 * IDLE {
        return None;
    }
    let place = main_idle_place(&report.idle, layout).map_or(".".into(), |place| format!(", {place}"));
    Some(share_of_time(report, "idle", percent(idle, known), &place))
}

/// Such as `mostly while the host was in load_batch`.
fn main_idle_place(rows: &[IdleRow], layout: &Layout) -> Option<String> {
    let total = rows.iter().map(|row| row.total).fold(0, u64::saturating_add);
    let is_named = |row: &&IdleRow| matches!(row.kind, IdleKind::Range | IdleKind::Call | IdleKind::Python);
    let row = rows.first().filter(is_named).filter(|row| row.total > total / 2)?;
    let function = row.functions.first().filter(|function| function.total > total / 2);
    let name = function.map_or(&row.name, |function| &function.name);
    Some(format!("mostly while the host was in {}", quote(name.as_str(), layout)))
}

/// What the tables leave out.
pub fn caveats(report: &Report, layout: &Layout) -> Vec<String> {
    let mut sentences = Vec::new();
    let mut note = |sentence: &str, applies: &dyn Fn(&Summary) -> bool| {
        let members: Vec<_> =
            report.summaries().enumerate().filter(|(_, it)| applies(it)).map(|(position, _)| position).collect();
        match members.len() {
            0 => {}
            count if count == report.processes.len() => sentences.push(format!("{sentence}.")),
            _ => sentences.push(format!("{sentence} (ranks: {}).", who::list(report, &members))),
        }
    };
    let has = |warning| move |summary: &Summary| summary.warnings.contains(&warning);
    note("Graphs were left untimed, so their kernels are in no table", &has(Warning::GraphsUntimed));
    note("The window was cut short when another tool took HIP's callback", &has(Warning::WindowCutShort));
    note("The last events before the process ended are missing, and not counted", &has(Warning::EndMissing));
    note("Events are too far out of order to tell idle time or GPU time by range", &|it| it.is_out_of_order);
    let lost = |kind| report.summaries().map(|summary| summary.lost(kind)).fold(0, u64::saturating_add);
    let unreported = format!("HIP never reported {} of the kernels and copies", lost(LossKind::Unreported));
    note(&unreported, &|summary| summary.lost(LossKind::Unreported) > 0);
    // A screen has no room for the table that counts them.
    if layout.height.is_some() {
        let dropped = format!("Events dropped: {}", lost(LossKind::Overwritten));
        note(&dropped, &|summary| summary.lost(LossKind::Overwritten) > 0);
    }
    sentences
}
