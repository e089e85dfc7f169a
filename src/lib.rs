//! The core that the command and the library share.

#![no_std]
