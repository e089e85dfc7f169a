//! Completions for bash, zsh and fish.

use crate::commands::{About, COMMANDS};
use crate::table::{self, Opt};

/// What to offer after an option.
#[derive(Clone, Copy)]
enum Offer {
    /// It takes no value.
    NoValue,
    Nothing,
    Files,
    Directories,
    Pids,
    Words(&'static str),
}

fn offer(option: &Opt) -> Offer {
    match (option.long, option.value) {
        (_, "") => Offer::NoValue,
        (_, "FILE" | "PATH" | "PATH:...") => Offer::Files,
        (_, "DIR") => Offer::Directories,
        (_, "PID,...") => Offer::Pids,
        (_, "BOOL") => Offer::Words("true false"),
        ("output-format", _) => Offer::Words("csv json pftrace otf2 rocpd"),
        ("summary-units", _) => Offer::Words("sec msec usec nsec"),
        ("agent-index", _) => Offer::Words("absolute relative type-relative"),
        ("log-level", _) => Offer::Words("trace info warning error fatal"),
        ("pc-sampling-method", _) => Offer::Words("stochastic host_trap"),
        ("pc-sampling-unit", _) => Offer::Words("instructions cycles time"),
        ("spm-sample-interval-unit", _) => Offer::Words("sclk_cycles"),
        ("perfetto-backend", _) => Offer::Words("inprocess system"),
        ("perfetto-buffer-fill-policy", _) => Offer::Words("discard ring_buffer"),
        _ => Offer::Nothing,
    }
}

fn spellings(option: &Opt) -> Vec<String> {
    option.short.map(|short| format!("-{short}")).into_iter().chain([format!("--{}", option.long)]).collect()
}

/// One word, in a way that all three shells read alike.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn bash() -> Vec<String> {
    let mut lines = vec![
        r#"_rocinject() {
    local word=$2 option=$3 offer=()
    # The shell makes the = of --option=value a word of its own.
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    case $option in"#
            .to_owned(),
    ];
    for option in table::all() {
        let action = match offer(option) {
            Offer::NoValue => continue,
            Offer::Nothing => "offer=(-W '')".into(),
            Offer::Files => "offer=(-f)".into(),
            Offer::Directories => "offer=(-d)".into(),
            Offer::Pids => r#"offer=(-W "$(cd /proc && echo [0-9]*)")"#.into(),
            Offer::Words(words) => format!("offer=(-W '{words}')"),
        };
        lines.push(format!("    {}) {action} ;;", spellings(option).join(" | ")));
    }
    let longs: Vec<_> = table::all().map(|option| format!("--{}", option.long)).collect();
    let (longs, commands) = (longs.join(" "), COMMANDS.iter().map(|about| about.name).collect::<Vec<_>>().join(" "));
    lines.push(format!(
        r#"    *)
        case $word in
        -*) offer=(-W '{longs}') ;;
        [0-9]*) offer=(-W "$(cd /proc && echo [0-9]*)") ;;
        *) offer=(-W '{commands}') ;;
        esac
        ;;
    esac
    [[ ${{offer[0]}} == -W ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${{offer[@]}}" -- "$word")
}}
complete -F _rocinject rocinject"#
    ));
    lines
}

pub fn zsh() -> Vec<String> {
    let escaped = |text: &str| text.replace('[', r"\[").replace(']', r"\]").replace(':', r"\:");
    let mut lines = vec!["#compdef rocinject\n\n_arguments -s \\".to_owned()];
    for option in table::all() {
        let action = match offer(option) {
            Offer::NoValue => None,
            Offer::Nothing => Some(" ".into()),
            Offer::Files => Some("_files".into()),
            Offer::Directories => Some("_files -/".into()),
            Offer::Pids => Some("_pids".into()),
            Offer::Words(words) => Some(format!("({words})")),
        };
        let value = action.map(|action| format!(":{}:{action}", escaped(option.value)));
        for spelling in spellings(option) {
            let joint = if spelling.starts_with("--") { "=" } else { "+" };
            let (joint, value) = value.as_deref().map_or(("", ""), |value| (joint, value));
            lines.push(format!("  {} \\", quoted(&format!("*{spelling}{joint}[{}]{value}", escaped(option.help)))));
        }
    }
    let commands = COMMANDS
        .iter()
        .map(|About { name, help, .. }| format!(r#"{name}\:"{}""#, escaped(help)))
        .collect::<Vec<_>>()
        .join(" ");
    lines.push(format!("  {} \\", quoted(&format!("1::command:(({commands}))"))));
    let names = COMMANDS.iter().map(|about| about.name).collect::<Vec<_>>().join(" ");
    let operand = format!("*:operand:{{if [[ $words[2] == help ]]; then compadd {names}; else _pids; fi}}");
    lines.push(format!("  {}", quoted(&operand)));
    lines
}

pub fn fish() -> Vec<String> {
    let mut lines = vec!["complete -c rocinject -f".to_owned()];
    // `help` is followed by another.
    let others: Vec<_> = COMMANDS.iter().map(|about| about.name).filter(|name| *name != "help").collect();
    let unless_given = format!("'not __fish_seen_subcommand_from {}'", others.join(" "));
    lines
        .push(r"complete -c rocinject -n 'commandline -ct | string match -qr ^\\d' -a '(__fish_complete_pids)'".into());
    lines.extend(COMMANDS.iter().map(|About { name, help, .. }| {
        format!("complete -c rocinject -n {unless_given} -a {name} -d {}", quoted(help))
    }));
    lines.extend(table::all().map(|option| {
        let short = option.short.map(|short| format!(" -s {short}")).unwrap_or_default();
        let value = match offer(option) {
            Offer::NoValue => String::new(),
            Offer::Nothing => " -x".into(),
            Offer::Files => " -r -F".into(),
            Offer::Directories => " -x -a '(__fish_complete_directories)'".into(),
            Offer::Pids => " -x -a '(__fish_complete_pids)'".into(),
            Offer::Words(words) => format!(" -x -a '{words}'"),
        };
        format!("complete -c rocinject{short} -l {}{value} -d {}", option.long, quoted(option.help))
    }));
    lines
}
