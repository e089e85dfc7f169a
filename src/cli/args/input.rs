//! rocprofv3's `-i FILE`. Such a file may hold several passes and an attach makes one, so we name its options instead.

use std::{format, vec};

use rocinject_core::buffer::text::Escaped;

use crate::options::spelling::word;
use crate::options::table::{self, Effect};
use crate::options::values::{self, Usage, strict_bool};
use crate::options::yaml::{self, Node, Value};

/// The text of the usage error.
pub fn advice(path: &[u8]) -> String {
    let advise = |text: &[u8]| {
        let text = String::from_utf8_lossy(text);
        let text = text.trim_start_matches('\u{feff}');
        let passes = Some(counter_lines(text)).filter(|lines| !lines.is_empty()).map_or_else(|| jobs(text), Ok);
        match passes.as_deref() {
            Ok([]) => "it has neither `jobs` nor `pmc:` lines; see `rocinject --help-all`".into(),
            Ok([only]) => format!("give these instead:\n  {only}"),
            Ok(all) => format!("an attach makes one pass, so give one of these lines instead:\n  {}", all.join("\n  ")),
            Err(problem) => format!("it is malformed, at {}", Escaped(problem.as_bytes())),
        }
    };
    match values::text_file(path) {
        Ok(text) => format!("rocinject takes options, not the input file {}; {}", Escaped(path), advise(&text)),
        Err(problem) => problem,
    }
}

/// From lines such as `pmc: A B # comment`, in a file that has no others.
fn counter_lines(text: &str) -> Vec<String> {
    let lines = text.lines().filter_map(|line| line.split('#').next()).map(str::trim).filter(|line| !line.is_empty());
    let pass = |line: &str| {
        let counters = line.strip_prefix("pmc")?.trim_start().strip_prefix(':')?.split_whitespace();
        Some(counters.fold("--pmc".into(), |text: String, counter| text + " " + &word(counter.as_bytes())))
    };
    lines.map(pass).collect::<Option<_>>().unwrap_or_default()
}

/// From YAML or JSON, whose keys are the long options.
fn jobs(text: &str) -> Usage<Vec<String>> {
    let Some(root) = yaml::parse(text)? else { return Ok(Vec::new()) };
    let pass = |job: &Node| {
        let Value::Map(entries) = &job.value else { return Err(format!("line {}: a job must be a map", job.line)) };
        let (mut known, mut unknown) = (Vec::new(), Vec::new());
        for entry in entries.chunks_exact(2) {
            let key = texts(&entry[0]).concat();
            match flag(&key.replace('_', "-"), &texts(&entry[1])) {
                Some(flag) => known.push(flag),
                None => unknown.push(word(key.as_bytes())),
            }
        }
        known.extend((!unknown.is_empty()).then(|| format!("# an attach has no {}", unknown.join(", "))));
        Ok(known.join(" "))
    };
    root.items("jobs")?.iter().map(pass).collect()
}

fn flag(long: &str, values: &[&str]) -> Option<String> {
    let option = table::all().find(|option| option.long == long)?;
    let start = format!("--{long}");
    match (option.effect, values) {
        (Effect::Own(_), _) if option.value.is_empty() => Some(start),
        (_, [value]) if option.value.is_empty() => {
            Some(start + if strict_bool(value.as_bytes())? { "" } else { "=no" })
        }
        _ => Some(values.iter().fold(start, |text, value| text + " " + &word(value.as_bytes()))),
    }
}

fn texts<'n>(node: &'n Node) -> Vec<&'n str> {
    match &node.value {
        Value::Text(text) => vec![text],
        Value::List(items) => items.iter().flat_map(texts).collect(),
        Value::Map(_) | Value::Alias => Vec::new(),
    }
}
