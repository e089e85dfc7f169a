//! A process's title: all of it for the user's own screen, and a safe part for files that people share.

use rocinject_core::buffer::text::{contains, decimal, pieces, split_last, words};
use rocinject_core::process::Process;

/// Programs whose first operand is a script, by their names without a version.
const INTERPRETERS: [&str; 10] = ["python", "pypy", "sh", "bash", "dash", "zsh", "perl", "ruby", "julia", "Rscript"];

/// The arguments of a process. A process that has set its title has one, which holds the whole title.
pub struct Title(Vec<Vec<u8>>);

impl Title {
    /// From the command line if there is one: `comm` is cut to 15 bytes, which loses a worker's rank.
    pub fn of(process: &Process) -> Self {
        let read = |name| process.file(name).map(|text| Self::parse(&text)).ok().filter(|title| !title.0.is_empty());
        read("cmdline").or_else(|| read("comm")).unwrap_or(Self(Vec::new()))
    }

    fn parse(command_line: &[u8]) -> Self {
        Self(pieces(command_line.trim_ascii_end(), b"\0").map(<[u8]>::to_vec).collect())
    }

    pub fn whole(&self) -> Vec<u8> {
        self.0.join(&b' ').trim_ascii_end().to_vec()
    }

    /// The title that the process gave itself, or its program and script. Other arguments can hold secrets.
    pub fn public(&self) -> Vec<u8> {
        let Some((first, arguments)) = self.0.split_first() else { return Vec::new() };
        let mut all = words(first).chain(arguments.iter().map(Vec::as_slice));
        let program = file_name(all.next().unwrap_or_default());
        let is_interpreter =
            INTERPRETERS.iter().any(|name| program.strip_prefix(name.as_bytes()).is_some_and(is_version));
        let rest = match is_interpreter {
            true => script(program, all),
            false => words(first).skip(1).take_while(|word| is_plain(word)).collect(),
        };
        [&[program][..], &rest].concat().join(&b' ')
    }

    /// The rank in the title of a worker of vLLM or SGLang, such as `VLLM::Worker_TP3`.
    ///
    /// A title gives the worker's place along each axis of parallelism, but not the axes' sizes. So it gives a rank
    /// only where one number tells every worker apart.
    pub fn rank(&self) -> Option<u64> {
        let name = words(self.0.first()?).next()?;
        let is_vllm = name.starts_with(b"VLLM::");
        if !is_vllm && !name.starts_with(b"sglang::scheduler") {
            return None;
        }
        let parts: Vec<_> = pieces(name, b"_").collect();
        // SGLang's `MOE_DP1` and `ATTN_CP1` only divide the ranks of another axis.
        let own_parts = || parts.windows(2).filter(|pair| !matches!(pair[0], b"MOE" | b"ATTN")).map(|pair| pair[1]);
        let along = |axis: &str| own_parts().find_map(|part| decimal(part.strip_prefix(axis.as_bytes())?));
        match ["DP", "PP", "PCP", "TP"].into_iter().filter_map(along).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            // In vLLM, experts are spread over all the workers of a pipeline stage.
            _ => along("EP").filter(|_| is_vllm && along("PP").is_none()),
        }
    }
}

fn file_name(path: &[u8]) -> &[u8] {
    if contains(path, b"/") { split_last(path, b'/').1 } else { path }
}

/// Such as `3.12` or `3.13t`, or nothing.
fn is_version(text: &[u8]) -> bool {
    text.first().is_none_or(u8::is_ascii_digit)
}

/// Whether a word of a title is such as `serve`, `3` or `TP0`, and so too plain to be a key.
fn is_plain(word: &[u8]) -> bool {
    match word.len() {
        ..=4 => word.iter().all(u8::is_ascii_alphanumeric),
        5..=10 => word.iter().all(u8::is_ascii_lowercase),
        _ => false,
    }
}

/// The words that name what an interpreter runs.
fn script<'a>(program: &[u8], mut arguments: impl Iterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    while let Some(argument) = arguments.next() {
        let Some(flags) = argument.strip_prefix(b"-") else { return vec![file_name(argument)] };
        // Only Python's options are known well enough to tell a value from a script.
        if !program.starts_with(b"py") || flags.is_empty() || flags.starts_with(b"-") {
            break;
        }
        let Some(at) = flags.iter().position(|flag| b"cmWX".contains(flag)) else { continue };
        let value = Some(&flags[at + 1..]).filter(|value| !value.is_empty()).or_else(|| arguments.next());
        match (flags[at], value) {
            (b'm', Some(module)) => return vec![b"-m", module],
            (b'c', _) => return vec![b"-c"],
            _ => {}
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` ends an argument.
    fn title(line: &str) -> Title {
        Title::parse(line.replace('|', "\0").as_bytes())
    }

    #[test]
    fn the_public_title_leaves_out_every_other_argument() {
        for (line, expected) in [
            ("/opt/bin/server|--api-key|SECRET|", "server"),
            ("./a.out|SECRET|", "a.out"),
            ("/usr/bin/python3.12|/home/me/train.py|SECRET|", "python3.12 train.py"),
            ("python|-u|-X|dev|-Wignore|train.py|--token=SECRET|", "python train.py"),
            ("python3|-um|vllm.entrypoints.api|--api-key|SECRET|", "python3 -m vllm.entrypoints.api"),
            ("python|-c|key = 'SECRET'|", "python -c"),
            ("python|-|SECRET|", "python"),
            ("bash|-c|serve SECRET|", "bash"),
            ("julia|-e|SECRET|", "julia"),
            ("shuffle|SECRET|", "shuffle"),
            ("VLLM::Worker_TP3||||", "VLLM::Worker_TP3"),
            ("ray::Trainer.fit|SECRET|", "ray::Trainer.fit"),
            ("vllm serve --api-key SECRET    ", "vllm serve"),
            ("vllm serve hf_SECRET", "vllm serve"),
            ("gunicorn: worker [app:create('SECRET')]", "gunicorn: worker"),
            ("serve token:SECRET", "serve"),
            ("worker 3 KEY=SECRET", "worker 3"),
            ("loader https://me:SECRET@host/", "loader"),
            ("python train.py SECRET", "python train.py"),
            ("", ""),
        ] {
            assert_eq!(String::from_utf8(title(line).public()).unwrap(), expected, "{line}");
        }
    }

    #[test]
    fn a_title_gives_a_rank_only_where_one_number_tells_the_workers_apart() {
        for (line, expected) in [
            ("VLLM::Worker_TP3", Some(3)),
            ("VLLM::Worker_PP1", Some(1)),
            ("VLLM::Worker_TP5_DCP1_EP5", Some(5)),
            ("VLLM::Worker_DP1_TP1_EP3", Some(3)),
            ("VLLM::EngineCore_DP2", Some(2)),
            ("VLLM::Worker_DP1_TP0", None),
            ("VLLM::Worker_PP1_TP0_EP0", None),
            ("VLLM::EngineCore", None),
            ("sglang::scheduler_TP7_EP3", Some(7)),
            ("sglang::scheduler_ATTN_CP0_MOE_DP1_TP6", Some(6)),
            ("sglang::scheduler_DP1_TP0_EP0", None),
            ("sglang::detokenizer", None),
            ("train_TP3", None),
        ] {
            assert_eq!(title(line).rank(), expected, "{line}");
        }
    }
}
