//! What a mistyped option or command was meant to be.

use crate::options::commands::COMMANDS;
use crate::options::table;

/// What to add to the message that `typed`, without its dashes, is no option.
pub fn for_option(typed: &str) -> String {
    let command = COMMANDS.iter().find(|about| about.name == typed).map(|about| about.name.into());
    suggest(
        command.or_else(|| nearest(typed, &mut table::all().map(|option| option.long)).map(|long| format!("--{long}"))),
    )
}

/// The same for a word that is no command.
pub fn for_command(typed: &str) -> String {
    let hint = nearest(typed, &mut COMMANDS.iter().map(|about| about.name)).map(String::from);
    suggest(hint.or_else(|| table::all().find(|option| option.long == typed).map(|_| format!("--{typed}"))))
}

fn suggest(hint: Option<String>) -> String {
    hint.map(|hint| format!("; did you mean `{hint}`?")).unwrap_or_default()
}

/// The name that is a slip or two away, or else the first that starts with `typed`.
fn nearest(typed: &str, names: &mut dyn Iterator<Item = &'static str>) -> Option<&'static str> {
    let typed = typed.trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
    let allowed = (typed.len() / 3).min(2);
    let rank = |name: &'static str| match strsim::osa_distance(&typed, name) {
        slips if slips <= allowed => Some((slips, name)),
        _ => (typed.len() > 2 && name.starts_with(&typed)).then_some((usize::MAX, name)),
    };
    names.filter_map(rank).min_by_key(|(slips, _)| *slips).map(|(_, name)| name)
}
