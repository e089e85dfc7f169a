//! OCI containers under crun, each with a read-only root and no network.

use std::fs;
use std::process::Command;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Attacher, ROCINJECT, copy_libraries, line, sh};
use crate::support::{Host, Rocm, wait_until};

const CRUN: &str = "crun --root /run/crun --cgroup-manager=disabled";
/// The test tool, inside an [`App`].
pub const TOOL: &str = "/opt/rocm/lib/standin/libtest-tool.so";

#[derive(Clone)]
pub struct Container {
    pub root: String,
    pub config: Value,
}

impl Container {
    /// An empty root, a PID namespace of its own, and no capability.
    pub fn new(uid: u32) -> Self {
        let root = format!("/run/{}", fresh_name());
        fs::create_dir(&root).unwrap();
        let config = json!({
            "ociVersion": "1.0.2",
            "root": {"path": root, "readonly": true},
            "process": {
                "user": {"uid": uid, "gid": uid}, "cwd": "/", "env": [], "noNewPrivileges": true, "capabilities": {},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            ],
            "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "network"}, {"type": "ipc"}]},
        });
        Self { root, config }
    }

    /// Puts CAP_SYS_PTRACE in the sets that Docker and Kubernetes put an added capability in.
    pub fn granted(self) -> Self {
        self.ptrace_in(&["bounding", "permitted", "effective"])
    }

    /// Also lets a user other than root keep it.
    pub fn ambient(self) -> Self {
        self.granted().ptrace_in(&["inheritable", "ambient"])
    }

    fn ptrace_in(mut self, sets: &[&str]) -> Self {
        for set in sets {
            self.config["process"]["capabilities"][set] = json!(["CAP_SYS_PTRACE"]);
        }
        self
    }

    /// Mounts a directory that anyone can write. Containers that name the same one share it.
    pub fn volume(mut self, name: &str, destination: &str) -> Self {
        let source = format!("/run/{name}");
        sh("mkdir -p -m 1777 \"$1\"", &[&source]);
        let mount = json!({"destination": destination, "type": "bind", "source": source, "options": ["bind"]});
        self.config["mounts"].as_array_mut().unwrap().push(mount);
        self
    }

    /// Copies a file of ours to `destination` in the root.
    pub fn holding(self, file: &str, destination: &str) -> Self {
        sh("install -D \"$1\" \"$2\"", &[file, &format!("{}{destination}", self.root)]);
        self
    }

    pub fn joining(mut self, app: &App) -> Self {
        self.config["linux"]["namespaces"][0]["path"] = json!(format!("/proc/{}/ns/pid", app.outer_pid));
        self
    }

    /// Runs these words in a new container of this kind.
    pub fn run(&self, words: &str) -> Command {
        self.run_as(&fresh_name(), words)
    }

    fn run_as(&self, name: &str, words: &str) -> Command {
        // crun refuses a mix of cgroup v1 and v2, even when told to leave cgroups alone.
        static HIDE_CGROUPS: Once = Once::new();
        HIDE_CGROUPS.call_once(|| drop(sh("mount -t tmpfs none /sys/fs/cgroup", &[])));
        let mut config = self.config.clone();
        config["process"]["args"] = words.split_whitespace().collect();
        fs::create_dir(format!("/run/{name}")).unwrap();
        fs::write(format!("/run/{name}/config.json"), config.to_string()).unwrap();
        line(&format!("{CRUN} run --pid-file /run/{name}/pid --bundle /run/{name} {name}"))
    }

    /// Installs ROCm in `/opt/rocm`, and leaves its libc to the caller.
    pub fn with_rocm(mut self, rocm: &Rocm) -> Self {
        rocm.copy_to(format!("{}/opt/rocm", self.root));
        self.config["process"]["env"] = json!(["ROCP_TOOL_ATTACH=1", "RANK=3"]);
        self
    }

    /// Starts the host as PID 1.
    #[track_caller]
    pub fn start(self) -> App {
        self.start_program("/opt/rocm/bin/host")
    }

    /// These are then its only variables.
    pub fn with_variables(mut self, variables: &[&str]) -> Self {
        self.config["process"]["env"] = json!(variables);
        self
    }

    #[track_caller]
    pub fn start_program(self, program: &str) -> App {
        let name = fresh_name();
        let host = Host::start(&mut self.run_as(&name, program));
        let pid = || fs::read_to_string(format!("/run/{name}/pid")).ok()?.parse().ok();
        wait_until("crun has written the PID", || pid().is_some());
        App { host, outer_pid: pid().unwrap(), root: self.root, name }
    }
}

impl Attacher for Container {
    fn command(&self, arguments: &str) -> Command {
        self.run(&format!("/rocinject {arguments}"))
    }
}

/// A running container with the host in it, as rank 3.
pub struct App {
    pub host: Host,
    pub outer_pid: u32,
    pub root: String,
    pub name: String,
}

impl App {
    /// The container of a typical pod: uid 1000, this machine's libc, and nowhere to write.
    pub fn container(rocm: &Rocm) -> Container {
        let container = Container::new(1000).with_rocm(rocm);
        copy_libraries(&rocm.path("bin/host"), &container.root);
        container
    }

    /// Shares only the PID namespace, and holds nothing but the binary.
    pub fn neighbour(&self, uid: u32) -> Container {
        Container::new(uid).holding(ROCINJECT, "/rocinject").joining(self)
    }

    /// The most restricted neighbour that can attach.
    pub fn sidecar(&self) -> Container {
        self.neighbour(2000).ambient()
    }

    /// The words that run a binary inside it as its user, as `docker exec -u` does.
    pub fn exec(&self) -> String {
        format!("{CRUN} exec --user 1000:1000 {}", self.name)
    }
}

fn fresh_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("container-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}
