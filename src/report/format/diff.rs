//! A [`Diff`] as tables and as JSON.

use rocinject_profile::model::Name;
use rocinject_profile::totals::IdleKind;
use serde::Serialize;

use super::tables::{Layout, Line, first_rows, quote};
use super::text::{self, align, wrap};
use crate::analysis::diff::{Basis, Breakdown, Caveat, Change, Diff, Direction, Figures, Subject};

/// The lines to print, with the answer first. They hold nothing that a terminal would act on.
pub fn render(diff: &Diff, layout: &Layout) -> Vec<String> {
    let sentences = [answer(diff), compared_by(diff, layout)].into_iter().chain(diff.caveats.iter().map(caveat));
    let sentences = sentences.flat_map(|sentence| wrap(&sentence, layout.width.unwrap_or(usize::MAX))).collect();
    let unit = if diff.basis == Basis::Second { "PER SECOND" } else { "PER STEP" };
    let changes = first_rows(&[unit, "OLD", "NEW", "CHANGE", "WHAT"], &diff.changes, layout, line);
    let mut sections = vec![sentences, changes, breakdown(diff, unit)];
    sections.retain(|lines| !lines.is_empty());
    sections.join(&String::new())
}

fn time(nanoseconds: f64) -> String {
    text::time(whole(nanoseconds.abs()) as u64)
}

fn whole(nanoseconds: f64) -> i64 {
    (nanoseconds + 0.5f64.copysign(nanoseconds)) as i64
}

fn signed_time(nanoseconds: f64) -> String {
    format!("{}{}", if whole(nanoseconds) < 0 { '-' } else { '+' }, time(nanoseconds))
}

fn answer(diff: &Diff) -> String {
    let (old, new) = (time(diff.old.step), time(diff.new.step));
    let step = |word, growth: f64| format!("{word}: a step took {old} and now takes {new} ({:+.1}%).", 100.0 * growth);
    let kernels = |word, growth: f64| format!("{word}: the time in kernels changed by {:+.1}%.", 100.0 * growth);
    match (diff.step_growth, diff.kernel_growth) {
        _ if diff.has_broken() => "Worse: only the new run stalled or failed.".into(),
        (None, None) => "Nothing could be compared.".into(),
        (None, Some(growth)) if growth <= 0.0 && diff.caveats.contains(&Caveat::AmbiguousStep) => {
            "It is not known whether a step takes longer.".into()
        }
        (Some(growth), _) if growth > 0.0 => step("Slower", growth),
        (Some(growth), _) if growth < 0.0 => step("Faster", growth),
        _ if diff.changes.is_empty() => "No change beyond noise.".into(),
        (Some(_), _) => {
            format!("A step takes as long as before, within noise ({old}, now {new}), but its parts changed.")
        }
        (None, Some(growth)) if growth > 0.0 => kernels("Slower", growth),
        (None, Some(growth)) if growth < 0.0 => kernels("Faster", growth),
        (None, Some(_)) => "No kernel changed, but the GPU's time is spent differently.".into(),
    }
}

fn compared_by(diff: &Diff, layout: &Layout) -> String {
    let (noun, name) = match &diff.basis {
        Basis::Range(name) => ("range", name),
        Basis::Kernel(name) => ("kernel", name),
        Basis::Second => return "Compared by the second, because no range or kernel shows a step in both.".into(),
    };
    let (name, old, new) = (quote(name.as_str(), layout), diff.old.steps, diff.new.steps);
    format!("Compared by the {noun} `{name}`, which marks {old:.0} old steps and {new:.0} new ones.")
}

fn caveat(caveat: &Caveat) -> String {
    String::from(match caveat {
        Caveat::NewlyStalled => "The new recording ends with no progress; `rocinject report` says where it stopped.",
        Caveat::NewlyFailed => "A process of the new recording was killed or failed; `rocinject report` says which.",
        Caveat::AmbiguousStep => "The kernels disagree on the number of steps. A range around each step would tell.",
        Caveat::NoKernels => "Kernels and idle time are not compared, because a recording has no kernels.",
        Caveat::TimedDifferently => "Kernels and idle time are not compared, because only one is timed by HIP events.",
        Caveat::MissingEvents => "Idle time is not compared, because a recording lacks some of its work.",
        Caveat::OtherProcessCount => "The numbers of processes differ. Each figure is the mean for one process.",
    })
}

fn line(change: &Change) -> Line {
    let word = match change.direction {
        Direction::Slower => "slower",
        Direction::Faster => "faster",
        Direction::New => "new",
        Direction::Gone => "gone",
        Direction::MoreOften => "more often",
        Direction::More => "more",
        Direction::Less => "less",
    };
    let figure = |value, is_absent| if is_absent { "-".into() } else { time(value) };
    let old = figure(change.old, change.direction == Direction::New);
    let new = figure(change.new, change.direction == Direction::Gone);
    let before = match (change.subject, change.idle_kind) {
        (Subject::Kernel, _) => "kernel ",
        (Subject::Idle, None) => "idle",
        (Subject::Idle, Some(IdleKind::Range | IdleKind::Call | IdleKind::Python)) => "idle in ",
        (Subject::Idle, Some(_)) => "idle ",
        (Subject::Communication, _) => "communication that nothing overlaps",
        (Subject::Copies, _) => "copies that nothing overlaps",
    };
    let names: Vec<_> = [&change.name, &change.function].into_iter().flatten().map(Name::as_str).collect();
    let after = match &change.ranks[..] {
        [] => String::new(),
        [rank] => format!(" on rank {rank}"),
        [first, second] => format!(" on ranks {first} and {second}"),
        [first, rest @ ..] => format!(" on rank {first} and {} more", rest.len()),
    };
    let figures = vec![signed_time(change.effect), old, new, word.into()];
    Line { figures, before: before.into(), name: names.join(", in "), after }
}

fn breakdown(diff: &Diff, unit: &str) -> Vec<String> {
    let Some((old, new)) = diff.old.breakdown.zip(diff.new.breakdown) else { return Vec::new() };
    let parts = [
        ("compute", old.compute, new.compute),
        ("communication", old.communication, new.communication),
        ("copies", old.copies, new.copies),
        ("idle", old.idle, new.idle),
    ];
    let row = |(name, old, new): (&str, f64, f64)| vec![signed_time(new - old), time(old), time(new), name.into()];
    align(
        &[unit, "OLD", "NEW", "GPU TIME"],
        parts.into_iter().filter(|(_, old, new)| old + new > 0.0).map(row).collect(),
    )
}

/// `docs/analysis.md` describes each field.
#[derive(Serialize)]
pub struct Fields<'a> {
    compared_by: &'static str,
    step_name: Option<&'a Name>,
    slowdown: Option<f64>,
    step_growth: Option<f64>,
    kernel_growth: Option<f64>,
    old: SideFields,
    new: SideFields,
    changes: Vec<ChangeFields<'a>>,
    warnings: &'a [Caveat],
}

#[derive(Serialize)]
struct SideFields {
    processes: usize,
    steps: f64,
    step_ns: i64,
    compute_ns: Option<i64>,
    communication_ns: Option<i64>,
    copy_ns: Option<i64>,
    idle_ns: Option<i64>,
}

#[derive(Serialize)]
struct ChangeFields<'a> {
    kind: Subject,
    change: Direction,
    name: Option<&'a Name>,
    function: Option<&'a Name>,
    ranks: &'a [u64],
    old_ns: i64,
    new_ns: i64,
    effect_ns: i64,
}

impl<'a> Fields<'a> {
    pub fn new(diff: &'a Diff) -> Self {
        let (compared_by, step_name) = match &diff.basis {
            Basis::Range(name) => ("range", Some(name)),
            Basis::Kernel(name) => ("kernel", Some(name)),
            Basis::Second => ("second", None),
        };
        let change = |change: &'a Change| ChangeFields {
            kind: change.subject,
            change: change.direction,
            name: change.name.as_ref(),
            function: change.function.as_ref(),
            ranks: &change.ranks,
            old_ns: whole(change.old),
            new_ns: whole(change.new),
            effect_ns: whole(change.effect),
        };
        Self {
            compared_by,
            step_name,
            slowdown: diff.slowdown().map(six_places),
            step_growth: diff.step_growth.map(six_places),
            kernel_growth: diff.kernel_growth.map(six_places),
            old: side(&diff.old),
            new: side(&diff.new),
            changes: diff.changes.iter().map(change).collect(),
            warnings: &diff.caveats,
        }
    }
}

fn side(figures: &Figures) -> SideFields {
    let part = |part: fn(Breakdown) -> f64| figures.breakdown.map(part).map(whole);
    SideFields {
        processes: figures.processes,
        steps: six_places(figures.steps),
        step_ns: whole(figures.step),
        compute_ns: part(|parts| parts.compute),
        communication_ns: part(|parts| parts.communication),
        copy_ns: part(|parts| parts.copies),
        idle_ns: part(|parts| parts.idle),
    }
}

fn six_places(value: f64) -> f64 {
    whole(value * 1e6) as f64 / 1e6
}
