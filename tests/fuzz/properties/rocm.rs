//! The record that a target holds, and the settings that are checked for it.

use rocinject_abi::slot::{self, MAGIC, WORDS, Word};
use rocinject_core::error::Cause;
use rocinject_core::inject::CallPage;
use rocinject_core::rocm::settings::values;
use rocinject_core::rocm::target::attachment::{Purpose, State};

use super::{Draw, bytes_of};

const OWNER: u32 = 7;

pub fn records() -> Vec<Vec<u8>> {
    let record = |step: Purpose, running| {
        let mut words = [0; WORDS];
        words[..3].copy_from_slice(&[MAGIC, OWNER.into(), running]);
        words[Word::Notes as usize..][..4].copy_from_slice(&[step as u64, 200, 100, 1]);
        bytes_of(&words)
    };
    vec![record(Purpose::Attach, 0), record(Purpose::Detach, 0), record(Purpose::StartHelper, 4096)]
}

pub fn record(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let words = [(); WORDS].map(|()| draw.word());
    let is_known = (1..=slot::VERSION).any(|version| words[Word::Magic as usize] == slot::magic(version));
    let is_ours = is_known && words[Word::Owner as usize] == u64::from(OWNER);
    let decoded = CallPage::decode(words, OWNER).inspect_err(|error| assert_eq!(error.cause(), Cause::NewerFormat));
    assert_eq!(matches!(decoded, Ok(Some(_))), is_ours);
    let Ok(Some(record)) = decoded else { return false };

    let state = State::of(&record);
    let refusals = [Purpose::Attach, Purpose::Detach].map(|step| state.permits(step).err().map(|error| error.cause()));
    let (step, result) = (state.last.map(|last| last.purpose), words[Word::Result as usize] as i32);
    let is_attached = match step {
        Some(_) if words[Word::Running as usize] != 0 => {
            assert_eq!(refusals, [Some(Cause::Busy); 2]);
            return true;
        }
        Some(Purpose::Attach | Purpose::Detach) if result == 0 => step == Some(Purpose::Attach),
        // Any other call leaves things as they were.
        _ => words[Word::Notes as usize + 2] != 0,
    };
    let expected = if is_attached { [Some(Cause::AlreadyAttached), None] } else { [None, Some(Cause::NotAttached)] };
    assert_eq!(refusals, expected);
    true
}

pub fn settings() -> Vec<Vec<u8>> {
    let bad = [
        "ROCPROF_OUTPUT_FORMAT=csv, xml",
        "ROCPROF_KERNEL_TRACE=99999999999",
        "ROCPROFILER_LOG_LEVEL=-x",
        "ROCPROF_PC_SAMPLING_UNIT=or",
        "ROCPROF_PC_SAMPLING_INTERVAL=1ms",
        "ROCPROF_COLLECTION_PERIOD=1:2:3",
        "ROCPROF_KERNEL_FILTER_RANGE=[1, 3-5-7]",
        r"ROCPROF_KERNEL_FILTER_INCLUDE_REGEX=(a[)]\)",
    ];
    bad.map(Vec::from).into()
}

/// Only ROCm's variables are refused, and in words that are safe to print.
pub fn setting(input: &[u8]) -> bool {
    let mut halves = input.splitn(2, |&byte| byte == b'=');
    let (name, value) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
    let Err(error) = values::variable(name, value) else { return false };
    assert!(name.starts_with(b"ROCPROF") && error.cause() == Cause::BadSetting);
    let words = error.detail().to_string();
    assert!(words.starts_with("ROCPROF") && !words.contains(char::is_control));
    true
}
