//! Fitting names into a column so that names which differ still look different.
//!
//! Real kernel names run to 10,000 characters, share their first 80, and differ in the middle.

use rocinject_profile::model::Map;
use rocinject_profile::order::Order;

use super::text::{escape, head, width};

const GAP: &str = "..";
/// A column that is narrower than this overflows instead.
const NARROWEST: usize = 16;
/// The least that is shown of each part of a name.
const LEAST_PIECE: usize = 11;
/// How many neighbours in alphabetical order a name is compared with, on each side.
const NEIGHBOURS: usize = 12;
/// What says little in a C++ name.
const FILLER: [&str; 7] = [
    "void ",
    "(anonymous namespace)::",
    "at::native::",
    "at::cuda::",
    "std::",
    "c10::",
    "ck::tensor_operation::device::",
];

/// Escapes the names, and shortens those that are wider than `columns`.
pub fn shorten(names: &[&str], columns: Option<usize>) -> Vec<String> {
    let whole = names.iter().map(|name| escape(name));
    let Some(columns) = columns.map(|columns| columns.max(NARROWEST)) else { return whole.collect() };
    let simple: Vec<_> = whole.map(|name| if width(&name) > columns { simplify(name) } else { name }).collect();
    let mut sorted: Vec<_> = simple.iter().map(String::as_str).collect();
    sorted.order();
    sorted.dedup();
    let excerpt_of = |name: &String| {
        let position = sorted.partition_point(|other| *other < name.as_str());
        let neighbours = sorted.iter().skip(position.saturating_sub(NEIGHBOURS)).take(2 * NEIGHBOURS + 1);
        excerpt(name, neighbours.filter_map(|other| first_difference(name, other)).collect(), columns)
    };
    let mut short: Vec<_> = simple.iter().map(excerpt_of).collect();
    number_lookalikes(names, &mut short, columns);
    short
}

fn simplify(name: String) -> String {
    FILLER.iter().fold(name, |name, filler| name.replace(filler, "")).replace(", ", ",")
}

fn first_difference(name: &str, other: &str) -> Option<usize> {
    let common = name.bytes().zip(other.bytes()).take_while(|(left, right)| left == right).count();
    (name != other).then(|| name.floor_char_boundary(common))
}

/// The start of the name, and the words at the last of the places where it differs from others.
fn excerpt(name: &str, mut differences: Vec<usize>, columns: usize) -> String {
    if width(name) <= columns {
        return name.into();
    }
    differences.order();
    differences.dedup();
    let mut starts = vec![0];
    // Fewer pieces are longer, and may cover what more pieces would.
    for pieces in 1..=(columns / (LEAST_PIECE + GAP.len())).max(2) {
        let length = columns / pieces - GAP.len();
        starts.truncate(1);
        for &difference in &differences {
            let last = starts[starts.len() - 1];
            let word = name[difference..].bytes().take(length / 2).take_while(u8::is_ascii_alphanumeric).count();
            if difference + word.max(1) >= last + head(&name[last..], length).len() {
                starts.push(word_start(name, difference, length / 2).max(last));
            }
        }
        starts.dedup();
        if starts.len() <= pieces {
            break;
        }
    }
    let most = (columns / (LEAST_PIECE + GAP.len())).max(2);
    starts.drain(1..1 + starts.len().saturating_sub(most));

    let mut short = String::new();
    let mut shown_until = 0;
    for (index, &start) in starts.iter().enumerate() {
        let share = columns.saturating_sub(width(&short)) / (starts.len() - index);
        if start > shown_until {
            short.push_str(GAP);
        }
        let start = start.max(shown_until);
        let is_last = index + 1 == starts.len();
        let room = if is_last { columns.saturating_sub(width(&short)) } else { share };
        let piece = head(&name[start..], room.saturating_sub(GAP.len()));
        short.push_str(piece);
        shown_until = start + piece.len();
    }
    if shown_until < name.len() { short + GAP } else { short }
}

/// Where the word at `position` starts, but at most `most` bytes before it. A number goes with the word before it.
fn word_start(name: &str, position: usize, most: usize) -> usize {
    let earliest = name.ceil_char_boundary(position.saturating_sub(most));
    let before = name[earliest..position].trim_end_matches(|character: char| !character.is_ascii_alphabetic());
    let is_in_word = name[..position].ends_with(|character: char| character.is_ascii_alphabetic());
    let is_word = name[position..].starts_with(|character: char| character.is_ascii_alphabetic());
    if is_word && !is_in_word && !name[..position].ends_with(|character: char| character.is_ascii_digit()) {
        return position;
    }
    earliest + before.trim_end_matches(|character: char| character.is_ascii_alphanumeric()).len()
}

/// The last resort, for names that differ in more places than there is room for.
fn number_lookalikes(names: &[&str], short: &mut [String], columns: usize) {
    let mut meanings: Map<String, Map<&str, usize>> = Map::default();
    for (name, short) in names.iter().zip(&*short) {
        let numbers = meanings.entry(short.clone()).or_default();
        let next = numbers.len() + 1;
        numbers.entry(name).or_insert(next);
    }
    for (index, short) in short.iter_mut().enumerate() {
        if meanings[short].len() > 1 {
            let number = format!(" #{}", index + 1);
            *short = head(short, columns - number.len()).to_owned() + &number;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elementwise(functor: &str) -> String {
        format!(
            "void at::native::vectorized_elementwise_kernel<4, at::native::{functor}, std::array<char*, 3ul> >(int, \
             at::native::{functor}, std::array<char*, 3ul>)"
        )
    }

    fn tensile(tile: &str, mapping: u32) -> String {
        format!(
            "Cijk_Alik_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs_MT{tile}_MI16x16x1_SN_LDSB1_AFC1_GSU1_WGM{mapping}_WS64_WG32_8_1"
        )
    }

    #[test]
    fn the_words_that_differ_are_shown() {
        let names = [
            elementwise("CUDAFunctor_add<float>"),
            elementwise("FillFunctor<float>"),
            tensile("256x256x64", 8),
            tensile("256x128x64", 8),
            tensile("256x128x64", 4),
            "short(int)".into(),
        ];
        let short = shorten(&names.each_ref().map(String::as_str), Some(44));
        for (short, word) in
            short.iter().zip(["CUDAFunctor_add", "FillFunctor", "256x256", "WGM8", "WGM4", "short(int)"])
        {
            assert!(short.contains(word) && !short.contains('#'), "{short}");
        }
        assert!(short[0].starts_with("vectorized_el") && short[2].starts_with("Cijk_"), "{short:?}");
    }

    #[test]
    fn names_that_differ_look_different_at_every_width() {
        let mut names: Vec<String> = (0..64u32)
            .map(|bits| (0..6).map(|bit| format!("ck::Sequence<{}>, 層{}", bits >> bit & 1, "x".repeat(900))).collect())
            .collect();
        names.extend(["void f(int, int)".repeat(9), "f(int,int)".repeat(9), "\x1b".repeat(50), "\\x1b".repeat(50)]);
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        for columns in [16, 17, 25, 40, 80, 200] {
            let mut short = shorten(&names, Some(columns));
            assert!(short.iter().all(|name| width(name) <= columns && !name.contains('\x1b')), "{short:?}");
            short.order();
            short.dedup();
            assert_eq!(short.len(), names.len(), "{columns}");
        }
    }
}
