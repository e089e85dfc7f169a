//! Runs the property that `PROPERTY` names under libFuzzer, and first writes its seeds to `CORPUS`.

#![no_main]
#![allow(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types, reason = "it runs with libc")]

mod properties;

use std::sync::LazyLock;
use std::{env, fs};

use properties::{ALL, Property};

static CHOSEN: LazyLock<&Property> = LazyLock::new(|| {
    let name = env::var("PROPERTY").unwrap_or_default();
    ALL.iter().find(|property| property.name == name).unwrap_or_else(|| {
        ALL.iter().for_each(|property| println!("{}", property.name));
        std::process::exit(if name.is_empty() { 0 } else { 2 })
    })
});

fn write_seeds() {
    for (index, seed) in (CHOSEN.seeds)().iter().enumerate() {
        let corpus = env::var("CORPUS").expect("CORPUS names a directory");
        fs::write(format!("{corpus}/seed-{index}"), seed).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (CHOSEN.check)(input);
});
