//! YAML, and so JSON, as a tree. An error says what is wrong, and on which line.

use std::borrow::Cow;

use saphyr_parser::{Event, Parser, StrInput};

/// ROCm's files have six levels at most.
const MAX_DEPTH: usize = 64;

pub struct Node<'t> {
    pub line: usize,
    pub value: Value<'t>,
}

pub enum Value<'t> {
    Text(Cow<'t, str>),
    List(Vec<Node<'t>>),
    /// Keys and values in turn.
    Map(Vec<Node<'t>>),
    /// It stands for an earlier node, which was checked there if it could be.
    Alias,
}

/// The first document, if there is one.
pub fn parse(text: &str) -> Result<Option<Node<'_>>, String> {
    read(&mut Parser::new_from_str(text.trim_start_matches('\u{feff}')), 0)
}

/// The next node of the first document, or `None` at the end of whatever holds it.
fn read<'t>(parser: &mut Parser<'t, StrInput<'t>>, depth: usize) -> Result<Option<Node<'t>>, String> {
    let Some(next) = parser.next_event() else { return Ok(None) };
    let (event, span) = next.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))?;
    let line = span.start.line();
    let mut children = || std::iter::from_fn(|| read(parser, depth + 1).transpose()).collect::<Result<_, _>>();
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
    pub fn field(&self, key: &str) -> Result<Option<&Self>, String> {
        let is_key = |node: &Self| matches!(&node.value, Value::Text(text) if text == key);
        match &self.value {
            Value::Map(nodes) => Ok(nodes.chunks_exact(2).find(|pair| is_key(&pair[0])).map(|pair| &pair[1])),
            Value::Text(text) if !matches!(&**text, "" | "~" | "null") => {
                Err(format!("line {}: expected keys such as `{key}: `", self.line))
            }
            _ => Ok(None),
        }
    }

    pub fn items(&self, key: &str) -> Result<&[Self], String> {
        match self.field(key)? {
            Some(Self { value: Value::List(items), .. }) => Ok(items),
            Some(Self { value: Value::Map(_), line }) => Err(format!("line {line}: each of the {key} needs a `- `")),
            _ => Ok(&[]),
        }
    }
}
