//! Whether the stock tool's files are complete. It reports no failed write, and leaves no mark when it is done.

use rocinject_core::buffer::text::{Escaped, pieces, words};
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::memory::{Address, Source};
use rocinject_core::{bail, error};
use rustix::fd::OwnedFd;
use rustix::io::{self, Errno};

use super::found::Found;
use crate::ui::meter::Meter;

/// Says whether a file that is not empty ends where its format says that it must.
type Test = fn(&dyn Source, u64, &Meter) -> io::Result<bool>;

struct Format {
    name: &'static str,
    /// How the names of its files end. The first is written last, and always.
    endings: &'static str,
    is_complete: Test,
}

const FORMATS: [Format; 5] = [
    Format {
        name: "csv",
        endings: "_agent_info.csv _trace.csv _stats.csv _collection.csv _host_trap.csv _stochastic.csv",
        is_complete: |file, size, _| Ok(last_bytes(file, size)?[1] == b'\n'),
    },
    Format { name: "json", endings: "_results.json", is_complete: is_complete_json },
    Format { name: "pftrace", endings: "_results.pftrace", is_complete: is_complete_perfetto },
    // OTF2 writes this anchor after the files that it leads to.
    Format { name: "otf2", endings: "_results.otf2", is_complete: |_, _, _| Ok(true) },
    Format { name: "rocpd", endings: "_results.db", is_complete: |file, size, _| is_complete_sqlite(file, size) },
];

/// Checks each file that the stock tool wrote in `directory`, and that none of `formats` is missing.
/// Another tool's files, and those that we may not read, are taken on trust.
pub fn check(directory: &OwnedFd, files: &[Found], formats: &[u8], meter: &Meter) -> Result<()> {
    let mut is_stock = false;
    for found in files {
        let has_ending = |ending: &[u8]| found.path.ends_with(ending);
        if has_ending(b"_results.db-journal") {
            return Err(cut(found, "shows that the database was left unfinished"));
        }
        let Some(format) = FORMATS.iter().find(|format| words(format.endings.as_bytes()).any(has_ending)) else {
            continue;
        };
        is_stock = true;
        if found.size == 0 {
            return Err(cut(found, "is empty"));
        }
        match found.open(directory).and_then(|file| (format.is_complete)(&file, found.size, meter)) {
            Ok(true) | Err(Errno::ACCESS) => {}
            Ok(false) | Err(Errno::FAULT) => return Err(cut(found, "is cut short")),
            Err(errno) => bail!(System, "cannot check {}: {}", Escaped(&found.path), Reason(errno)),
        }
    }
    let is_wanted = |name: &str| pieces(formats, b" \t,;:").any(|wanted| wanted.eq_ignore_ascii_case(name.as_bytes()));
    for format in FORMATS.iter().filter(|format| is_stock && is_wanted(format.name)) {
        let last = words(format.endings.as_bytes()).next().unwrap_or_default();
        if !files.iter().any(|found| found.path.ends_with(last)) {
            bail!(Incomplete, "its {} output is not all there: no file ends in {}", format.name, Escaped(last));
        }
    }
    Ok(())
}

fn cut(found: &Found, defect: &str) -> Error {
    error!(Incomplete, "{} {defect}", Escaped(&found.path))
}

fn last_bytes(file: &dyn Source, size: u64) -> io::Result<[u8; 2]> {
    let mut last = [0; 2];
    file.read(Address(size) - 2, &mut last).map_err(|errno| if size < 2 { Errno::FAULT } else { errno })?;
    Ok(last)
}

/// Passes the file to `take` in blocks, which says where the next one starts. Returns where the last one led.
fn scan(file: &dyn Source, size: u64, meter: &Meter, mut take: impl FnMut(&[u8]) -> u64) -> io::Result<u64> {
    let (mut buffer, mut at) = (vec![0; size.min(256 << 10) as usize], 0);
    while at < size {
        let length = (size - at).min(buffer.len() as u64) as usize;
        file.read(Address(at), &mut buffer[..length])?;
        at = at.saturating_add(take(&buffer[..length]));
        meter.check()?;
    }
    Ok(at)
}

/// Whether every bracket is closed. A cut can come after any of them, so the last byte does not tell.
fn is_complete_json(file: &dyn Source, size: u64, meter: &Meter) -> io::Result<bool> {
    let (mut depth, mut in_string, mut is_escaped) = (0i64, false, false);
    scan(file, size, meter, |block| {
        for byte in block {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => in_string = !in_string,
                b'{' | b'[' if !in_string => depth += 1,
                b'}' | b']' if !in_string => depth -= 1,
                _ => {}
            }
        }
        block.len() as u64
    })?;
    Ok(depth == 0 && last_bytes(file, size)?.trim_ascii_end().ends_with(b"}"))
}

/// A trace is a row of packets, each after a tag and its length.
fn is_complete_perfetto(file: &dyn Source, size: u64, meter: &Meter) -> io::Result<bool> {
    const TAG: u8 = 0x0a;
    let mut first = [0];
    file.read(Address::NULL, &mut first)?;
    if first != [TAG] {
        return Ok(first != [0]);
    }
    let packet = |bytes: &[u8]| {
        let bytes = bytes.strip_prefix(&[TAG])?;
        let digits = &bytes[..=bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?];
        Some(1 + digits.len() + digits.iter().rev().fold(0, |length, digit| length << 7 | usize::from(digit & 0x7f)))
    };
    let end = scan(file, size, meter, |block| {
        let mut at = 0;
        while let Some(length) = block.get(at..).and_then(packet) {
            at += length;
        }
        if at == 0 { u64::MAX } else { at as u64 }
    });
    Ok(end? == size)
}

/// The header gives the size of a page and their number. It is written last, over zeros.
fn is_complete_sqlite(file: &dyn Source, size: u64) -> io::Result<bool> {
    const MAGIC: &[u8] = b"SQLite format 3\0";
    let mut header = [0; 100];
    let length = size.min(header.len() as u64) as usize;
    file.read(Address::NULL, &mut header[..length])?;
    if !header.starts_with(&MAGIC[..length.min(MAGIC.len())]) {
        return Ok(header[0] != 0);
    }
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let page = Some(number(&header[16..18])).filter(|&page| page != 1).unwrap_or(1 << 16);
    Ok(length == header.len() && size >= page * number(&header[28..32]))
}
