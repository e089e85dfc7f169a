//! Links the library with nothing but itself, under the name that AMD's callers ask for.

fn main() -> std::io::Result<()> {
    let no_unwind = format!("-T{}", std::fs::canonicalize("../../asm/no-unwind.ld")?.display());
    for flag in ["-nostdlib", "-Wl,-z,defs", "-Wl,-soname,librocprofiler-sdk-rocattach.so.1", &no_unwind] {
        println!("cargo::rustc-link-arg-cdylib={flag}");
    }
    println!("cargo::rerun-if-changed=../../asm/no-unwind.ld");
    Ok(())
}
