//! The options of `record` and `top`, and which of them go together.

use rocinject_core::process::environment::Environment;

use super::given::Given;
use super::{selectors, view};
use crate::options::output_name;
use crate::options::record::{self, DEFAULT_RING_ORDER, RecordOptions};
use crate::options::selectors::Selectors;
use crate::options::table::{Effect, Opt, Own, TRACE_FILE};
use crate::options::values::{self, Usage};
use crate::os::stream::is_standard_output;

const MANGLED: Effect = Effect::Clear("DEMANGLE_KERNELS");

pub fn options(given: &Given, ours: &Environment) -> Usage<RecordOptions> {
    check_conflicts(given)?;
    let mut variables = given.variables()?;
    let state_of = variables.switched();
    let file = given.values(TRACE_FILE).last();
    file.map(output_name::check_trace).transpose()?;
    if given.has(Own::Json) && file.is_some_and(is_standard_output) {
        return Err("--json and -o - both need standard output".into());
    }
    Ok(RecordOptions {
        timing: selectors::timing(given)?,
        dry_run: given.has(Own::DryRun),
        domains: record::domains(&state_of)?,
        ring_order: given.last(Own::RingSize, record::ring_order)?.unwrap_or(DEFAULT_RING_ORDER),
        demangles: state_of("DEMANGLE_KERNELS") != Some(false),
        is_forced: given.has(Own::Force),
        reads_stacks: given.last(Own::Stacks, |text| values::yes_or_no("stacks", text))?.unwrap_or(true),
        keeps: given.has(Own::Keep),
        reads_last: given.has(Own::Last),
        file: file.map(<[u8]>::to_vec),
        view: view::options(given)?,
        selectors: if given.operands.is_empty() { selectors::of(given, ours)? } else { Selectors::default() },
        program: given.operands.clone(),
    })
}

fn check_conflicts(given: &Given) -> Usage<()> {
    for option in given.options() {
        let is = |owns: &[Own]| owns.iter().any(|&own| option.effect == Effect::Own(own));
        let starts_ring = is(&[Own::Keep, Own::StartAt, Own::RingSize, Own::DryRun]) || is_trace(option);
        let selects = is(&[Own::Pid, Own::Match, Own::All, Own::SlurmJob, Own::Ranks, Own::Children, Own::AllNodes]);
        if !given.operands.is_empty()
            && (selects || is(&[Own::Keep, Own::Last, Own::Duration, Own::StartAt, Own::DryRun]))
        {
            return Err(format!(
                "--{} does not go with a program, which is recorded from its start to its end",
                option.long
            ));
        }
        if given.has(Own::Last) && starts_ring {
            return Err(format!("--{} does not go with --last, which reads the ring as it is", option.long));
        }
        if given.has(Own::Keep)
            && (is(&[Own::Stacks, Own::Duration, Own::Top, Own::By, Own::Collective, Own::FailOn])
                || matches!(option.effect, TRACE_FILE | MANGLED))
        {
            return Err(format!("--{} does not go with --keep, which only starts the ring", option.long));
        }
    }
    Ok(())
}

fn is_trace(option: &Opt) -> bool {
    matches!(option.effect, Effect::Switch(_) | Effect::Group(_))
}
