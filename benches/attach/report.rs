//! What the benchmark prints.

use std::fs;

pub fn machine() {
    let read = |path| fs::read_to_string(path).unwrap();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    println!(
        "{} cores of {}, Linux {}, load {}",
        std::thread::available_parallelism().unwrap(),
        model.map_or("an unknown model", |(_, name)| name),
        read("/proc/sys/kernel/osrelease").trim(),
        read("/proc/loadavg").split(' ').next().unwrap(),
    );
}

/// Prints the samples' median and range, and returns the median.
pub fn median(label: &str, samples: &[f64], unit: &str) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    let median = f64::midpoint(sorted[(count - 1) / 2], sorted[count / 2]);
    println!("  {label:42}{median:10.3} {unit:4} (median of {count}, {:.3} to {:.3})", sorted[0], sorted[count - 1]);
    median
}

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    None,
}

/// Prints a figure, and whether it meets its goal.
pub fn judge(label: &str, value: f64, unit: &str, goal: Goal) {
    let verdict = |words, bound, is_met| format!("goal {words} {bound}: {}", if is_met { "met" } else { "MISSED" });
    let verdict = match goal {
        Goal::AtLeast(bound) => verdict("at least", bound, value >= bound),
        Goal::AtMost(bound) => verdict("at most", bound, value <= bound),
        Goal::Under(bound) => verdict("under", bound, value < bound),
        Goal::None => String::new(),
    };
    println!("{}", format!("    {label:40}{value:10.3} {unit:4} {verdict}").trim_end());
}
