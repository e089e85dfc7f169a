//! Parsing the command line.

pub mod commands;
mod help;
mod input;
mod nearest;
mod options;
mod pairing;
mod recorder;
pub mod spelling;
pub mod values;
pub mod variables;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use lexopt::{Arg, Parser};
use rocinject_core::buffer::text::{Escaped, decimal};
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::{DEFAULT_TIMEOUT, tool};
use rocinject_core::sys::clock::Time;

use self::commands::{COMMANDS, Command};
use self::options::{Effect, Opt, Own};
use self::values::{SlurmJob, Usage};
use self::variables::Variables;
use crate::commands::Launch;
use crate::record::wish::{self, RecordOptions};
use crate::select::Selectors;
use crate::stock::collect::STREAM;
use crate::stock::files::Handling;
use crate::stock::rounds::Rounds;

#[derive(Default)]
pub struct Arguments {
    pub command: Command,
    pub selectors: Selectors,
    pub all_nodes: bool,
    pub duration: Option<Time>,
    pub start_at: Option<Time>,
    pub timeout: Time,
    pub tool: Option<Vec<u8>>,
    pub send_tool: bool,
    pub keep_handlers: bool,
    pub no_agent: bool,
    pub force: bool,
    pub variables: Variables,
    pub collect: Option<Vec<u8>>,
    pub handling: Handling,
    pub rounds: Rounds,
    pub if_attached: bool,
    pub recording: RecordOptions,
    pub launch: Launch,
    pub dry_run: bool,
    pub json: bool,
    pub verbose: bool,
    pub quiet: bool,
}

#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Parsed {
    Do(Arguments),
    Print(String),
}

pub fn parse(raw: &[&[u8]], ours: &Environment) -> Usage<Parsed> {
    let mut parser = Parser::from_iter(raw.iter().map(|argument| OsString::from_vec(argument.to_vec())));
    let mut arguments = Arguments { timeout: DEFAULT_TIMEOUT, ..Arguments::default() };
    let mut given = Vec::new();
    while let Some(argument) = parser.next().map_err(plain)? {
        let option = match &argument {
            Arg::Short(short) => options::by_short(*short),
            Arg::Long(long) => options::by_long(long),
            Arg::Value(program) if arguments.command == Command::Launch => {
                arguments.launch.words.push(program.as_encoded_bytes().into());
                arguments.launch.words.extend(parser.raw_args().map_err(plain)?.map(OsString::into_vec));
                break;
            }
            Arg::Value(word) if arguments.command == Command::Help => {
                return Ok(Parsed::Print(help::text(command(word.as_encoded_bytes())?, false)));
            }
            Arg::Value(word) if word.as_encoded_bytes().trim_ascii().first().is_some_and(u8::is_ascii_digit) => {
                arguments.set(Own::Pid, word.clone().into_vec())?;
                given.extend(options::by_short('p'));
                continue;
            }
            Arg::Value(word) if arguments.command == Command::Run => {
                arguments.command = command(word.as_encoded_bytes())?;
                continue;
            }
            Arg::Value(word) => {
                let word = Escaped(word.as_encoded_bytes());
                return Err(format!("\"{word}\" follows the command and is no PID; --match selects by title"));
            }
        };
        let Some(option) = option else {
            let (typed, is_short) = match argument {
                Arg::Long(long) => (long.to_string(), false),
                Arg::Short(short) => (short.to_string(), true),
                Arg::Value(_) => unreachable!("a value is no option"),
            };
            let message = plain(argument.unexpected());
            // It may be a long option that lacks a dash.
            let rest = is_short.then(|| parser.optional_value()).flatten().unwrap_or_default();
            return Err(message + &nearest::option(&(typed + &rest.to_string_lossy())));
        };
        match option.effect {
            Effect::Own(Own::Help) => return Ok(Parsed::Print(help::text(arguments.command, false))),
            Effect::Own(Own::HelpAll) => return Ok(Parsed::Print(help::text(arguments.command, true))),
            Effect::Own(Own::Version) => return Ok(Parsed::Print(help::version())),
            _ => arguments.take(option, &mut parser)?,
        }
        given.push(option);
    }
    if arguments.command == Command::Help {
        return Ok(Parsed::Print(help::text(Command::Help, false)));
    }
    if let Some(option) = given.iter().find(|option| !applies(option, arguments.command)) {
        return Err(format!(
            "--{} does not apply to this command{}",
            option.long,
            recorder::hint(option, arguments.command)
        ));
    }
    recorder::check(&mut arguments, &given)?;
    if !matches!(arguments.command, Command::Idle | Command::Launch) {
        arguments.inherit(ours)?;
        arguments.check(ours)?;
        pairing::check(&arguments, &given)?;
    }
    Ok(Parsed::Do(arguments))
}

fn command(word: &[u8]) -> Usage<Command> {
    let unknown =
        || format!("unknown command \"{}\"{}", Escaped(word), nearest::command(&String::from_utf8_lossy(word)));
    Ok(COMMANDS.iter().find(|(name, ..)| word == name.as_bytes()).ok_or_else(unknown)?.1)
}

fn plain(error: lexopt::Error) -> String {
    Escaped(error.to_string().as_bytes()).to_string()
}

fn applies(option: &Opt, command: Command) -> bool {
    use Own::*;
    match (option.effect, command) {
        (_, Command::Idle | Command::Help) => false,
        (Effect::Own(Quiet), _) => command != Command::Launch,
        (Effect::Own(IfAttached), _) => command == Command::Detach,
        (_, Command::Record | Command::Top | Command::Launch) => recorder::applies(option, command),
        (Effect::Own(Keep | Last | RingSize | StockTool | LibraryDirectory), _) => false,
        (Effect::Own(Pid | Match | All | AllNodes | SlurmJob | Ranks | Children | Json | Verbose | Ignored), _) => true,
        (_, Command::List) => false,
        (effect, Command::Detach) => matches!(effect, Effect::Own(Timeout | Collect | RemoveOriginals | Manifest)),
        (effect, Command::Attach) => {
            !matches!(effect, Effect::Own(Collect | RemoveOriginals | Manifest | Every | Count | KeepLast))
        }
        (_, Command::Run | Command::Doctor) => true,
    }
}

/// A value after `=`, or the next argument if `fits` takes it for one.
fn optional_value(parser: &mut Parser, fits: fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let value =
        parser.optional_value().or_else(|| parser.try_raw_args()?.next_if(|next| fits(next.as_encoded_bytes())));
    value.map(OsString::into_vec)
}

impl Arguments {
    /// Whether nothing may be changed.
    pub fn is_dry_run(&self) -> bool {
        self.command == Command::Doctor || self.dry_run
    }

    /// Whether the text on standard output is beside the point, which is the capture.
    pub fn only_reports_progress(&self) -> bool {
        matches!(self.command, Command::Run | Command::Attach | Command::Detach | Command::Idle) && !self.dry_run
    }

    /// Whether standard output carries a tar stream.
    pub fn streams(&self) -> bool {
        self.collect.as_deref() == Some(STREAM) && !self.is_dry_run()
    }

    fn take(&mut self, option: &'static Opt, parser: &mut Parser) -> Usage<()> {
        match option.effect {
            Effect::Own(Own::SlurmJob) => {
                let value = optional_value(parser, |next| matches!(next.first(), Some(b'0'..=b'9' | b'.')));
                let job = values::slurm_job(&value.unwrap_or_default())?;
                if self.selectors.job.replace(job.clone()).is_some_and(|earlier| earlier != job) {
                    return Err("--slurm-job can name only one job or step".into());
                }
            }
            Effect::Own(own) if option.value.is_empty() => self.set(own, Vec::new())?,
            Effect::Own(own) => self.set(own, parser.value().map_err(plain)?.into_vec())?,
            Effect::Switch(_) | Effect::Clear(_) | Effect::Group(_) => {
                let value = optional_value(parser, |next| values::strict_bool(next).is_some()).unwrap_or(b"1".into());
                let is_on = values::strict_bool(&value).ok_or_else(|| values::bad(option.long, &value, "yes or no"))?;
                self.variables.switch(option, is_on);
            }
            Effect::List(..) | Effect::Counters { .. } => {
                self.variables.value(option, parser.values().map_err(plain)?.map(OsString::into_vec).collect())?;
            }
            _ => {
                let value = parser.value().map_err(plain)?.into_vec();
                if option.effect == recorder::TRACE_FILE {
                    self.recording.file = Some(value.clone());
                }
                self.variables.value(option, vec![value])?
            }
        }
        Ok(())
    }

    fn set(&mut self, own: Own, value: Vec<u8>) -> Usage<()> {
        let filled = |what| if value.is_empty() { Err(format!("{what} is empty")) } else { Ok(Some(value.clone())) };
        match own {
            Own::Pid => self.selectors.pids.extend(values::pids(&value)?),
            Own::Match => self.selectors.texts.extend(filled("the text to match")?),
            Own::All => self.selectors.all = true,
            Own::AllNodes => self.all_nodes = true,
            Own::Ranks => self.selectors.ranks.extend(values::ranks(&value)?),
            Own::Children => self.selectors.children = Some(values::lenient_bool(&value)),
            Own::Duration => self.duration = Some(values::duration(&value)?),
            Own::StartAt => self.start_at = Some(values::start(&value)?),
            Own::Timeout => self.timeout = values::timeout(&value)?,
            Own::Tool => self.tool = filled("the tool path")?,
            Own::SendTool => self.send_tool = true,
            Own::KeepHandlers => self.keep_handlers = true,
            Own::NoAgent => self.no_agent = true,
            Own::Force => self.force = true,
            Own::Env => self.variables.assignment(&value)?,
            Own::DryRun => self.dry_run = true,
            Own::Collect => {
                values::check_tilde("collect", &value)?;
                self.collect = filled("the directory to collect into")?;
            }
            Own::RemoveOriginals => self.handling.removes_originals = true,
            Own::Manifest => self.handling.writes_manifest = true,
            Own::Every => self.rounds.every = Some(values::period(&value)?),
            Own::Count => self.rounds.count = Some(values::count(&value)?),
            Own::KeepLast => self.rounds.keep_last = Some(values::count(&value)?),
            Own::IfAttached => self.if_attached = true,
            Own::Input => return Err(input::advice(&value)),
            Own::Keep => self.recording.keeps = true,
            Own::Last => self.recording.reads_last = true,
            Own::RingSize => self.recording.ring_order = wish::ring_order(&value)?,
            Own::StockTool => self.launch.stock_tool = true,
            Own::LibraryDirectory => {
                values::check_tilde("library-directory", &value)?;
                self.launch.directory = filled("the library's directory")?;
            }
            Own::Json => self.json = true,
            Own::Verbose => self.verbose = true,
            Own::Quiet => self.quiet = true,
            Own::Ignored | Own::SlurmJob | Own::Help | Own::HelpAll | Own::Version => {}
        }
        Ok(())
    }

    /// `rocprof-attach`'s variables fill in for flags that were not given.
    fn inherit(&mut self, ours: &Environment) -> Usage<()> {
        let wanted = [
            (
                "ROCPROF_ATTACH_PID",
                Own::Pid,
                self.selectors.is_empty() && self.command != Command::List && !self.all_nodes,
            ),
            ("ROCPROF_ATTACH_DURATION", Own::Duration, self.duration.is_none() && self.command == Command::Run),
            ("ROCPROF_ATTACH_CHILDREN", Own::Children, self.selectors.children.is_none()),
        ];
        for (name, own, is_wanted) in wanted {
            if let Some(value) = ours.get_filled(name).filter(|_| is_wanted) {
                self.set(own, value.to_vec()).map_err(|message| format!("{name}: {message}"))?;
            }
        }
        self.tool = self.tool.take().or_else(|| tool::requested(ours).map(<[u8]>::to_vec));
        Ok(())
    }

    fn check(&mut self, ours: &Environment) -> Usage<()> {
        let (own_job, selectors) = (ours.get("SLURM_JOB_ID").and_then(decimal), &mut self.selectors);
        let is_bare_list = self.command == Command::List && selectors.is_empty();
        match &mut selectors.job {
            Some(SlurmJob { job: job @ None, .. }) => {
                *job = Some(own_job.ok_or("--slurm-job needs a job number outside a Slurm job")?)
            }
            None if own_job.is_some() && selectors.pids.is_empty() && !selectors.all && !is_bare_list => {
                selectors.job = Some(SlurmJob { job: own_job, step: None });
            }
            _ => {}
        }
        if self.all_nodes {
            crate::cluster::check(self, ours)?;
        }
        if self.selectors.is_empty() && !is_bare_list {
            return Err("no process is selected: give -p PID, --match TEXT, --slurm-job JOB or --all".into());
        }
        if self.send_tool && self.tool.is_none() {
            return Err("--send-tool needs the tool to send: give -t PATH".into());
        }
        if matches!(self.command, Command::Record | Command::Top) { Ok(()) } else { self.variables.finish() }
    }
}
