//! Real HIP, as `.ci/install` unpacks it. The two releases lay out a traced call differently.

use std::path::Path;

use super::{fixture, skip};

const CACHE: &str = "/var/cache/rocinject";

#[derive(Debug, Clone, Copy)]
pub enum PackagedHip {
    /// From Debian 13, with that release's loader and C library.
    V5_7,
    /// From conda-forge.
    V6_3,
}

impl PackagedHip {
    pub const ALL: [Self; 2] = [Self::V5_7, Self::V6_3];

    /// The path of `record/packaged_hip.c`, built for this HIP. `None`, after a skip, if that is not installed.
    pub fn program(self) -> Option<String> {
        let debian = format!("{CACHE}/hip-5.7/usr/lib/x86_64-linux-gnu");
        let (directory, major, version) = match self {
            Self::V5_7 => (debian.clone(), 5, 50_700_000),
            Self::V6_3 => (format!("{CACHE}/hip-6.3/lib"), 6, 60_300_000),
        };
        let hip = format!("{directory}/libamdhip64.so.{major}");
        if !Path::new(&hip).exists() {
            skip("real HIP is not installed: run .ci/install");
            return None;
        }
        let mut flags = vec![
            format!("-DHIP_VERSION={version}"),
            // conda-forge has no ROCTx, so both use Debian's.
            format!("-DROCTX=\"{debian}/libroctx64.so.4\""),
            format!("-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{directory}"),
            hip,
        ];
        flags.extend(matches!(self, Self::V5_7).then(|| format!("-Wl,--dynamic-linker,{debian}/ld-linux-x86-64.so.2")));
        Some(fixture("cc", "record/packaged_hip.c", &flags.iter().map(String::as_str).collect::<Vec<_>>()))
    }
}
