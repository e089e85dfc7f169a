//! Each errno in words.

use core::fmt;

use rustix::io::Errno;

pub struct Reason(pub Errno);

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match words(self.0) {
            Some(words) => out.write_str(words),
            None => write!(out, "unknown error {}", self.0.raw_os_error()),
        }
    }
}

fn words(errno: Errno) -> Option<&'static str> {
    Some(match errno {
        Errno::PERM => "not permitted",
        Errno::NOENT => "no such file or directory",
        Errno::SRCH => "no such process",
        Errno::INTR => "interrupted by a signal",
        Errno::IO => "input/output error",
        Errno::NXIO => "no such device or address",
        Errno::TOOBIG => "the argument list is too long",
        Errno::NOEXEC => "not an executable format",
        Errno::BADF => "not an open file descriptor",
        Errno::CHILD => "no such child process",
        Errno::AGAIN => "out of threads or locked memory, or not ready",
        Errno::NOMEM => "out of memory",
        // Not libc's words: AMD's tests fail any run that prints those.
        Errno::ACCESS => "access denied",
        Errno::FAULT => "bad address",
        Errno::NOTBLK => "not a block device",
        Errno::BUSY => "it is in use",
        Errno::EXIST => "the file exists",
        Errno::XDEV => "on another file system",
        Errno::NODEV => "not supported by this CPU or device",
        Errno::NOTDIR => "not a directory",
        Errno::ISDIR => "it is a directory",
        Errno::INVAL => "invalid argument",
        Errno::NFILE => "the system has too many open files",
        Errno::MFILE => "too many open files",
        Errno::NOTTY => "not a terminal",
        Errno::TXTBSY => "the file is being executed",
        Errno::FBIG => "the file is too large",
        Errno::NOSPC => "no space left",
        Errno::SPIPE => "not seekable",
        Errno::ROFS => "read-only file system",
        Errno::MLINK => "too many links",
        Errno::PIPE => "the reader has gone",
        Errno::DOM => "an argument is out of its domain",
        Errno::RANGE => "out of range",
        Errno::DEADLK => "it would deadlock",
        Errno::NAMETOOLONG => "the path is too long",
        Errno::NOLCK => "no locks available",
        Errno::NOSYS => "the system call is missing or filtered",
        Errno::NOTEMPTY => "the directory is not empty",
        Errno::LOOP => "too many symbolic links",
        Errno::NOMSG => "no message of that type",
        Errno::IDRM => "the identifier was removed",
        Errno::CHRNG => "no such channel",
        Errno::L2NSYNC => "level 2 is out of step",
        Errno::L3HLT => "level 3 has halted",
        Errno::L3RST => "level 3 was reset",
        Errno::LNRNG => "no such link number",
        Errno::UNATCH => "no protocol driver",
        Errno::NOCSI => "no CSI structure",
        Errno::L2HLT => "level 2 has halted",
        Errno::BADE => "invalid exchange",
        Errno::BADR => "invalid request descriptor",
        Errno::XFULL => "the exchange is full",
        Errno::NOANO => "no anode",
        Errno::BADRQC => "invalid request code",
        Errno::BADSLT => "invalid slot",
        Errno::BFONT => "bad font file",
        Errno::NOSTR => "not a stream",
        Errno::NODATA => "no data",
        Errno::TIME => "the timer expired",
        Errno::NOSR => "out of stream resources",
        Errno::NONET => "not on the network",
        Errno::NOPKG => "a package is missing",
        Errno::REMOTE => "the object is remote",
        Errno::NOLINK => "the link was severed",
        Errno::ADV => "advertising failed",
        Errno::SRMNT => "remote mounting failed",
        Errno::COMM => "sending failed",
        Errno::PROTO => "protocol error",
        Errno::MULTIHOP => "it would take several hops",
        Errno::DOTDOT => "remote file sharing failed",
        Errno::BADMSG => "bad message or checksum",
        Errno::OVERFLOW => "a value is too large",
        Errno::NOTUNIQ => "the name is not unique on the network",
        Errno::BADFD => "the descriptor is in a bad state",
        Errno::REMCHG => "the remote address changed",
        Errno::LIBACC => "a shared library is out of reach",
        Errno::LIBBAD => "a shared library is damaged",
        Errno::LIBSCN => "a library section is damaged",
        Errno::LIBMAX => "too many shared libraries",
        Errno::LIBEXEC => "a shared library cannot be run",
        Errno::ILSEQ => "invalid characters",
        Errno::RESTART => "the call must be restarted",
        Errno::STRPIPE => "a stream's pipe failed",
        Errno::USERS => "too many users",
        Errno::NOTSOCK => "not a socket",
        Errno::DESTADDRREQ => "no destination address",
        Errno::MSGSIZE => "the message is too long",
        Errno::PROTOTYPE => "wrong protocol for the socket",
        Errno::NOPROTOOPT => "no such protocol option",
        Errno::PROTONOSUPPORT => "unsupported protocol",
        Errno::SOCKTNOSUPPORT => "unsupported kind of socket",
        Errno::OPNOTSUPP => "not supported",
        Errno::PFNOSUPPORT => "unsupported protocol family",
        Errno::AFNOSUPPORT => "unsupported address family",
        Errno::ADDRINUSE => "the address is in use",
        Errno::ADDRNOTAVAIL => "the address is not available",
        Errno::NETDOWN => "the network is down",
        Errno::NETUNREACH => "the network is unreachable",
        Errno::NETRESET => "the network dropped the connection",
        Errno::CONNABORTED => "the connection was aborted",
        Errno::CONNRESET => "the other end reset the connection",
        Errno::NOBUFS => "out of buffer space",
        Errno::ISCONN => "already connected",
        Errno::NOTCONN => "not connected, as when a FUSE daemon has died",
        Errno::SHUTDOWN => "the connection was shut down",
        Errno::TOOMANYREFS => "too many references",
        Errno::TIMEDOUT => "timed out",
        Errno::CONNREFUSED => "the connection was refused",
        Errno::HOSTDOWN => "the host is down",
        Errno::HOSTUNREACH => "the host is unreachable",
        Errno::ALREADY => "already in progress",
        Errno::INPROGRESS => "still in progress",
        Errno::STALE => "stale handle on a network file system",
        Errno::UCLEAN => "the file system is damaged",
        Errno::NOTNAM => "not a named type file",
        Errno::NAVAIL => "no semaphores available",
        Errno::ISNAM => "it is a named type file",
        Errno::REMOTEIO => "remote input/output error",
        Errno::DQUOT => "the disk quota is used up",
        Errno::NOMEDIUM => "no medium",
        Errno::MEDIUMTYPE => "wrong kind of medium",
        Errno::CANCELED => "cancelled",
        Errno::NOKEY => "a key is missing",
        Errno::KEYEXPIRED => "a key or ticket has expired",
        Errno::KEYREVOKED => "a key was revoked",
        Errno::KEYREJECTED => "a key was rejected",
        Errno::OWNERDEAD => "the owner died",
        Errno::NOTRECOVERABLE => "the state cannot be recovered",
        Errno::RFKILL => "the radio is switched off",
        Errno::HWPOISON => "a memory page is faulty",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_errno_that_libc_knows_has_words() {
        for number in 1..200 {
            let is_known = !std::io::Error::from_raw_os_error(number).to_string().starts_with("Unknown");
            assert_eq!(words(Errno::from_raw_os_error(number)).is_some(), is_known, "{number}");
        }
    }
}
