//! RCCL's calls, and the GOT entries through which they are seen.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use elf::ElfBytes;
use elf::endian::LittleEndian;

use crate::record::{Job, Way, column, stop};
use crate::support::{Rocm, Snapshot};

/// The job's GOT entries for functions, and the protection of its mappings.
fn got(job: &Job) -> (Vec<u8>, Vec<String>) {
    let path = fs::read_link(format!("/proc/{}/exe", job.pid())).unwrap();
    let file = fs::read(&path).unwrap();
    let elf = ElfBytes::<LittleEndian>::minimal_parse(&file).unwrap();
    let section = [".got.plt", ".got"].into_iter().find_map(|name| elf.section_header_by_name(name).unwrap()).unwrap();
    let mut maps = Snapshot::of(job.pid()).maps;
    maps.retain(|line| line.ends_with(path.to_str().unwrap()));
    let base = u64::from_str_radix(maps[0].split('-').next().unwrap(), 16).unwrap();
    let mut entries = vec![0; section.sh_size as usize];
    File::open(format!("/proc/{}/mem", job.pid()))
        .unwrap()
        .read_exact_at(&mut entries, base + section.sh_addr)
        .unwrap();
    (entries, maps)
}

#[test]
fn each_collective_is_counted_and_the_got_is_put_back_whether_it_is_lazy_or_read_only() {
    for rocm in [Rocm::current(), Rocm::build("current", &[("LDFLAGS", "-Wl,-z,now,-z,relro")])] {
        let mut job = Job::of(&mut Way::Late.command(&rocm.path("bin/job")));
        // This binds every entry that the window will use, but for that of the broadcast.
        job.ask("work 1");
        job.ask("broadcast 0");
        let before = got(&job);
        let recorder = job.recorder(&["--json", "-o", "/dev/null"]);
        job.ask("work 2");
        job.ask("broadcast 3");
        assert_ne!(got(&job).0, before.0);
        let report = crate::record::only(&stop(recorder).succeeds());
        let calls = column(&report, "calls", "count");
        assert_eq!([calls["ncclAllReduce"], calls["ncclBroadcast"]], [2, 3]);
        job.wait_for_the_recorders_thread_to_end();
        assert_eq!(got(&job), before);
        job.ask("broadcast 1");
        job.ends_well();
    }
}
