//! The files in which the stock tool keeps the records of a long capture until the detach.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;

use rocinject_runtime::module::file_name;
use rocinject_runtime::sys::file::{self, File};
use rocinject_runtime::sys::{Result, process};

use crate::disk::{Needs, entries, path, try_writing};

struct OpenFile {
    descriptor: usize,
    /// Its entry in `/proc`, and the name that the tool knows it by.
    link: CString,
    name: CString,
}

/// A name that leads to an open file, until this is dropped.
pub struct Relinked {
    name: CString,
    _copy: File,
}

impl Drop for Relinked {
    fn drop(&mut self) {
        let _ = file::remove(&self.name);
    }
}

/// The directory that the tool has been given for its spill files, in which it makes another.
pub struct Spill<'a>(pub &'a CStr);

impl Spill<'_> {
    fn inner(&self) -> CString {
        path(&[self.0.to_bytes(), b"/.rocprofv3"])
    }

    pub fn try_writing(&self, needs: Needs) -> Result<()> {
        try_writing(&self.inner(), needs)
    }

    /// The size of the records so far.
    pub fn bytes(&self) -> u64 {
        let files = entries(&self.inner()).into_iter().filter(|file| file.to_bytes().ends_with(b".dat"));
        files.map(|file| file::size(&file).unwrap_or(0)).sum()
    }

    /// The tool writes a file through a descriptor, but reads it back by name, and aborts if that has gone. So
    /// each name that has been removed, by a user or by a forked child's exit, becomes a link to the open file.
    pub fn relink(&self) -> Result<Vec<Relinked>> {
        let lost = self.open_files().into_iter().filter(|file| file::id(&file.name) != file::id(&file.link));
        let relink = |OpenFile { descriptor, name, .. }| {
            let copy = File::copy_of(descriptor)?;
            let link = format!("/proc/self/task/{}/fd/{}", process::thread_id(), copy.number());
            // The tool may make an empty file of that name at any time, so the link takes its place in one step.
            let draft = path(&[name.to_bytes(), b".link"]);
            file::make_link(&path(&[link.as_bytes()]), &draft).and_then(|()| file::rename(&draft, &name))?;
            Ok(Relinked { name, _copy: copy })
        };
        lost.map(relink).collect()
    }

    /// For a forked child, whose descriptors lead to its parent's files.
    pub fn disconnect(&self) {
        let Ok(nothing) = File::open(c"/dev/null", file::READ_AND_WRITE) else { return };
        self.open_files().iter().for_each(|file| nothing.put_in_place_of(file.descriptor));
    }

    /// They are known by our directory's random name, which stays when those above it move or go.
    fn open_files(&self) -> Vec<OpenFile> {
        let (inner, ours) = (self.inner(), file_name(self.0.to_bytes()));
        let recognise = |link: CString| {
            let mut buffer = [0; 4096];
            let target = file::read_link(&link, &mut buffer).ok()?;
            let mut parts = target.strip_suffix(b" (deleted)").unwrap_or(target).rsplit(|&byte| byte == b'/');
            let name = parts.next().filter(|name| name.ends_with(b".dat") && parts.nth(1) == Some(ours))?;
            let descriptor = str::from_utf8(file_name(link.to_bytes())).ok()?.parse().ok()?;
            Some(OpenFile { descriptor, name: path(&[inner.to_bytes(), b"/", name]), link })
        };
        if ours.is_empty() {
            Vec::new()
        } else {
            entries(c"/proc/thread-self/fd").into_iter().filter_map(recognise).collect()
        }
    }

    /// The tool makes the directories again when it needs them.
    pub fn remove(&self) {
        for directory in [&self.inner(), self.0].into_iter().filter(|_| !self.0.is_empty()) {
            if file::remove_directory(directory).is_err() {
                for file in entries(directory) {
                    let _ = file::remove(&file);
                }
                let _ = file::remove_directory(directory);
            }
        }
    }
}
