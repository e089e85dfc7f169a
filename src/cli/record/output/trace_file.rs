//! The sink that writes a trace to the output, gzipped if its name says so, for as long as there is room.

use std::io::{self, ErrorKind, Write};

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::Result;
use rocinject_core::sys::clock;
use rocinject_profile::model::{Item, ProcessId, Sink};
use rocinject_profile::trace::TraceWriter;
use rocinject_profile::trace::gzip::{self, Gzip};
use rocinject_report::format::text;
use rocinject_stacks::model::Dump;
use rocinject_stacks::saved;
use rustix::fs::{SeekFrom, ftruncate, seek};
use rustix::io::Errno;

use super::file::{Output, failure};
use crate::options::output_name;
use crate::os::room::{Bound, Room, SHARE};
use crate::ui::console::Console;

pub struct TraceFile<'c> {
    writer: TraceWriter<Pieces<'c>>,
    /// The file's size when the writer was last told how much room there is.
    measured_at: Option<u64>,
    has_warned: bool,
    has_left_out_dump: bool,
}

impl<'c> TraceFile<'c> {
    /// `origin` is the Unix time of the trace's zero, in nanoseconds.
    pub fn new(output: Output, origin: u64, console: &'c Console) -> Self {
        let gzip = output_name::is_gzip(&output.path).then(Gzip::default);
        let room = Room::of(&output.file);
        let pieces = Pieces { output, console, gzip, room, size: 0, marks: Vec::new(), failure: None };
        Self {
            writer: TraceWriter::new(pieces, origin),
            measured_at: None,
            has_warned: false,
            has_left_out_dump: false,
        }
    }

    /// Whether it takes no more items.
    pub fn has_failed(&self) -> bool {
        self.writer.has_failed() || self.writer.has_stopped()
    }

    /// It belongs after the process's ending.
    pub fn add_dump(&mut self, process: ProcessId, dump: &Dump) {
        let now = clock::wall().0;
        self.measure();
        if !saved::split(dump).all(|part| self.writer.add_dump(process, now, &part))
            && !std::mem::replace(&mut self.has_left_out_dump, true)
        {
            self.writer.get_ref().console.err(format_args!("warning: not every dump fits in the trace"));
        }
    }

    /// Returns the path, which is `-` for standard output, or `None` if there was no process to write of.
    pub fn finish(mut self) -> Result<Option<Vec<u8>>> {
        if self.writer.is_empty() {
            self.writer.into_inner().output.discard();
            return Ok(None);
        }
        self.writer.flush();
        let has_stopped = self.writer.has_stopped();
        let (mut pieces, ended) = self.writer.finish();
        if ended.and_then(|()| pieces.end()).is_err() {
            return Err(failure(&pieces.output.path, pieces.failure.unwrap_or(Errno::IO)));
        }
        if has_stopped {
            let error =
                error!(TraceFailed, "{}; it is valid, but holds only the start of the window", pieces.why_full());
            return Err(error.with_remedy(match pieces.gzip {
                Some(_) => "Give -o a place with more room, or a shorter -d",
                None => "Give -o a place with more room or a name that ends in .gz, or a shorter -d",
            }));
        }
        Ok(Some(if pieces.output.is_standard_output { b"-".into() } else { pieces.output.path }))
    }

    #[cold]
    fn measure(&mut self) {
        let pieces = self.writer.get_mut();
        self.measured_at = Some(pieces.size);
        let left = pieces.room.as_mut().map_or(u64::MAX, |room| room.left(&pieces.output.file, pieces.size));
        let left = if pieces.gzip.is_some() { Gzip::text_within(left) } else { left };
        self.writer.set_room(left);
    }
}

impl Sink for TraceFile<'_> {
    #[inline]
    fn accept(&mut self, item: &Item) {
        if self.writer.has_stopped() {
            if !std::mem::replace(&mut self.has_warned, true) {
                let pieces = self.writer.get_ref();
                pieces.console.err(format_args!("warning: {}", pieces.why_full()));
            }
            return;
        }
        if self.measured_at != Some(self.writer.get_ref().size) {
            self.measure();
        }
        self.writer.accept(item);
    }
}

/// The end of a piece, to which the file can be cut back.
struct Mark {
    size: u64,
    gzip: Option<gzip::Mark>,
}

/// Takes the writer's pieces, each of which ends after a whole event.
struct Pieces<'c> {
    output: Output,
    console: &'c Console,
    gzip: Option<Gzip>,
    room: Option<Room>,
    size: u64,
    /// Each is at least a quarter further than the last, so they are few.
    marks: Vec<Mark>,
    failure: Option<Errno>,
}

impl Write for Pieces<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let bytes = match &mut self.gzip {
            Some(gzip) => gzip.piece(text),
            None => text,
        };
        let length = bytes.len() as u64;
        if let Err(errno) = self.output.write(bytes, self.console) {
            self.failure = Some(errno);
            return Err(self.make_room(errno).map_or(ErrorKind::Other, |()| ErrorKind::StorageFull).into());
        }
        self.size += length;
        if self.marks.last().is_none_or(|last| self.size >= last.size + last.size / 4) {
            self.marks.push(Mark { size: self.size, gzip: self.gzip.as_ref().map(Gzip::mark) });
        }
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pieces<'_> {
    /// A limit that could not be seen, such as a file server's quota, shows only when a write fails. The trace then
    /// gives back all but its share.
    fn make_room(&mut self, errno: Errno) -> Option<()> {
        let room = self.room.as_mut().filter(|_| self.output.is_new)?;
        room.bound = match errno {
            Errno::NOSPC => Bound::Disk,
            Errno::DQUOT => Bound::Quota,
            Errno::FBIG => Bound::FileSize,
            _ => return None,
        };
        // The mark after the first piece of events has the processes, without which the trace says nothing.
        let kept = self.marks.partition_point(|mark| mark.size <= self.size / SHARE).max(2);
        self.marks.truncate(kept);
        let mark = self.marks.pop()?;
        ftruncate(&self.output.file, mark.size).ok()?;
        self.size = seek(&self.output.file, SeekFrom::Start(mark.size)).ok()?;
        if let Some((gzip, mark)) = self.gzip.as_mut().zip(mark.gzip) {
            gzip.go_back(mark);
        }
        Some(())
    }

    fn end(&mut self) -> io::Result<()> {
        let end = self.gzip.as_ref().map(Gzip::end).unwrap_or_default();
        self.failure = self.output.write(&end, self.console).err();
        self.failure.map_or(Ok(()), |_| Err(ErrorKind::Other.into()))
    }

    fn why_full(&self) -> String {
        let reason = self.room.as_ref().map_or(Bound::Disk, |room| room.bound).reason();
        format!("the trace {} stopped after {}, {reason}", Escaped(&self.output.path), text::bytes(self.size))
    }
}
