//! From variables back to the options that set them.

use std::cmp::Reverse;

use rocinject_core::buffer::text::Escaped;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::is_true;
use rocinject_profile::order::Order;

use super::table::{self, Effect, Opt};
use super::variables::{members_of, width_of};

/// Spells the `wanted` variables: as options with their values, and as `--env` those that have none.
pub fn options(variables: &Environment, wanted: &dyn Fn(&[u8]) -> bool) -> (Vec<String>, Vec<String>) {
    let mut speller = Speller { variables, wanted, taken: Vec::new() };
    let mut table: Vec<_> = table::all().collect();
    // A group stands for all its members.
    table.order_by_key(|option| Reverse(width_of(option)));
    let spelt = table.into_iter().filter_map(|option| speller.spell(option)).collect();
    let is_taken = |name: &[u8]| speller.taken.iter().any(|own| name.strip_prefix(b"ROCPROF_") == Some(own.as_bytes()));
    let others = variables.iter().filter(|(name, _)| wanted(name) && !is_taken(name));
    (spelt, others.map(|(name, value)| format!("--env {}", word(&[name, b"=", value].concat()))).collect())
}

/// Text as one word of a shell.
pub fn word(text: &[u8]) -> String {
    let shown = format!("{}", Escaped(text));
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=.,:/%@".contains(byte);
    if !text.is_empty() && text.iter().all(is_plain) { shown } else { format!("'{}'", shown.replace('\'', r"'\''")) }
}

struct Speller<'a> {
    variables: &'a Environment,
    wanted: &'a dyn Fn(&[u8]) -> bool,
    /// The variables that have been spelt, without `ROCPROF_`.
    taken: Vec<&'static str>,
}

impl<'a> Speller<'a> {
    fn spell(&mut self, option: &Opt) -> Option<String> {
        let value = match option.effect {
            Effect::Group(_) | Effect::Switch(_) => return self.switch(option),
            Effect::Clear(name) => return Some(yes_or_no(option, !is_true(self.take(name)?))),
            Effect::Value(name) | Effect::Number(name) => word(self.take(name)?),
            Effect::List(name, separator) => {
                let list = String::from_utf8_lossy(self.take(name)?);
                list.split(separator).map(|item| word(item.as_bytes())).collect::<Vec<_>>().join(" ")
            }
            // Its text is a whole file.
            Effect::File(name) => self.take(name).map(|_| option.value.into())?,
            Effect::Counters { switch, list, .. } => {
                let is_on = self.variables.get(&format!("ROCPROF_{switch}")).is_some_and(is_true);
                let counters = self.variables.get(&format!("ROCPROF_{list}")).filter(|_| is_on)?;
                self.take(switch).or(self.take(list))?;
                let counters = counters.split(u8::is_ascii_whitespace).filter(|item| !matches!(item, [] | [.., b':']));
                counters.map(word).collect::<Vec<_>>().join(" ")
            }
            Effect::Own(_) | Effect::Kilobytes(_) | Effect::LogLevel => return None,
        };
        Some(format!("--{} {value}", option.long))
    }

    fn switch(&mut self, option: &Opt) -> Option<String> {
        let names = variables_of(option);
        let is_on = |name: &str| self.get(name).is_some_and(is_true);
        if let Effect::Group(_) = option.effect {
            names.iter().all(|name| is_on(name)).then_some(())?;
            self.taken.extend(names);
            return Some(yes_or_no(option, true));
        }
        let is_first_on = is_true(self.get(names[0])?);
        let mut text = yes_or_no(option, is_first_on);
        // It turns on others too, each of which has a switch of its own.
        for &other in names[1..].iter().filter(|name| is_first_on && !is_on(name)) {
            let own = table::all().find(|option| option.effect == Effect::Switch(other))?;
            text += &format!(" {}", yes_or_no(own, false));
        }
        self.taken.extend(&names[..if is_first_on { names.len() } else { 1 }]);
        Some(text)
    }

    fn get(&self, short_name: &str) -> Option<&'a [u8]> {
        let name = format!("ROCPROF_{short_name}");
        self.variables.get(&name).filter(|_| (self.wanted)(name.as_bytes()) && !self.taken.contains(&short_name))
    }

    fn take(&mut self, short_name: &'static str) -> Option<&'a [u8]> {
        self.get(short_name).inspect(|_| self.taken.push(short_name))
    }
}

fn yes_or_no(option: &Opt, is_on: bool) -> String {
    format!("--{}{}", option.long, if is_on { "" } else { "=no" })
}

fn variables_of(option: &Opt) -> Vec<&'static str> {
    match option.effect {
        Effect::Group(members) => members_of(members).flat_map(variables_of).collect(),
        Effect::Switch(names) => names.split(' ').collect(),
        _ => Vec::new(),
    }
}
