//! Environment variables: a target's, our own, and those that we send.

use rustix::io::{self, Errno};

use super::Process;
use crate::buffer::pages::{Bytes, OutOfMemory, PageVec};
use crate::buffer::text::split_once;
use crate::error;
use crate::error::Result;
use crate::memory::{Address, Source};
use crate::symbols::LinkMap;

/// `NAME=value` entries, each ended by a NUL. Of two with one name, the later counts.
#[derive(Default)]
pub struct Environment {
    block: Bytes,
    /// Where each NUL is. The checks of one attach look up a few hundred names.
    ends: PageVec<usize>,
}

impl Environment {
    pub const LIMIT: usize = 64 << 20;

    /// From the format of `/proc/<pid>/environ`.
    pub fn from_block(block: &[u8]) -> Result<Self, OutOfMemory> {
        let mut environment = Self::default();
        environment.append(&[block, b"\0"]).map(|()| environment)
    }

    /// Reads what the process's libc holds in the variable `environ`. Unlike the file in `/proc`,
    /// that follows `setenv` and survives a process title.
    pub fn live(memory: &dyn Source, environ: Address) -> io::Result<Self> {
        let mut live = Self::default();
        let Some(mut slot) = memory.pointer(environ)?.non_null() else { return Ok(live) };
        while let Some(entry) = memory.pointer(slot)?.non_null() {
            memory.append_string(entry, &mut live.block, Self::LIMIT)?;
            live.ends.push(live.block.len() - 1)?;
            slot = slot + 8;
        }
        if live.block.len() > Self::LIMIT { Err(Errno::FBIG) } else { Ok(live) }
    }

    /// False for a block that a process title has overwritten, which it does from the start.
    pub fn is_intact(&self) -> bool {
        self.block.iter().find(|&&byte| matches!(byte, 0 | b' ' | b'=')) == Some(&b'=')
    }

    pub fn try_clone(&self) -> Result<Self, OutOfMemory> {
        let mut copy = Self::default();
        copy.append(&[&self.block]).map(|()| copy)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries().filter_map(|entry| split_once(entry, b'='))
    }

    fn entries(&self) -> impl Iterator<Item = &[u8]> {
        let (block, mut start) = (&*self.block, 0);
        self.ends.iter().map(move |&end| &block[core::mem::replace(&mut start, end + 1)..end])
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.value_of(name.as_bytes())
    }

    pub fn value_of(&self, name: &[u8]) -> Option<&[u8]> {
        let has_name = |entry: &&[u8]| entry.get(name.len()) == Some(&b'=') && entry.starts_with(name);
        self.entries().filter(has_name).last().map(|entry| &entry[name.len() + 1..])
    }

    /// As [`Self::get`], but an empty value counts as none.
    pub fn get_filled(&self, name: &str) -> Option<&[u8]> {
        self.get(name).filter(|value| !value.is_empty())
    }

    /// Adds an entry without looking for an earlier one of that name.
    pub fn push(&mut self, name: &[u8], value: &[u8]) -> Result<(), OutOfMemory> {
        self.append(&[name, b"=", value, b"\0"])
    }

    /// `parts` must end with a NUL.
    fn append(&mut self, parts: &[&[u8]]) -> Result<(), OutOfMemory> {
        let known = self.block.len();
        self.block.append(parts)?;
        (known..).zip(&self.block[known..]).filter(|(_, byte)| **byte == 0).try_for_each(|(end, _)| self.ends.push(end))
    }

    pub fn set(&mut self, name: &str, value: &[u8]) -> Result<(), OutOfMemory> {
        if self.get(name).is_some() {
            *self = self.filter(&|other| other != name.as_bytes())?;
        }
        self.push(name.as_bytes(), value)
    }

    /// A copy with only the variables whose names `keep` accepts.
    pub fn filter(&self, keep: &dyn Fn(&[u8]) -> bool) -> Result<Self, OutOfMemory> {
        let mut kept = Self::default();
        for entry in self.entries().filter(|entry| split_once(entry, b'=').is_some_and(|(name, _)| keep(name))) {
            kept.block.append(&[entry, b"\0"])?;
            kept.ends.push(kept.block.len() - 1)?;
        }
        Ok(kept)
    }
}

impl Process {
    /// Its live environment, or the one that it started with if `libraries` shows no other.
    pub fn environment(&self, libraries: Option<&LinkMap>) -> Result<Environment> {
        // A program that names the variable has its own copy, which libc then uses.
        let environ = libraries.and_then(|libraries| {
            let mut modules = libraries.modules().take(1).chain(libraries.libc());
            modules.find_map(|module| {
                let image = module.image(self)?;
                image.variable("__environ").or_else(|| image.variable("environ"))
            })
        });
        let environment = match environ {
            Some(environ) => Environment::live(self, environ),
            None => self.file("environ").and_then(|block| Environment::from_block(&block).map_err(|_| Errno::NOMEM)),
        };
        environment.map_err(|errno| match errno {
            Errno::FBIG => error!(Limit, "its environment is larger than {} MiB", Environment::LIMIT >> 20),
            _ => error!(MalformedTarget, "its environment cannot be read"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_replaces_exactly_its_own_name() {
        let mut environment = Environment::from_block(b"AB=1\0A=2\0junk\0A=x=y").unwrap();
        assert_eq!(environment.get("A"), Some(&b"x=y"[..]));
        environment.set("A", b"").unwrap();
        assert!(environment.iter().eq([(&b"AB"[..], &b"1"[..]), (b"A", b"")]));
    }
}
