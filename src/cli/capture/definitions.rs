//! The YAML of `--extra-counters`. ROCm reads it inside the target, and aborts on a slip.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use saphyr_parser::{Event, Parser, StrInput};

/// The format has six levels.
const MAX_DEPTH: usize = 64;

struct Node<'t> {
    line: usize,
    value: Value<'t>,
}

enum Value<'t> {
    Text(Cow<'t, str>),
    List(Vec<Node<'t>>),
    /// Keys and values in turn.
    Map(Vec<Node<'t>>),
    /// It stands for an earlier node, which was checked there if it could be.
    Alias,
}

/// Whether `text` defines any counter. An error says what is wrong, and on which line.
pub fn check(text: &[u8]) -> Result<bool, String> {
    let text = String::from_utf8_lossy(text);
    let mut parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let Some(root) = read(&mut parser, 0)? else { return Ok(false) };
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

/// The next node of the first document, or `None` at the end of whatever holds it.
fn read<'t>(parser: &mut Parser<'t, StrInput<'t>>, depth: usize) -> Result<Option<Node<'t>>, String> {
    let Some(next) = parser.next_event() else { return Ok(None) };
    let (event, span) = next.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))?;
    let line = span.start.line();
    let mut children = || core::iter::from_fn(|| read(parser, depth + 1).transpose()).collect::<Result<_, _>>();
    let value = match event {
        _ if depth > MAX_DEPTH => return Err(format!("line {line}: it is nested more than {MAX_DEPTH} deep")),
        Event::StreamStart | Event::DocumentStart(_) => return read(parser, depth),
        Event::Scalar(text, ..) => Value::Text(text),
        Event::Alias(_) => Value::Alias,
        Event::SequenceStart(..) => Value::List(children()?),
        Event::MappingStart(..) => Value::Map(children()?),
        _ => return Ok(None),
    };
    Ok(Some(Node { line, value }))
}

impl Node<'_> {
    fn field(&self, key: &str) -> Result<Option<&Self>, String> {
        let is_key = |node: &Self| matches!(&node.value, Value::Text(text) if text == key);
        match &self.value {
            Value::Map(nodes) => Ok(nodes.chunks_exact(2).find(|pair| is_key(&pair[0])).map(|pair| &pair[1])),
            Value::Text(text) if !matches!(&**text, "" | "~" | "null") => {
                Err(format!("line {}: expected keys such as `{key}: `", self.line))
            }
            _ => Ok(None),
        }
    }

    fn items(&self, key: &str) -> Result<&[Self], String> {
        match self.field(key)? {
            Some(Self { value: Value::List(items), .. }) => Ok(items),
            Some(Self { value: Value::Map(_), line }) => Err(format!("line {line}: each of the {key} needs a `- `")),
            _ => Ok(&[]),
        }
    }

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
