//! What the name of a trace file promises.

use rocinject_core::buffer::text::Escaped;

use super::values::Usage;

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
    ("zst zstd xz lzma lz lz4 lzo bgz bz2 br sz z zip 7z rar tar tgz tbz2 txz tzst", "gzip is the only compression"),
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

/// Refuses the name of a format that we do not write.
pub fn check(path: &[u8]) -> Usage<()> {
    let Some((_, ending)) = split_ending(without_gzip_ending(path).unwrap_or(path)) else { return Ok(()) };
    let is_among = |endings: &str| endings.split(' ').any(|other| other.as_bytes() == ending);
    match OTHER_FORMATS.iter().find(|(endings, _)| is_among(endings)) {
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
        let outcome = |name: &str| check(name.as_bytes()).ok().map(|()| is_gzip(name.as_bytes()));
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
}
