//! Names that differ only in their numbers, such as `step 17` and `step 18`.

/// Stands for a number that varies.
const VARYING: &str = "N";

/// The length of the decimal or `0x` number that `text` starts with.
fn number_length(text: &str) -> usize {
    let hexadecimal = text.strip_prefix("0x").map(|digits| digits.bytes().take_while(u8::is_ascii_hexdigit).count());
    match hexadecimal {
        Some(digits @ 1..) => 2 + digits,
        _ => text.bytes().take_while(u8::is_ascii_digit).count(),
    }
}

/// Whether `text` starts as the end of `conv2d` does, which is another operation than `conv3d`.
fn is_dimension(text: &str) -> bool {
    let continues_word = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    matches!(text.as_bytes(), [b'1'..=b'3', b'd' | b'D', rest @ ..] if !rest.first().is_some_and(continues_word))
}

/// Writes what all such names share: the name with a `0` for each number.
pub fn write_key(name: &str, key: &mut String) {
    key.clear();
    let mut rest = name;
    while let Some(position) = rest.bytes().position(|byte| byte.is_ascii_digit()) {
        let (text, number) = rest.split_at(position);
        key.push_str(text);
        key.push_str(if is_dimension(number) { &number[..1] } else { "0" });
        rest = &number[number_length(number)..];
    }
    key.push_str(rest);
}

/// Writes one name for two that have this key, with an `N` where they differ. Either may have some `N` already.
pub fn write_common(key: &str, mut left: &str, mut right: &str, common: &mut String) {
    common.clear();
    for (index, text) in key.split('0').enumerate() {
        if index > 0 {
            let number = take_number(&mut left);
            common.push_str(if number == take_number(&mut right) { number } else { VARYING });
        }
        common.push_str(text);
        left = left.get(text.len()..).unwrap_or_default();
        right = right.get(text.len()..).unwrap_or_default();
    }
}

fn take_number<'a>(text: &mut &'a str) -> &'a str {
    let length = if text.starts_with(VARYING) { VARYING.len() } else { number_length(text) };
    let (number, rest) = text.split_at(length);
    *text = rest;
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_of_dimensions_is_part_of_the_word() {
        let cases = [
            ("aten::conv2d 7", "aten::conv2d 0"),
            ("Conv3DBackward12", "Conv3DBackward0"),
            ("max_pool1d_with_indices", "max_pool1d_with_indices"),
            ("layer2down", "layer0down"),
            ("request 12d a3d9", "request 0d a0d0"),
        ];
        for (name, expected) in cases {
            let mut key = String::new();
            write_key(name, &mut key);
            assert_eq!(key, expected);
        }
    }

    #[test]
    fn only_the_numbers_that_differ_are_replaced() {
        let cases: [(&[&str], &str); 6] = [
            (&["conv2d step 1", "conv2d step 2"], "conv2d step N"),
            (&["step 9", "step 10", "step 11"], "step N"),
            (&["fp16 layer 3 of 80", "fp16 layer 4 of 80"], "fp16 layer N of 80"),
            (&["1N2", "3N2", "3N4"], "NNN"),
            (&["größe 0x7fa0 é", "größe 0x12 é"], "größe N é"),
            (&["layer 3", "layer 3"], "layer 3"),
        ];
        for (names, expected) in cases {
            let [mut key, mut other_key, mut common] = [const { String::new() }; 3];
            write_key(names[0], &mut key);
            let mut shown = names[0].to_owned();
            for name in names {
                write_key(name, &mut other_key);
                assert_eq!(key, other_key);
                write_common(&key, &shown, name, &mut common);
                shown.clone_from(&common);
            }
            assert_eq!(shown, expected);
        }
    }
}
