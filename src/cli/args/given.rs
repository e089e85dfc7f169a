//! The command line, split into its command, its options and its operands.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use lexopt::{Arg, Parser};
use rocinject_core::buffer::text::Escaped;
use rocinject_core::process::environment::Environment;

use super::{input, suggestion};
use crate::options::commands::{Command, Operands};
use crate::options::table::{self, Effect, Opt, Own};
use crate::options::values::{self, Usage};
use crate::options::variables::Variables;

pub struct Given {
    pub command: Command,
    /// Each option, in order, with its values.
    options: Vec<(&'static Opt, Vec<Vec<u8>>)>,
    /// The words that are not options or PIDs, such as a program and its arguments.
    pub operands: Vec<Vec<u8>>,
}

impl Given {
    /// Stops at an option that only prints, such as `--help`, so that whatever follows cannot hide it.
    pub fn split(words: &[&[u8]]) -> Usage<Self> {
        let mut parser = Parser::from_iter(words.iter().map(|word| OsString::from_vec(word.to_vec())));
        let mut given = Self { command: Command::Run, options: Vec::new(), operands: Vec::new() };
        while ![Own::Help, Own::HelpAll, Own::Version].into_iter().any(|own| given.has(own)) {
            if given.command.about().operands == Operands::PidsOrProgram
                && let Some(mut rest) = parser.try_raw_args()
                && rest.next_if(|word| word == "--").is_some()
            {
                given.operands.extend(rest.map(OsString::into_vec));
                break;
            }
            let option = match parser.next().map_err(plain)? {
                None => break,
                Some(Arg::Value(word)) => {
                    given.add_operand(word.into_vec(), &mut parser)?;
                    continue;
                }
                Some(argument @ Arg::Short(short)) => {
                    table::by_short(short).ok_or((argument.unexpected(), short.into()))
                }
                Some(argument @ Arg::Long(long)) => table::by_long(long).ok_or((argument.unexpected(), long.into())),
            };
            let option = option.map_err(|(error, typed)| unknown(error, typed, &mut parser))?;
            given.options.push((option, take_values(option, &mut parser)?));
        }
        Ok(given)
    }

    fn add_operand(&mut self, word: Vec<u8>, parser: &mut Parser) -> Usage<()> {
        let is_number = word.trim_ascii().first().is_some_and(u8::is_ascii_digit);
        match self.command.about().operands {
            Operands::Program => {
                self.operands.push(word);
                self.operands.extend(parser.raw_args().map_err(plain)?.map(OsString::into_vec));
            }
            Operands::Words => self.operands.push(word),
            _ if is_number => self.options.extend(table::by_short('p').map(|pid| (pid, vec![word]))),
            _ if self.command == Command::Run => self.command = command(&word)?,
            _ => {
                let hint = if self.command == Command::Record { ", and a program goes after --" } else { "" };
                return Err(format!(
                    "\"{}\" follows the command and is no PID; --match selects by title{hint}",
                    Escaped(&word)
                ));
            }
        }
        Ok(())
    }

    pub fn options(&self) -> impl Iterator<Item = &'static Opt> {
        self.options.iter().map(|(option, _)| *option)
    }

    pub fn has(&self, own: Own) -> bool {
        self.options().any(|option| option.effect == Effect::Own(own))
    }

    /// Every value that was given for the options with this effect.
    pub fn values(&self, effect: Effect) -> impl Iterator<Item = &[u8]> {
        let wanted = self.options.iter().filter(move |(option, _)| option.effect == effect);
        wanted.flat_map(|(_, values)| values).map(Vec::as_slice)
    }

    pub fn all<T>(&self, own: Own, parse: impl Fn(&[u8]) -> Usage<T>) -> Usage<Vec<T>> {
        self.values(Effect::Own(own)).map(parse).collect()
    }

    /// The last value counts, and the earlier ones must be valid too.
    pub fn last<T>(&self, own: Own, parse: impl Fn(&[u8]) -> Usage<T>) -> Usage<Option<T>> {
        Ok(self.all(own, parse)?.pop())
    }

    /// What the options set for the stock tool.
    pub fn variables(&self) -> Usage<Variables> {
        let mut variables = Variables::default();
        for (option, values) in &self.options {
            match option.effect {
                Effect::Own(Own::Env) => variables.assignment(&values[0])?,
                Effect::Own(_) => {}
                Effect::Switch(_) | Effect::Clear(_) | Effect::Group(_) => {
                    variables.switch(option, values::yes_or_no(option.long, &values[0])?);
                }
                _ => variables.value(option, values.clone())?,
            }
        }
        Ok(variables)
    }
}

/// The value of one of `rocprof-attach`'s variables, which fill in for options that were not given.
pub fn inherited<T>(ours: &Environment, name: &str, parse: impl Fn(&[u8]) -> Usage<T>) -> Usage<Option<T>> {
    ours.get_filled(name).map(parse).transpose().map_err(|message| format!("{name}: {message}"))
}

pub fn command(word: &[u8]) -> Usage<Command> {
    Command::named(word).ok_or_else(|| {
        format!("unknown command \"{}\"{}", Escaped(word), suggestion::for_command(&String::from_utf8_lossy(word)))
    })
}

fn take_values(option: &Opt, parser: &mut Parser) -> Usage<Vec<Vec<u8>>> {
    Ok(match option.effect {
        Effect::Own(Own::SlurmJob) => {
            vec![optional_value(parser, |next| matches!(next.first(), Some(b'0'..=b'9' | b'.'))).unwrap_or_default()]
        }
        Effect::Own(Own::Input) => return Err(input::advice(parser.value().map_err(plain)?.as_encoded_bytes())),
        Effect::Own(_) if option.value.is_empty() => Vec::new(),
        Effect::Switch(_) | Effect::Clear(_) | Effect::Group(_) => {
            vec![optional_value(parser, |next| values::strict_bool(next).is_some()).unwrap_or(b"1".into())]
        }
        Effect::List(..) | Effect::Counters { .. } => parser.values().map_err(plain)?.map(OsString::into_vec).collect(),
        _ => vec![parser.value().map_err(plain)?.into_vec()],
    })
}

/// A value after `=`, or the next argument if `fits` takes it for one.
fn optional_value(parser: &mut Parser, fits: fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let value =
        parser.optional_value().or_else(|| parser.try_raw_args()?.next_if(|next| fits(next.as_encoded_bytes())));
    value.map(OsString::into_vec)
}

fn unknown(error: lexopt::Error, mut typed: String, parser: &mut Parser) -> String {
    // One letter may be the start of a long option that lacks a dash.
    if typed.chars().count() == 1 {
        typed += &parser.optional_value().unwrap_or_default().to_string_lossy();
    }
    plain(error) + &suggestion::for_option(&typed)
}

fn plain(error: lexopt::Error) -> String {
    Escaped(error.to_string().as_bytes()).to_string()
}
