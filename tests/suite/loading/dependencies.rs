//! The libraries that a tool needs. Each verdict is held against what the real loader then does.

use super::*;

const NAME: &str = "libdependency.so.1";
const NOT_FOUND: &str = "needs libdependency.so.1, which the target's loader will not find";
const TOO_OLD: &str = "needs NEW from libdependency.so.1";
/// The copies of the dependency, each in the directory of its name.
const OLD: u32 = 1;
const NEW: u32 = 2;

/// An install, with two copies of a dependency. Only the new one is good enough for a tool.
struct Case {
    install: Install,
    compiler: &'static str,
}

impl Case {
    fn glibc() -> Self {
        Self::of(&Rocm::current(), "cc")
    }

    fn of(rocm: &Rocm, compiler: &'static str) -> Self {
        let case = Self { install: Install::of(rocm), compiler };
        for (name, copy) in [("old", OLD), ("new", NEW)] {
            fs::write(case.path("versions"), format!("{} {{ dependency; }};", name.to_uppercase())).unwrap();
            let link = format!("-Wl,-soname,{NAME},--version-script,{}", case.path("versions"));
            compile(compiler, &case.library(name), &["-shared", "dependency.c", &format!("-DCOPY={copy}"), &link]);
        }
        case
    }

    fn path(&self, relative: &str) -> String {
        self.install.directory.path(relative)
    }

    fn library(&self, directory: &str) -> String {
        self.path(&format!("{directory}/{NAME}"))
    }

    /// Puts the new copy, changed, into another directory.
    fn variant(&self, directory: &str, change: impl FnOnce(&mut Vec<u8>)) {
        fs::create_dir(self.path(directory)).unwrap();
        fs::copy(self.library("new"), self.library(directory)).unwrap();
        edit(&self.library(directory), change);
    }

    fn tool(&self, flags: &[&str]) -> String {
        let arguments = ["-shared", "tool.c", "-DWITH_DEPENDENCY", &self.library("new")];
        compile(self.compiler, &self.path("tools/tool.so"), &[&arguments, flags].concat())
    }

    fn host(&self) -> Command {
        self.install.host()
    }

    fn library_path(&self, directories: &[&str]) -> String {
        directories.iter().map(|directory| self.path(directory)).collect::<Vec<_>>().join(":")
    }

    fn host_with_path(&self, directories: &[&str]) -> Command {
        let mut host = self.host();
        host.env("LD_LIBRARY_PATH", self.library_path(directories));
        host
    }
}

fn runpath(list: &str) -> String {
    format!("-Wl,--enable-new-dtags,-rpath,{list}")
}

fn rpath(list: &str) -> String {
    format!("-Wl,--disable-new-dtags,-rpath,{list}")
}

#[track_caller]
fn assert_unmet(host: &mut Command, tool: &str, words: &str) {
    assert_rightly_refused(host, tool, "tool_dependency", words);
}

#[test]
fn a_dependency_that_only_we_would_find() {
    let case = Case::glibc();
    let tool = case.tool(&[]);
    assert_unmet(&mut case.host(), &tool, NOT_FOUND);
    let host = Host::start(&mut case.host());
    let mut ours = rocinject(&["attach", "-p", &host.id(), "-t", &tool]);
    ours.env("LD_LIBRARY_PATH", case.path("new")).current_dir(case.path("new")).run().exits(1).stderr_has(NOT_FOUND);
}

#[test]
fn the_tools_run_path() {
    let case = Case::glibc();
    for flag in [runpath("/none:$ORIGIN/../new"), rpath("${ORIGIN}/../new/"), runpath(&case.path("new"))] {
        assert_loads(&mut case.host(), &case.tool(&[&flag]), NEW);
    }
}

#[test]
fn the_origin_is_where_the_link_to_the_tool_is() {
    let case = Case::glibc();
    let tool = case.tool(&[&runpath("$ORIGIN")]);
    std::os::unix::fs::symlink(&tool, case.path("new/tool.so")).unwrap();
    assert_loads(&mut case.host(), &case.path("new/tool.so"), NEW);
    assert_unmet(&mut case.host(), &tool, NOT_FOUND);
}

#[test]
fn the_library_path_comes_after_rpath_and_before_runpath() {
    let case = Case::glibc();
    assert_loads(&mut case.host_with_path(&["none", "new"]), &case.tool(&[&runpath("$ORIGIN/../old")]), NEW);
    assert_unmet(&mut case.host_with_path(&["old"]), &case.tool(&[&runpath("$ORIGIN/../new")]), TOO_OLD);
    assert_loads(&mut case.host_with_path(&["old"]), &case.tool(&[&rpath("$ORIGIN/../new")]), NEW);
    assert_unmet(&mut case.host_with_path(&["new"]), &case.tool(&[&rpath("$ORIGIN/../old")]), TOO_OLD);
}

#[test]
fn the_library_path_is_the_one_that_the_target_started_with() {
    let case = Case::glibc();
    let (tool, set_new) = (case.tool(&[]), format!("LD_LIBRARY_PATH={}", case.path("new")));
    // Python packages do this on import.
    assert_unmet(case.host().args(["--setenv", &set_new]), &tool, NOT_FOUND);
    assert_loads(case.host_with_path(&["new"]).args(["--setenv", "LD_LIBRARY_PATH=/none"]), &tool, NEW);
    assert_loads(case.host_with_path(&["new"]).args(["--title", "worker"]), &tool, NEW);
}

#[test]
fn a_library_path_may_name_the_working_directory_or_the_programs() {
    let case = Case::glibc();
    let tool = case.tool(&[]);
    let host_in_new = |list: &str| {
        let mut host = wrapper("env", &["-C", &case.path("new"), &case.path("bin/host")]);
        host.env("LD_LIBRARY_PATH", list);
        host
    };
    for list in ["/none:", "/none;.", "../new", "$ORIGIN/../new"] {
        assert_loads(&mut host_in_new(list), &tool, NEW);
    }
    assert_unmet(&mut host_in_new(""), &tool, NOT_FOUND);
}

#[test]
fn the_programs_rpath_serves_a_tool_without_a_runpath() {
    // This is how conda's Python finds its environment's libraries.
    let case = Case::glibc();
    case.install.relink_host(&[&rpath("$ORIGIN/../new")]);
    assert_loads(&mut case.host_with_path(&["old"]), &case.tool(&[]), NEW);
    assert_unmet(&mut case.host(), &case.tool(&[&runpath("/none")]), NOT_FOUND);
    case.install.relink_host(&[&runpath("$ORIGIN/../new")]);
    assert_unmet(&mut case.host(), &case.tool(&[]), NOT_FOUND);
}

#[test]
fn a_loaded_copy_wins_under_any_file_name() {
    let case = Case::glibc();
    let tool = case.tool(&[&rpath("$ORIGIN/../new")]);
    assert_unmet(case.host().args(["--load", &case.library("old")]), &tool, TOO_OLD);
    fs::rename(case.library("new"), case.path("renamed.so")).unwrap();
    assert_loads(case.host().args(["--load", &case.path("renamed.so")]), &tool, NEW);
}

#[test]
fn the_sdk_is_loaded_before_the_tool() {
    let case = Case::glibc();
    // A wheel has only this name, and nothing leads the loader to it.
    fs::remove_file(case.path("lib/librocprofiler-sdk.so")).unwrap();
    let tool = case.tool(&[&case.path("lib/librocprofiler-sdk.so.1"), &runpath("$ORIGIN/../new")]);
    assert_loads(&mut case.host(), &tool, NEW);
}

#[test]
fn a_library_for_another_machine_is_passed_over() {
    let case = Case::glibc();
    let tool = case.tool(&[]);
    case.variant("32-bit", |bytes| bytes[4] = 1);
    case.variant("arm", |bytes| bytes[18] = 183);
    assert_unmet(&mut case.host_with_path(&["32-bit", "arm"]), &tool, NOT_FOUND);
    assert_loads(&mut case.host_with_path(&["32-bit", "arm", "new"]), &tool, NEW);
}

#[test]
fn a_damaged_library_ends_the_search() {
    let case = Case::glibc();
    let tool = case.tool(&[]);
    case.variant("text", |bytes| bytes.fill(b'x'));
    case.variant("short", |bytes| bytes.truncate(5000));
    assert_unmet(&mut case.host_with_path(&["text", "new"]), &tool, "is not an x86_64 ELF shared library");
    assert_unmet(&mut case.host_with_path(&["short", "new"]), &tool, "is truncated");
}

#[test]
fn a_library_that_the_targets_user_may_not_read_is_passed_over() {
    let case = Case::glibc();
    let Some(mut host) = host_of_nobody(&case.install) else { return };
    let tool = case.tool(&[]);
    case.variant("private", |_| {});
    set_mode(&case.library("private"), 0o600);
    assert_unmet(host.env("LD_LIBRARY_PATH", case.path("private")), &tool, NOT_FOUND);
    assert_loads(host.env("LD_LIBRARY_PATH", case.library_path(&["private", "new"])), &tool, NEW);
}

#[test]
fn a_library_on_a_noexec_mount() {
    let case = Case::glibc();
    let mounts = format!("mount --bind -o noexec {0} {0}", case.path("new"));
    let Some(mut host) = host_with_mounts(&case.install, &mounts) else { return };
    assert_unmet(&mut host, &case.tool(&[&runpath("$ORIGIN/../new")]), "noexec");
}

#[test]
fn the_cache_is_read_in_its_own_order() {
    let case = Case::glibc();
    let (tool, root) = (case.tool(&[]), case.path(""));
    let mounts = format!("mount --bind {root} /mnt; mount --bind /mnt/cache /etc/ld.so.cache");
    let Some(mut host) = host_with_mounts(&case.install, &mounts) else { return };
    std::os::unix::fs::symlink(".", case.path("mnt")).unwrap();
    let make_cache = |format, directories| {
        fs::write(case.path("conf"), directories).unwrap();
        command("/sbin/ldconfig").args(["-X", "-r", &root, "-f/conf", "-C/cache", "-c", format]).run().succeeds();
    };
    // The second is the format of glibc before 2.32, as in RHEL 8.
    for format in ["new", "compat"] {
        make_cache(format, "/mnt/new\n/mnt/old\n");
        assert_loads(&mut host, &tool, NEW);
        make_cache(format, "/mnt/old\n/mnt/new\n");
        assert_unmet(&mut host, &tool, TOO_OLD);
    }
    fs::remove_file(case.library("old")).unwrap();
    assert_unmet(&mut host, &tool, NOT_FOUND);
}

#[test]
fn the_default_directories_do_not_include_usr_local() {
    let case = Case::glibc();
    let mounts = format!("mount --bind /dev/null /etc/ld.so.cache; mount --bind {} /usr/local/lib", case.path("new"));
    let Some(mut host) = host_with_mounts(&case.install, &mounts) else { return };
    assert_unmet(&mut host, &case.tool(&[]), NOT_FOUND);
    assert_loads(&mut host, &shared_library(&case.path("math.so"), &["tool.c", "-lm"]), 0);
}

#[test]
fn a_dependency_that_is_named_by_its_path() {
    let case = Case::glibc();
    let library = shared_library(&case.path("nameless.so"), &["dependency.c", "-DCOPY=3"]);
    let tool = shared_library(&case.path("tool.so"), &["tool.c", "-DWITH_DEPENDENCY", &library]);
    assert_loads(&mut case.host(), &tool, 3);
    fs::remove_file(&library).unwrap();
    assert_unmet(&mut case.host(), &tool, &library);
}

#[test]
fn a_tool_that_was_built_for_a_newer_glibc() {
    let case = Case::glibc();
    fs::write(case.path("versions"), "GLIBC_2.99 { dependency; };").unwrap();
    let link = format!("-Wl,-soname,libc.so.6,--version-script,{}", case.path("versions"));
    let libc = shared_library(&case.path("future.so"), &["dependency.c", "-DCOPY=0", "-nostdlib", &link]);
    let tool = shared_library(&case.path("tool.so"), &["tool.c", "-DWITH_DEPENDENCY", "-nostdlib", &libc]);
    assert_unmet(&mut case.host(), &tool, "needs GLIBC_2.99 from libc.so.6");
}

#[test]
fn a_search_that_only_the_loader_can_make_needs_force() {
    let case = Case::glibc();
    let assert_warns = |host: &mut Command, tool: &str| {
        let mut host = Host::start(host);
        super::attach_in_doubt(&host, tool).succeeds().stderr_has("warning").stderr_has(NAME);
        assert_eq!(host.expect("dependency").value::<u32>(), NEW);
    };
    let options = ["--library-path", &case.path("new"), &case.path("bin/host"), "--register", &case.install.register()];
    assert_warns(&mut wrapper("/lib64/ld-linux-x86-64.so.2", &options), &case.tool(&[]));
    for platform in ["x86_64", "haswell", "xeon_phi"] {
        case.variant(platform, |_| {});
    }
    assert_warns(&mut case.host(), &case.tool(&[&runpath("$ORIGIN/../$PLATFORM")]));
}

#[test]
fn musl_has_rules_of_its_own() {
    if !has(&["musl-gcc"]) {
        return;
    }
    let case = Case::of(&musl(), "musl-gcc");
    assert_unmet(&mut case.host(), &case.tool(&[]), NOT_FOUND);
    // It knows nothing of versions, and puts the variable before either kind of run path.
    let tool = case.tool(&[&rpath("$ORIGIN/../new")]);
    assert_loads(&mut case.host(), &tool, NEW);
    assert_loads(&mut case.host_with_path(&["old"]), &tool, OLD);
    // The program's RUNPATH serves everyone.
    fs::copy(case.library("new"), case.library("lib")).unwrap();
    assert_loads(&mut case.host(), &case.tool(&[&runpath("/none")]), NEW);
}

#[test]
fn the_sdks_own_dependencies_are_checked() {
    let case = Case::glibc();
    let sdk = fs::canonicalize(case.path("lib/librocprofiler-sdk.so")).unwrap();
    // This tool leans on the SDK to bring what both need.
    let tool = case.tool(&[]);
    case.relink_sdk("/none");
    for tool in [&tool, &case.install.noop_tool()] {
        assert_unmet(&mut case.host(), tool, &format!("its SDK {} {NOT_FOUND}", sdk.display()));
    }
    case.relink_sdk("$ORIGIN/../new");
    assert_loads(&mut case.host(), &tool, NEW);
}

#[test]
fn a_loaded_file_of_that_name_with_no_soname_may_not_count() {
    let case = Case::glibc();
    let nameless = shared_library(&case.library("nameless"), &["dependency.c", "-DCOPY=3"]);
    let host = Host::start(case.host().args(["--load", &nameless]));
    let doctor = |tool: &str| rocinject(&["doctor", "-p", &host.id(), "-t", tool]).run();
    doctor(&case.tool(&[])).exits(1).stderr_has("which the target's loader may not find");
    assert_unmet(case.host().args(["--load", &nameless]), &case.tool(&[&runpath("$ORIGIN/../old")]), TOO_OLD);
}

impl Case {
    /// A tool that has its dependency only through `middle/libmiddle.so`.
    fn indirect_tool(&self, middle_flags: &[&str], flags: &[&str]) -> String {
        let arguments = ["filler.c", "-Wl,-soname,libmiddle.so", &self.library("new")];
        let middle = shared_library(&self.path("middle/libmiddle.so"), &[&arguments, middle_flags].concat());
        shared_library(&self.path("tools/indirect.so"), &[&["tool.c", "-DWITH_DEPENDENCY", &middle], flags].concat())
    }

    /// Makes the SDK need the new copy, and look for it along `run_path`.
    fn relink_sdk(&self, run_path: &str) {
        let sdk = fs::canonicalize(self.path("lib/librocprofiler-sdk.so")).unwrap();
        let sources = [
            "../../standin/sdk.c",
            "../../standin/sdk_callbacks.c",
            "../../standin/common.c",
            "-fvisibility=hidden",
            "-pthread",
            "-ldl",
        ];
        let flags = ["-Wl,-soname,librocprofiler-sdk.so.1", &self.library("new"), &runpath(run_path)];
        shared_library(sdk.to_str().unwrap(), &[&sources[..], &flags].concat());
    }
}

#[test]
fn an_indirect_dependency_is_looked_for_along_an_rpath_but_not_a_runpath() {
    let (case, both) = (Case::glibc(), "$ORIGIN/../middle:$ORIGIN/../new");
    assert_loads(&mut case.host(), &case.indirect_tool(&[], &[&rpath(both)]), NEW);
    let tool = case.indirect_tool(&[], &[&runpath(both)]);
    assert_unmet(&mut case.host(), &tool, &format!("libmiddle.so, {NOT_FOUND}"));
}

#[test]
fn an_earlier_tool_brings_what_a_later_one_needs() {
    let case = Case::glibc();
    let first = case.indirect_tool(&[&runpath("$ORIGIN/../new")], &[&runpath("$ORIGIN/../middle")]);
    let second = case.tool(&[]);
    assert_loads(&mut case.host(), &format!("{first}:{second}"), NEW);
    assert_unmet(&mut case.host(), &format!("{second}:{first}:"), NOT_FOUND);
}

#[test]
fn a_build_for_particular_cpus_needs_force() {
    let case = Case::glibc();
    fs::create_dir_all(case.path("tuned/glibc-hwcaps")).unwrap();
    case.variant("tuned/glibc-hwcaps/x86-64-v2", |_| {});
    let mut host = Host::start(&mut case.host());
    super::attach_in_doubt(&host, &case.tool(&[&runpath("$ORIGIN/../tuned")])).succeeds().stderr_has("may not find");
    assert_eq!(host.expect("dependency").value::<u32>(), NEW);
}

/// As in a Spack view, each package has a directory of its own, and `$ORIGIN` finds the others only through the links.
#[test]
fn a_tree_of_links_is_followed_as_the_loader_follows_it() {
    let case = Case::glibc();
    case.relink_sdk("$ORIGIN");
    let tool = case.tool(&[]);
    let script = format!(
        "mkdir -p view/plugins stock; cp -a bin view; mv lib/rocprofiler-sdk stock
        cp -rs $PWD/lib view; cp -rs $PWD/stock/* $PWD/new/* view/lib; ln -s {tool} view/plugins"
    );
    command("sh").args(["-ec", &script]).current_dir(&case.install.directory).run().succeeds();
    let view = Rocm { root: case.path("view").into() };
    assert_loads(view.host().env("LD_LIBRARY_PATH", view.path("plugins")), "tool.so", NEW);
    let host = Host::start(&mut view.host());
    let capture = rocinject(&["-d", "0", "--kernel-trace", "-p", &host.id()]).current_dir(&host.directory).run();
    assert_no_warning(capture.stdout_has("_results.db"));
}
