//! Replacing this process with another program.

use std::ffi::{CStr, CString};

use rocinject_core::buffer::text::{Escaped, contains};
use rocinject_core::error;
use rocinject_core::error::{Error, Reason};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::exec::exec;
use rustix::io::Errno;

/// Looks for the program as a shell does. Returns only if it cannot be run.
pub fn exec_program(words: &[Vec<u8>], variables: &Environment) -> Error {
    let string = |parts: &[&[u8]]| CString::new(parts.concat()).expect("the kernel gave us C strings");
    let arguments: Vec<_> = words.iter().map(|word| string(&[word])).collect();
    let entries: Vec<_> = variables.iter().map(|(name, value)| string(&[name, b"=", value])).collect();
    let [arguments, entries]: [Vec<&CStr>; 2] =
        [&arguments, &entries].map(|list| list.iter().map(AsRef::as_ref).collect());
    let program = &words[0];
    let search = variables.get("PATH").unwrap_or(b"/usr/local/bin:/usr/bin:/bin");
    let search = if contains(program, b"/") || program.is_empty() { b"" } else { search };
    let mut failure = Errno::NOENT;
    for directory in search.split(|&byte| byte == b':') {
        let path = string(&[directory, if directory.is_empty() { b"" } else { b"/" }, program]);
        // A script need not name its interpreter.
        let by_shell = || exec(c"/bin/sh", &[&[c"/bin/sh", &*path], &arguments[1..]].concat(), &entries);
        match Some(exec(&path, &arguments, &entries)).filter(|&errno| errno != Errno::NOEXEC).unwrap_or_else(by_shell) {
            Errno::NOENT | Errno::NOTDIR => {}
            Errno::ACCESS => failure = Errno::ACCESS,
            errno => {
                failure = errno;
                break;
            }
        }
    }
    error!(LaunchFailed, "cannot run \"{}\": {}", Escaped(program), Reason(failure))
}
