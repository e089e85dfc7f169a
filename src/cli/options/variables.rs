//! From rocprofv3's options to the variables that they set.

use rocinject_core::buffer::text::{contains, decimal, split_once};
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::{self, values};

use super::table::{self, Effect, Opt};
use super::values::{Usage, amount, bad, check_tilde, text_file};

pub const FORMAT: &str = "ROCPROF_OUTPUT_FORMAT";
/// The counters of `--att-activity`, as in rocprofv3.
const ACTIVITY: &str = "SQ_BUSY_CU_CYCLES SQ_VALU_MFMA_BUSY_CYCLES SQ_ACTIVE_INST_VALU SQ_ACTIVE_INST_LDS \
    SQ_ACTIVE_INST_VMEM SQ_ACTIVE_INST_FLAT SQ_ACTIVE_INST_SCA SQ_ACTIVE_INST_MISC";

/// The variables that the command line sets, or with `None` keeps from being forwarded.
#[derive(Default)]
pub struct Variables {
    entries: Vec<(String, Option<Vec<u8>>)>,
    switches: Vec<(&'static Opt, bool)>,
    /// The names given to `--env`, which no switch overrides.
    assigned: Vec<String>,
}

impl Variables {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The widest groups are kept first, so that the more specific option has the last word.
    pub fn switch(&mut self, option: &'static Opt, is_on: bool) {
        let place = self.switches.partition_point(|(other, _)| width_of(other) >= width_of(option));
        self.switches.insert(place, (option, is_on));
    }

    /// An option that takes one value, or several.
    pub fn value(&mut self, option: &Opt, mut values: Vec<Vec<u8>>) -> Usage<()> {
        let first = values.first().cloned().unwrap_or_default();
        if first.is_empty() {
            return Err(format!("--{} is empty", option.long));
        }
        match option.effect {
            Effect::Value(name) => {
                if name.starts_with("OUTPUT_") || name.ends_with("_PATH") {
                    check_tilde(option.long, &first)?;
                }
                self.set(name, first);
            }
            Effect::List(name, separator) => {
                if option.long == "att-perfcounters" {
                    values.iter_mut().for_each(|counter| counter.make_ascii_uppercase());
                }
                values.splice(0..0, self.get(name).map(<[u8]>::to_vec));
                self.set(name, values.join(separator.as_bytes()));
            }
            Effect::Kilobytes(name) => {
                let bytes = decimal(&first).and_then(|kilobytes| kilobytes.checked_mul(1024));
                self.set(name, format!("{}", bytes.ok_or_else(|| bad(option.long, &first, "a number"))?).into());
            }
            Effect::Number(name) => {
                let number =
                    amount(&first).ok_or_else(|| bad(option.long, &first, "a number, such as 15, 0xF or 64M"))?;
                self.set(name, format!("{number}").into());
                if option.long == "att-activity" {
                    self.set("ATT_PARAM_PERFCOUNTERS", ACTIVITY.into());
                }
            }
            Effect::File(name) => self.set(name, text_file(&first)?),
            Effect::Counters { list, .. } if self.get(list).is_some() => {
                return Err(format!("--{} can be given once: an attach makes a single pass", option.long));
            }
            Effect::Counters { switch, list } => {
                self.set(switch, b"1".into());
                self.set(list, [option.long.as_bytes(), b": ", &values.join(&b' ')].concat());
            }
            Effect::LogLevel => {
                self.set("LOG_LEVEL", first.clone());
                self.put("ROCPROFILER_LOG_LEVEL".into(), Some(first));
            }
            Effect::Own(_) | Effect::Switch(_) | Effect::Clear(_) | Effect::Group(_) => {
                unreachable!("takes no such value")
            }
        }
        Ok(())
    }

    /// `--env NAME=VALUE`.
    pub fn assignment(&mut self, text: &[u8]) -> Usage<()> {
        let parts = split_once(text, b'=').and_then(|(name, value)| Some((str::from_utf8(name).ok()?, value)));
        match parts {
            Some((name, _)) if settings::is_withheld(name.as_bytes()) => {
                Err(format!("--env cannot set {name}: it can abort the target"))
            }
            Some((name, value)) if !name.is_empty() => {
                self.put(name.to_owned(), Some(value.to_vec()));
                self.assigned.push(name.to_owned());
                Ok(())
            }
            _ => Err(bad("--env", text, "NAME=VALUE")),
        }
    }

    /// Resolves the switches, and tells whether one sets or withholds a variable.
    pub fn switched(&mut self) -> impl Fn(&str) -> Option<bool> {
        for (option, is_on) in std::mem::take(&mut self.switches) {
            self.apply(option, is_on);
        }
        |wanted| {
            let (_, value) = self.entries.iter().find(|(name, _)| name.strip_prefix("ROCPROF_") == Some(wanted))?;
            Some(value.as_deref() == Some(b"1"))
        }
    }

    /// Resolves the switches, adds what the options imply, and checks every value.
    pub fn finish(&mut self) -> Usage<()> {
        drop(self.switched());
        let mut values = self.entries.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        values.try_for_each(|(name, value)| {
            values::variable(name.as_bytes(), value).map_err(|error| error.detail().to_string())
        })?;
        let sampling =
            ["PC_SAMPLING_METHOD", "PC_SAMPLING_UNIT", "PC_SAMPLING_INTERVAL"].map(|name| self.get(name).is_some());
        match sampling {
            [true, true, true] => self.imply("ROCPROFILER_PC_SAMPLING_BETA_ENABLED".into(), Some(b"1".into())),
            [false, false, false] => {}
            _ => {
                return Err(
                    "PC sampling needs --pc-sampling-method, --pc-sampling-unit and --pc-sampling-interval".into()
                );
            }
        }
        if self.get("SPM_COUNTERS").is_some() {
            self.imply("ROCPROFILER_SPM_BETA_ENABLED".into(), Some(b"1".into()));
            if self.get("SPM_SAMPLE_INTERVAL_UNIT").is_none() {
                self.set("SPM_SAMPLE_INTERVAL_UNIT", b"sclk_cycles".into());
            }
        }
        if self.get("STATS_SUMMARY").is_some() && self.get("STATS_SUMMARY_OUTPUT").is_none() {
            self.set("STATS_SUMMARY_OUTPUT", b"stderr".into());
        }
        if let Some(kind) =
            self.get("AGENT_INDEX").filter(|kind| !matches!(*kind, b"absolute" | b"relative" | b"type-relative"))
        {
            return Err(bad("agent index", kind, "absolute, relative or type-relative"));
        }
        Ok(())
    }

    /// Our own `ROCP*` variables, overridden by these.
    pub fn over(&self, ours: &Environment) -> Result<Environment> {
        let is_kept = |name: &[u8]| self.entries.iter().all(|(own, _)| own.as_bytes() != name);
        let mut variables = settings::forwarded(ours)?.filter(&is_kept)?;
        for (name, value) in &self.entries {
            value.iter().try_for_each(|value| variables.push(name.as_bytes(), value))?;
        }
        // Like rocprofv3: no other format has room for OpenMP events.
        if variables.get("ROCPROF_OMPT_TRACE").is_some_and(settings::is_true)
            && let Some(formats) = variables.get_filled(FORMAT)
            && !contains(&formats.to_ascii_lowercase(), b"rocpd")
        {
            variables.set(FORMAT, &[formats, b",rocpd"].concat())?;
        }
        Ok(variables)
    }

    /// The switches that were turned off.
    pub fn turned_off(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.as_str())
    }

    fn apply(&mut self, option: &Opt, is_on: bool) {
        match option.effect {
            Effect::Group(members) => members_of(members).for_each(|member| self.apply(member, is_on)),
            Effect::Switch(names) => {
                names.split(' ').for_each(|name| self.imply(format!("ROCPROF_{name}"), is_on.then(|| b"1".into())))
            }
            Effect::Clear(name) => self.imply(format!("ROCPROF_{name}"), Some(if is_on { b"0" } else { b"1" }.into())),
            _ => {}
        }
    }

    fn get(&self, short_name: &str) -> Option<&[u8]> {
        self.entries.iter().find(|(name, _)| name.strip_prefix("ROCPROF_") == Some(short_name))?.1.as_deref()
    }

    fn set(&mut self, short_name: &str, value: Vec<u8>) {
        self.put(format!("ROCPROF_{short_name}"), Some(value));
    }

    fn imply(&mut self, name: String, value: Option<Vec<u8>>) {
        if !self.assigned.contains(&name) {
            self.put(name, value);
        }
    }

    fn put(&mut self, name: String, value: Option<Vec<u8>>) {
        self.entries.retain(|(other, _)| *other != name);
        self.entries.push((name, value));
    }
}

pub fn members_of(group: &'static str) -> impl Iterator<Item = &'static Opt> {
    group.split_whitespace().map(|name| table::by_long(name).expect("a group names options of the table"))
}

pub fn width_of(option: &Opt) -> usize {
    match option.effect {
        Effect::Group(members) => members_of(members).map(width_of).sum(),
        Effect::Switch(names) => names.split(' ').count(),
        _ => 1,
    }
}
