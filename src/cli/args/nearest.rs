//! What a mistyped option or command was meant to be.

use super::commands::COMMANDS;
use super::options;

/// What to add to the message that `typed`, without its dashes, is no option.
pub fn option(typed: &str) -> String {
    let command = COMMANDS.iter().find(|(name, ..)| *name == typed).map(|(name, ..)| (*name).into());
    suggest(
        command
            .or_else(|| nearest(typed, &mut options::all().map(|option| option.long)).map(|long| format!("--{long}"))),
    )
}

/// The same for a word that is no command.
pub fn command(typed: &str) -> String {
    let hint = nearest(typed, &mut COMMANDS.iter().map(|(name, ..)| *name)).map(String::from);
    suggest(hint.or_else(|| options::all().find(|option| option.long == typed).map(|_| format!("--{typed}"))))
}

fn suggest(hint: Option<String>) -> String {
    hint.map(|hint| format!("; did you mean `{hint}`?")).unwrap_or_default()
}

/// The name that is a slip or two away, or else the first that starts with `typed`.
fn nearest(typed: &str, names: &mut dyn Iterator<Item = &'static str>) -> Option<&'static str> {
    let typed = typed.trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
    let allowed = (typed.len() / 3).min(2);
    let rank = |name: &'static str| match distance(typed.as_bytes(), name.as_bytes()) {
        slips if slips <= allowed => Some((slips, name)),
        _ => (typed.len() > 2 && name.starts_with(&typed)).then_some((usize::MAX, name)),
    };
    names.filter_map(rank).min_by_key(|(slips, _)| *slips).map(|(_, name)| name)
}

/// How many letters must be added, dropped, changed or swapped with a neighbour.
fn distance(typed: &[u8], name: &[u8]) -> usize {
    let (mut older, mut last): (Vec<usize>, Vec<usize>) = (Vec::new(), (0..=name.len()).collect());
    for (row, letter) in typed.iter().enumerate() {
        let mut next = vec![row + 1];
        for (column, wanted) in name.iter().enumerate() {
            let is_swap = row > 0 && column > 0 && [typed[row - 1], *letter] == [*wanted, name[column - 1]];
            let changed = if is_swap { older[column - 1].min(last[column]) } else { last[column] };
            next.push((changed + usize::from(letter != wanted)).min(last[column + 1] + 1).min(next[column] + 1));
        }
        older = std::mem::replace(&mut last, next);
    }
    last[name.len()]
}
