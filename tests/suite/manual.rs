//! What `deploy/manual` generates, as the programs that read it see it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use crate::support::{Launch, TempDir, command, has, rocinject};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

static GENERATOR: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = command(env!("CARGO"));
    // A plain `cargo test` has built it already.
    cargo.args(["build", "--profile=test", "--example=manual", "--target-dir"]).arg(target).current_dir(CHECKOUT);
    cargo.start().wait_within(Duration::from_secs(900)).succeeds();
    target.join("debug/examples/manual")
});

fn generate(format: &str) -> String {
    command(&*GENERATOR).arg(format).run().succeeds().stdout
}

/// The long options, as the help that these arguments ask for lists them.
fn long_options(arguments: &[&str]) -> Vec<String> {
    let help = rocinject(arguments).run().succeeds().stdout;
    let lines = help.lines().filter(|line| line.starts_with("  -"));
    let mut options: Vec<String> =
        lines.map(|line| line.split(' ').find(|word| word.starts_with("--")).unwrap().into()).collect();
    options.sort();
    assert!(options.len() > 20, "{help}");
    options
}

/// `program`, to be run in `directory` beside the generated `file`. Gives `None`, having skipped, if it is missing.
fn reader(program: &str, format: &str, directory: &TempDir, file: &str) -> Option<Command> {
    if !has(&[program]) {
        return None;
    }
    fs::write(directory.join(file), generate(format)).unwrap();
    let mut reader = command(program);
    reader.current_dir(directory).env("HOME", directory.as_os_str());
    Some(reader)
}

/// `complete` gives what a shell offers for the last word of a line, one offer a line, or `None` to skip.
fn check_completions(complete: impl Fn(&TempDir, &str) -> Option<String>) {
    let directory = TempDir::private();
    fs::create_dir(directory.join("some-directory")).unwrap();
    fs::write(directory.join("some-tool.so"), "").unwrap();
    let all = long_options(&["top", "--help-all"]).join(" ");
    for (line, expected) in [
        ("top --", &*all),
        ("do", "doctor"),
        ("help rec", "record"),
        ("attach --perfetto-backend s", "system"),
        ("attach --kernel-t", "--kernel-trace"),
        ("attach -f p", "pftrace"),
        ("detach --collect some", "some-directory"),
        ("attach -t some-t", "some-tool.so"),
        ("list --match d", ""),
    ] {
        let Some(output) = complete(&directory, &format!("rocinject {line}")) else { return };
        let words = output.lines().filter_map(|offer| offer.split_whitespace().next());
        let mut offers: Vec<_> = words.map(|word| word.trim_end_matches('/')).collect();
        // Offering the word as it was typed changes nothing.
        offers.retain(|offer| line.split(' ').next_back() != Some(offer));
        offers.sort();
        offers.dedup();
        assert_eq!(offers.join(" "), expected, "after {line:?}");
    }
}

#[test]
fn the_options_page_is_current() {
    let page = fs::read_to_string(Path::new(CHECKOUT).join("docs/options.md")).unwrap();
    assert!(page == generate("markdown"), "run: cargo run --example manual markdown > docs/options.md");
}

#[test]
fn the_short_help_leads_with_examples_and_fits_two_screens() {
    let help = rocinject(&["--help"]).run().succeeds().stdout;
    assert_eq!(help.lines().nth(2), Some("Examples:"));
    assert!(help.lines().count() <= 60 && help.lines().all(|line| line.len() <= 100), "{help}");
}

#[test]
fn groff_sets_every_option_of_the_man_page_without_a_warning() {
    let directory = TempDir::private();
    let Some(mut groff) = reader("groff", "man", &directory, "page") else { return };
    let page = groff.args(["-man", "-ww", "-Tascii", "-P-cbou", "page"]).run().succeeds();
    assert_eq!(page.stderr, "");
    let words: Vec<_> = page.stdout.split_whitespace().collect();
    for option in long_options(&["--help-all"]) {
        assert!(words.contains(&&*option), "{option} is missing\n{page}");
    }
}

#[test]
fn bash_completes() {
    const SCRIPT: &str = r#"source ./script; read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        # Readline adds the directories, and it is not running here.
        compopt() { [[ $2 != plusdirs ]] || compgen -d -- "${COMP_WORDS[-1]}"; }
        function=$(complete -p rocinject | sed 's/.*-F //; s/ .*//')
        "$function" rocinject "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\n' "${COMPREPLY[@]}""#;
    check_completions(|directory, line| {
        Some(reader("bash", "bash", directory, "script")?.args(["-c", SCRIPT, "bash", line]).run().succeeds().stdout)
    });
}

#[test]
fn fish_completes() {
    const SCRIPT: &str = "source script; and complete --do-complete $argv[1]";
    check_completions(|directory, line| {
        let outcome = reader("fish", "fish", directory, "script")?.args(["-N", "-c", SCRIPT, line]).run().succeeds();
        assert_eq!(outcome.stderr, "");
        Some(outcome.stdout)
    });
}

#[test]
fn zsh_completes() {
    let script = format!("{CHECKOUT}/tests/fixtures/install/complete.zsh");
    check_completions(|directory, line| {
        Some(reader("zsh", "zsh", directory, "_rocinject")?.args(["-f", &script, line]).run().succeeds().stdout)
    });
}
