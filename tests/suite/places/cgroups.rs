//! The documented commands under Slurm's cgroup v2 plugins, in a guest: they need the root of the cgroup tree.

use std::fs;

use super::guest::{KERNEL, ROOT, add_programs, boot};
use super::how_to::{Place, assert_captured, blocks};
use super::job::SLURM;
use super::{FIXTURES, ROCINJECT, sh, staged};
use crate::support::{DEADLINE, Rocm};

#[test]
#[ignore = "boots Slurm in QEMU"]
fn the_documented_commands_work_where_slurm_confines_each_step() {
    staged(&[&SLURM[..], &["qemu-system-x86_64", KERNEL, "busybox", "cpio"]].concat(), || {
        Rocm::current().copy_to(format!("{ROOT}/rocm"));
        add_programs(&["slurmctld", "slurmd", "slurmstepd", "srun", "salloc", "sinfo", "squeue", "scontrol", "munged"]);
        add_programs(&["dash", "ip", "mount", "unshare", "setpriv"]);
        let files = r#"cd "$1"; mkdir -p etc sys tmp blocks run/slurm run/local usr/sbin; chmod 1777 tmp
            cp "$2" usr/bin; cp "$3/cluster.sh" "$3/confined.sh" .; cp /etc/passwd /etc/group etc; : >etc/hosts
            ln -s ../bin/slurmstepd usr/sbin; plugins=$(echo /usr/lib/*/slurm-wlm); cp -r --parents "$plugins" .
            ldd "$plugins"/auth_munge.so "$plugins"/cgroup_v2.so "$plugins"/task_cgroup.so "$plugins"/hash_*.so |
                awk '/=> \// { print $3 }' | sort -u | xargs cp -L --parents -t ."#;
        sh(files, &[ROOT, ROCINJECT, FIXTURES]);
        let blocks = blocks(Place::Cluster);
        for (index, block) in blocks.iter().enumerate() {
            fs::write(format!("{ROOT}/blocks/{index}"), block).unwrap();
        }
        let mut console = boot(768, 2);
        console.send("/usr/bin/dash /confined.sh");
        for block in blocks {
            let group: String = console.expect("group").value();
            assert!(group.starts_with("0::/") && group.contains("/job_42/step_"), "{group}");
            // Both processors are emulated, and a block may run several commands.
            let ending: String = console.expect_within(3 * DEADLINE, "status").value();
            assert!(ending.starts_with("0 "), "{block}\n{ending}");
            assert_captured(&block, &ending);
            assert!(!block.contains(" record ") || ending.contains("COLLECTIVES"), "{block}\n{ending}");
        }
    });
}
