//! The YAML of `--extra-counters`. ROCm reads it inside the target, and aborts on a slip.

use crate::options::yaml::{self, Node, Value};

/// Whether `text` defines any counter. An error says what is wrong, and on which line.
pub fn check(text: &[u8]) -> Result<bool, String> {
    let text = String::from_utf8_lossy(text);
    let Some(root) = yaml::parse(&text)? else { return Ok(false) };
    let Some(sdk) = root.field("rocprofiler-sdk")? else { return Ok(false) };
    let counters = sdk.items("counters")?;
    for counter in counters {
        ["name", "description"].into_iter().try_for_each(|key| counter.has_text(key, true))?;
        for definition in counter.items("definitions")? {
            ["block", "event", "expression"].into_iter().try_for_each(|key| definition.has_text(key, false))?;
            definition.items("architectures")?.iter().try_for_each(|name| name.is_text("an architecture"))?;
        }
    }
    Ok(!counters.is_empty())
}

impl Node<'_> {
    fn has_text(&self, key: &str, is_required: bool) -> Result<(), String> {
        match self.field(key)? {
            Some(node) => node.is_text(key),
            None if is_required && !matches!(self.value, Value::Alias) => {
                Err(format!("line {}: this counter has no {key}", self.line))
            }
            None => Ok(()),
        }
    }

    fn is_text(&self, what: &str) -> Result<(), String> {
        match self.value {
            Value::Text(_) | Value::Alias => Ok(()),
            _ => Err(format!("line {}: {what} must be plain text", self.line)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "rocprofiler-sdk:\n  counters:\n  - name: BUSY\n    description: 'in %'\n    definitions:\n    \
        - architectures: [gfx942]\n      expression: 100*A/B\n";

    #[test]
    fn a_file_passes_however_it_was_saved() {
        let saved =
            [GOOD.into(), format!("\u{feff}{GOOD}"), GOOD.replace('\n', " \r\n"), format!("---\n{}", GOOD.trim())];
        for text in saved {
            assert_eq!(check(text.as_bytes()), Ok(true), "{text}");
        }
        for text in ["# nothing", "other: 1", "rocprofiler-sdk:\n  counters: []"] {
            assert_eq!(check(text.as_bytes()), Ok(false), "{text}");
        }
    }

    #[test]
    fn a_slip_is_named_with_its_line() {
        for (old, new, expected) in [
            ("description", "descripton", "line 3: this counter has no description"),
            ("'in %'", "[a]", "line 4: description must be plain text"),
            ("'in %'", "unit: %", "line 4: "),
            ("    definitions", "\tdefinitions", "line 5: "),
            ("- name", "  name", "line 3: each of the counters needs a `- `"),
            ("gfx942", "{gfx: 942}", "line 6: an architecture must be plain text"),
            (GOOD, "pmc SQ_WAVES", "line 1: expected keys"),
            (GOOD, &"- ".repeat(1000), "line 1: it is nested"),
        ] {
            let problem = check(GOOD.replace(old, new).as_bytes()).unwrap_err();
            assert!(problem.starts_with(expected), "{new}: {problem}");
        }
    }
}
