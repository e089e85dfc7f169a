//! What the name of an output promises.

use rocinject_core::buffer::text::Escaped;

use super::values::Usage;

const ARCHIVES: &str = "zst zstd xz lzma lz lz4 lzo bgz bz2 br sz z zip 7z rar tar tgz tbz2 txz tzst";

/// The endings of formats that a trace could be taken for. Any other name gets JSON.
const OTHER_FORMATS: [(&str, &str); 3] = [
    (
        "pftrace perfetto perfetto-trace perfetto_trace pb proto protobuf pprof otf2 ctf rpd rocpd db sqlite sqlite3 \
         nsys-rep qdrep nvvp prof",
        "ui.perfetto.dev opens it, and the stock tool writes ROCm's other formats",
    ),
    (
        "csv tsv xls xlsx parquet arrow feather h5 hdf5 pkl pickle jsonl ndjson yaml yml xml html htm svg png pdf \
         folded pq npz npy msgpack duckdb",
        "--json prints the tables for other programs",
    ),
    (ARCHIVES, "gzip is the only compression"),
];

/// In lower case.
fn split_ending(path: &[u8]) -> Option<(&[u8], Vec<u8>)> {
    let dot = path.iter().rposition(|&byte| byte == b'.')?;
    Some((&path[..dot], path[dot + 1..].trim_ascii().to_ascii_lowercase()))
}

fn without_gzip_ending(path: &[u8]) -> Option<&[u8]> {
    split_ending(path).filter(|(_, ending)| ending == b"gz" || ending == b"gzip").map(|(stem, _)| stem)
}

pub fn is_gzip(path: &[u8]) -> bool {
    without_gzip_ending(path).is_some()
}

fn is_among(ending: &[u8], endings: &str) -> bool {
    endings.split(' ').any(|other| other.as_bytes() == ending)
}

/// Refuses the name of an archive as the directory of `--collect`.
pub fn check_directory(path: &[u8]) -> Usage<()> {
    if is_gzip(path) || split_ending(path).is_some_and(|(_, ending)| is_among(&ending, ARCHIVES)) {
        return Err(format!(
            "--collect makes a directory, and \"{}\" is the name of an archive; `--collect -` writes a tar archive to \
             standard output. For a directory of that name, end it in /",
            Escaped(path)
        ));
    }
    Ok(())
}

/// Refuses a trace the name of a format that we do not write.
pub fn check_trace(path: &[u8]) -> Usage<()> {
    let Some((_, ending)) = split_ending(without_gzip_ending(path).unwrap_or(path)) else { return Ok(()) };
    match OTHER_FORMATS.iter().find(|(endings, _)| is_among(&ending, endings)) {
        None => Ok(()),
        Some((_, advice)) => Err(format!(
            "cannot write \"{}\": a trace is not .{}, so end its name in .json or .json.gz; {advice}",
            Escaped(path),
            Escaped(&ending)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_json_or_gzip_or_is_refused() {
        let outcome = |name: &str| check_trace(name.as_bytes()).ok().map(|()| is_gzip(name.as_bytes()));
        for name in ["t.json", "trace", "run.12", "-", "/dev/null", "old.csv/t", "a.gz/t", "csv", "t.db.json"] {
            assert_eq!(outcome(name), Some(false), "{name}");
        }
        for name in ["t.json.gz", "t.gz", "T.JSON.GZ", "t.gzip"] {
            assert_eq!(outcome(name), Some(true), "{name}");
        }
        for name in ["t.pftrace", "t.CSV", "t.db", "t.json.zst", "t.csv.gz", "t.tar.gz", "t.tgz", "t.prof", "t.folded"]
        {
            assert_eq!(outcome(name), None, "{name}");
        }
    }

    #[test]
    fn a_directory_may_have_any_name_but_an_archives() {
        let names = ["-", "prof", "run.12", "old.tar/new", "out.tar/", "out.tar", "out.tar.gz", "a/OUT.ZIP"];
        let refused: Vec<_> = names.into_iter().filter(|name| check_directory(name.as_bytes()).is_err()).collect();
        assert_eq!(refused, ["out.tar", "out.tar.gz", "a/OUT.ZIP"]);
    }
}
