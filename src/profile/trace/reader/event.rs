//! One element of `traceEvents`, with its members in any order.

use super::scan::{Quoted, Scanned, Scanner};

/// How many arrays and objects are around an event's members.
const DEPTH: usize = 3;

/// Times are nanoseconds from the origin.
pub struct Event<'a> {
    /// The whole of it.
    pub json: &'a [u8],
    /// 0 if it is not one letter.
    pub phase: u8,
    pub pid: Option<u64>,
    pub tid: u64,
    pub time: Option<i64>,
    pub duration: Option<u64>,
    pub id: u64,
    pub category: Quoted<'a>,
    pub name: Quoted<'a>,
    pub arguments: Arguments<'a>,
    /// Whether a member has a value that we would never write. That is no fault in another program's event.
    pub has_bad_value: bool,
}

#[derive(Default)]
pub struct Arguments<'a> {
    pub json: &'a [u8],
    pub gpu: Option<u16>,
    pub queue: Option<u32>,
    pub thread: Option<u32>,
    pub launched: Option<i64>,
    /// The true time of an event from before the origin.
    pub start: Option<i64>,
    pub correlation: u64,
    pub bytes: Option<u64>,
    pub grid: Option<[u32; 3]>,
    pub workgroup: Option<[u32; 3]>,
    pub stack: Option<u64>,
    pub is_graph: bool,
    pub is_free: bool,
    pub is_unfinished: bool,
    pub is_event_timed: bool,
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub fn blank() -> Self {
        Self {
            json: &[],
            phase: 0,
            pid: None,
            tid: 0,
            time: None,
            duration: None,
            id: 0,
            category: Quoted::EMPTY,
            name: Quoted::EMPTY,
            arguments: Arguments::default(),
            has_bad_value: false,
        }
    }

    /// Fills in a blank event.
    pub fn read(&mut self, scanner: &mut Scanner<'a>) -> Scanned<()> {
        scanner.expect(b'{')?;
        let start = scanner.position - 1;
        while let Some(key) = scanner.next_key(start)? {
            self.member(&key, scanner)?;
        }
        self.json = scanner.since(start);
        Ok(())
    }

    fn member(&mut self, key: &[u8], scanner: &mut Scanner<'a>) -> Scanned<()> {
        match key {
            b"ph" => {
                if let Some(&[phase]) = self.text(scanner)?.bytes().as_deref() {
                    self.phase = phase;
                }
            }
            b"pid" => self.pid = self.integer(scanner)?,
            b"tid" => self.tid = self.integer(scanner)?.unwrap_or(0),
            b"ts" => self.time = self.nanoseconds(scanner)?,
            b"dur" => self.duration = self.nanoseconds(scanner)?,
            b"id" => self.id = self.integer(scanner)?.unwrap_or(0),
            b"cat" => self.category = self.text(scanner)?,
            b"name" => self.name = self.text(scanner)?,
            b"args" if scanner.peek()? == b'{' => self.read_arguments(scanner)?,
            _ => drop(scanner.value(DEPTH)?),
        }
        Ok(())
    }

    fn read_arguments(&mut self, scanner: &mut Scanner<'a>) -> Scanned<()> {
        let start = scanner.position;
        scanner.expect(b'{')?;
        while let Some(key) = scanner.next_key(start)? {
            self.argument(&key, scanner)?;
        }
        self.arguments.json = scanner.since(start);
        Ok(())
    }

    fn argument(&mut self, key: &[u8], scanner: &mut Scanner<'a>) -> Scanned<()> {
        let is_true = |scanner: &mut Scanner| Ok(scanner.value(DEPTH + 1)? == b"true");
        match key {
            b"gpu" => self.arguments.gpu = self.integer(scanner)?,
            b"queue" => self.arguments.queue = self.integer(scanner)?,
            b"thread" => self.arguments.thread = self.integer(scanner)?,
            b"launched" => self.arguments.launched = self.nanoseconds(scanner)?,
            b"start" => self.arguments.start = self.nanoseconds(scanner)?,
            // A program that rounds large numbers can take one past the largest.
            b"correlation" => self.arguments.correlation = self.integer::<u128>(scanner)?.unwrap_or(0) as u64,
            b"bytes" => self.arguments.bytes = self.integer(scanner)?,
            b"grid" => self.arguments.grid = self.sizes(scanner)?,
            b"workgroup" => self.arguments.workgroup = self.sizes(scanner)?,
            b"stack" => self.arguments.stack = self.integer(scanner)?,
            b"graph" => self.arguments.is_graph = is_true(scanner)?,
            b"free" => self.arguments.is_free = is_true(scanner)?,
            b"unfinished" => self.arguments.is_unfinished = is_true(scanner)?,
            b"timed_by" => {
                self.arguments.is_event_timed = self.text(scanner)?.bytes().as_deref() == Some(b"hip_events")
            }
            _ => drop(scanner.value(DEPTH + 1)?),
        }
        Ok(())
    }

    fn text(&mut self, scanner: &mut Scanner<'a>) -> Scanned<Quoted<'a>> {
        if scanner.peek()? == b'"' {
            return scanner.string();
        }
        self.has_bad_value = true;
        scanner.value(DEPTH).map(|_| Quoted::EMPTY)
    }

    fn integer<T: TryFrom<i128>>(&mut self, scanner: &mut Scanner) -> Scanned<Option<T>> {
        scanner.number::<0>(DEPTH).map(|number| self.narrow(number))
    }

    fn nanoseconds<T: TryFrom<i128>>(&mut self, scanner: &mut Scanner) -> Scanned<Option<T>> {
        scanner.number::<3>(DEPTH).map(|number| self.narrow(number))
    }

    fn narrow<T: TryFrom<i128>>(&mut self, number: Option<i128>) -> Option<T> {
        let number = number.and_then(|number| number.try_into().ok());
        self.has_bad_value |= number.is_none();
        number
    }

    fn sizes(&mut self, scanner: &mut Scanner) -> Scanned<Option<[u32; 3]>> {
        if !scanner.accept(b'[')? {
            self.has_bad_value = true;
            return scanner.value(DEPTH + 1).map(|_| None);
        }
        let mut sizes = [0; 3];
        let mut count = 0;
        let mut has_next = !scanner.accept(b']')?;
        while has_next {
            let size = self.integer(scanner)?;
            if let Some(slot) = sizes.get_mut(count) {
                *slot = size.unwrap_or(0);
            }
            count += 1;
            has_next = scanner.has_next(b']')?;
        }
        self.has_bad_value |= count != sizes.len();
        Ok(Some(sizes))
    }
}
