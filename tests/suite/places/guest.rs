//! A guest on Debian 11's kernel, for what would change the whole machine.

use super::{FIXTURES, copy_libraries, line, locate, sh};
use crate::support::{Launch, Process};

pub const KERNEL: &str = "/var/cache/rocinject/vmlinuz";
/// What is put here is its root.
pub const ROOT: &str = "/run/guest";

/// Puts these programs of ours in its `/usr/bin`.
pub fn add_programs(names: &[&str]) {
    for program in names.iter().map(|name| locate(name).unwrap()) {
        sh("mkdir -p \"$2/usr/bin\" && cp \"$1\" \"$2/usr/bin\"", &[&program, ROOT]);
        copy_libraries(&program, ROOT);
    }
}

/// Gives its console, where a shell runs each line.
pub fn boot(megabytes: u32, processors: u32) -> Process {
    let pack =
        "cd \"$1\" && mkdir -p bin dev proc && install \"$2/init.sh\" init && cp \"$3\" bin && ln -s busybox bin/sh
        find . | cpio --create --format=newc --quiet >/run/initrd";
    sh(pack, &[ROOT, FIXTURES, &locate("busybox").unwrap()]);
    let mut qemu = line(&format!(
        "qemu-system-x86_64 -accel tcg -cpu max -m {megabytes} -smp {processors} -nodefaults -display none -serial stdio -no-reboot \
         -kernel {KERNEL} -initrd /run/initrd"
    ));
    let mut console =
        qemu.args(["-append", "console=ttyS0 loglevel=1 panic=-1 no_timer_check mitigations=off"]).start();
    console.expect("booted");
    console
}
