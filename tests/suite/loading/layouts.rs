//! Every way in which linkers and their successors lay out an ELF file.

use std::os::unix::fs::FileExt;

use elf::ElfBytes;
use elf::abi::*;
use elf::endian::LittleEndian;
use elf::segment::ProgramHeader;

use super::*;

fn headers(path: &str, kind: u32) -> Vec<ProgramHeader> {
    let bytes = fs::read(path).unwrap();
    let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes).unwrap();
    file.segments().unwrap().iter().filter(|header| header.p_type == kind).collect()
}

fn readelf(option: &str, path: &str) -> String {
    command("readelf").args(["-W", option, path]).env("LC_ALL", "C").run().succeeds().stdout
}

/// An install that is linked with `flags`, and has been attached to.
#[track_caller]
fn attachable_when_linked_with(flags: &str) -> Rocm {
    let rocm = Rocm::build("current", &[("LDFLAGS", flags)]);
    assert_attachable(&mut rocm.host(), &rocm);
    rocm
}

/// The file in whose code the stub is.
fn holder_of_stub(host: &Host) -> String {
    let memory = fs::File::open(format!("/proc/{}/mem", host.pid())).unwrap();
    let holds_stub = |line: &&String| {
        let end = u64::from_str_radix(line.split(['-', ' ']).nth(1).unwrap(), 16).unwrap();
        let mut last = [0; 8];
        line.contains(" r-xp ") && memory.read_exact_at(&mut last, end - 8).is_ok() && last.starts_with(b"rocinje")
    };
    let maps = Snapshot::of(host.pid()).maps;
    let holders: Vec<_> = maps.iter().filter(holds_stub).collect();
    assert_eq!(holders.len(), 1, "{holders:?}");
    holders[0].rsplit(' ').next().unwrap().to_owned()
}

#[test]
#[ignore = "builds the stand-in anew"]
fn gnu_hash_and_separate_code() {
    let register = attachable_when_linked_with("-Wl,--hash-style=gnu,-z,separate-code").register();
    assert!(!readelf("-d", &register).contains("(HASH)"));
    assert_eq!(headers(&register, PT_LOAD)[0].p_flags, PF_R);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn sysv_hash_and_code_in_the_first_segment() {
    let register = attachable_when_linked_with("-Wl,--hash-style=sysv,-z,noseparate-code").register();
    assert!(!readelf("-d", &register).contains("(GNU_HASH)"));
    assert_eq!(headers(&register, PT_LOAD)[0].p_flags, PF_R | PF_X);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn segments_two_mebibytes_apart() {
    let register = attachable_when_linked_with("-Wl,-z,max-page-size=0x200000,-z,noseparate-code").register();
    assert!(headers(&register, PT_LOAD)[1].p_vaddr >= 2 << 20);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn gold() {
    if has(&["ld.gold"]) {
        assert!(readelf("-n", &attachable_when_linked_with("-fuse-ld=gold").register()).contains("gold"));
    }
}

#[test]
#[ignore = "builds the stand-in anew"]
fn lld_as_it_is_and_with_read_only_dynamic_sections() {
    if has(&["ld.lld"]) {
        let register = attachable_when_linked_with("-fuse-ld=lld").register();
        assert!(headers(&register, PT_LOAD).iter().any(|load| load.p_flags & PF_X != 0 && load.p_vaddr % 4096 != 0));
        let register = attachable_when_linked_with("-fuse-ld=lld -Wl,-z,rodynamic,-z,now").register();
        assert_eq!(headers(&register, PT_DYNAMIC)[0].p_flags, PF_R);
    }
}

#[test]
#[ignore = "builds the stand-in anew"]
fn a_link_base_other_than_zero() {
    // All ask for one address, so all but the first are moved from it.
    let register = attachable_when_linked_with("-Wl,-Ttext-segment=0x10000000").register();
    assert_eq!(headers(&register, PT_LOAD)[0].p_vaddr, 0x1000_0000);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn musl_as_it_is_and_with_a_link_base() {
    if has(&["musl-gcc"]) {
        let moved = Rocm::build("current", &[("CC", "musl-gcc"), ("LDFLAGS", "-Wl,-Ttext-segment=0x10000000")]);
        for rocm in [musl(), moved] {
            assert!(readelf("-l", &rocm.path("bin/host")).contains("ld-musl"));
            assert_attachable(&mut rocm.host(), &rocm);
        }
    }
}

#[test]
#[ignore = "builds the stand-in anew"]
fn glibc_2_17_with_a_link_base() {
    const ROOT: &str = "/var/cache/rocinject/glibc-2.17";
    if !fs::exists(ROOT).unwrap() {
        return skip("glibc 2.17 is not installed; .ci/install does that");
    }
    let compiler =
        format!("--sysroot={ROOT} -B{ROOT}/usr/lib64 -L{ROOT}/usr/lib64 -L{ROOT}/lib64 -D__NO_STRING_INLINES");
    let linker = format!("-Wl,-Ttext-segment=0x10000000,--dynamic-linker={ROOT}/lib64/ld-linux-x86-64.so.2");
    let rocm = Rocm::build("current", &[("CFLAGS", &compiler), ("LDFLAGS", &linker)]);
    let mut host = Host::start(rocm.host().env("LD_LIBRARY_PATH", format!("{ROOT}/lib64")));
    assert!(Snapshot::of(host.pid()).maps.iter().any(|line| line.ends_with("libc-2.17.so")));
    assert_profiled(&mut host, &rocm);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn no_section_headers() {
    let install = Install::current();
    for path in [install.register(), install.path("bin/host"), install.test_tool()] {
        let end = headers(&path, PT_LOAD).iter().map(|load| load.p_offset + load.p_filesz).max().unwrap();
        edit(&path, |bytes| {
            bytes.truncate(end as usize);
            // e_shoff; e_shnum and e_shstrndx.
            bytes[40..48].fill(0);
            bytes[60..64].fill(0);
        });
        assert!(readelf("-S", &path).contains("no sections"));
    }
    assert_attachable(&mut install.host(), &install);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn a_program_at_a_fixed_address() {
    let install = Install::current();
    assert!(readelf("-h", &install.relink_host(&["-no-pie"])).contains("EXEC"));
    assert_attachable(&mut install.host(), &install);
    assert_attachable(&mut started_by_its_loader(&install), &install);
}

#[test]
#[ignore = "builds the stand-in anew"]
fn libraries_and_programs_that_patchelf_has_grown() {
    if !has(&["patchelf"]) {
        return;
    }
    for flags in ["-pie", "-no-pie"] {
        let install = Install::current();
        for path in [install.register(), install.relink_host(&[flags]), install.test_tool()] {
            let before = headers(&path, PT_LOAD).len();
            command("patchelf").args(["--set-rpath", &"/long".repeat(500), &path]).run().succeeds();
            command("patchelf").args(["--add-needed", "libm.so.6", &path]).run().succeeds();
            assert!(headers(&path, PT_LOAD).len() > before);
        }
        assert_attachable(&mut install.host(), &install);
    }
}

/// Moves the program headers to the end of the file, into a new segment whose address is not its
/// offset. Newer versions of patchelf do this when the table outgrows its place.
fn move_program_headers(path: &str) {
    const SIZE: usize = 56;
    let address = headers(path, PT_LOAD).last().map(|last| last.p_vaddr + last.p_memsz).unwrap();
    let address = address.next_multiple_of(4096);
    edit(path, |bytes| {
        // As if debug information came between.
        let (count, offset) = (bytes[56], 1 << 20);
        bytes.resize(offset, 0);
        bytes.extend_from_within(64..64 + SIZE * usize::from(count));
        let (kind, size) = (u64::from(PT_LOAD) | u64::from(PF_R) << 32, SIZE as u64 * u64::from(count + 1));
        bytes.extend([kind, offset as u64, address, address, size, size, 4096].map(u64::to_le_bytes).as_flattened());
        // e_phoff and e_phnum.
        bytes[32..40].copy_from_slice(&(offset as u64).to_le_bytes());
        bytes[56] += 1;
    });
}

#[test]
#[ignore = "builds the stand-in anew"]
fn program_headers_at_the_end_of_a_library() {
    for rocm in std::iter::once(Rocm::current()).chain(has(&["musl-gcc"]).then(musl)) {
        let install = Install::of(&rocm);
        [install.register(), install.test_tool()].iter().for_each(|path| move_program_headers(path));
        assert_attachable(&mut install.host(), &install);
    }
}

fn started_by_its_loader(rocm: &Rocm) -> Command {
    let host = rocm.path("bin/host");
    let listing = readelf("-l", &host);
    let loader = listing.split_once("interpreter: ").unwrap().1.split_once(']').unwrap().0;
    wrapper(loader, &[&host, "--register", &rocm.register()])
}

#[test]
#[ignore = "builds the stand-in anew"]
fn a_program_given_to_the_loader_as_an_argument() {
    for rocm in std::iter::once(Rocm::current()).chain(has(&["musl-gcc"]).then(musl)) {
        assert_attachable(&mut started_by_its_loader(&rocm), &rocm);
    }
}

#[test]
#[ignore = "builds the stand-in anew"]
fn the_stub_goes_into_a_library_if_the_program_has_no_room() {
    let install = Install::current();
    let program = install.relink_host(&["filler.c", "-Wl,-z,separate-code"]);
    let code = headers(&program, PT_LOAD).into_iter().find(|load| load.p_flags & PF_X != 0).unwrap();
    assert!((code.p_vaddr + code.p_memsz) % 4096 >= 4000);
    let mut host = Host::start(&mut install.host());
    assert_profiled(&mut host, &install);
    let holder = holder_of_stub(&host);
    assert!(holder.contains(".so"), "{holder}");

    // The libraries that the attach loaded do not change the choice.
    assert_profiled(&mut host, &install);
    assert_eq!(holder_of_stub(&host), holder);
    host.finish().succeeds();
}
