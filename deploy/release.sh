#!/bin/bash
# release.sh [DIR]: builds the release tarball of the commit at HEAD into DIR (default target/dist), and prints its
# path. The same commit and toolchain give the same bytes, wherever and whenever it runs.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C
umask 022

checkout=$(cd "$(dirname "$0")/.." && pwd)
out=$(realpath -m "${1:-$checkout/target/dist}")
cargo_home=$(realpath -m "${CARGO_HOME:-$HOME/.cargo}")
export CARGO_HOME=$cargo_home
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git -C "$checkout" diff --quiet HEAD || echo "warning: uncommitted changes are left out" >&2
time=$(git -C "$checkout" log -1 --format=%ct)
mkdir "$scratch/source"
git -C "$checkout" archive HEAD | tar x -C "$scratch/source"
cd "$scratch/source"

version=$(cargo pkgid --locked | sed 's/.*[#@]//')
name=rocinject-$version-x86_64-linux
root=$scratch/$name

# Panic messages name source files, so every directory that can hold one gets a fixed name.
build() {
    local registry compiler flags=("--remap-path-prefix=$PWD=.")
    cargo fetch --locked --target "$(rustc --print host-tuple)"
    for registry in "$CARGO_HOME"/registry/src/*; do
        flags+=("--remap-path-prefix=$registry=/crates")
    done
    compiler=$(rustc -vV | sed -n 's/^commit-hash: //p')
    flags+=("--remap-path-prefix=$(rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$compiler")
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") cargo build --locked --release --target-dir target
}

# put PATH COMMAND...: makes the command's output a file of the release.
put() {
    mkdir -p "$(dirname "$root/$1")"
    "${@:2}" >"$root/$1"
}

add_programs() {
    install -D target/release/rocinject "$root/bin/rocinject"
    install -D target/release/librocinject.so "$root/lib/librocinject.so"
    mkdir "$root/lib/rocprofiler-sdk"
    for suffix in so so.1; do
        ln -s librocinject.so "$root/lib/librocprofiler-sdk-rocattach.$suffix"
        ln -s ../librocinject.so "$root/lib/rocprofiler-sdk/librocprofv3-attach.$suffix"
    done
    cp -r src/capi/include "$root/include"
    put lib/pkgconfig/rocinject.pc sed "s/@VERSION@/$version/" deploy/release.pc.in
}

add_manual() {
    cargo build --locked --quiet --profile test --example manual --target-dir target/tools
    cp target/tools/debug/examples/manual target/manual
    put share/man/man1/rocinject.1 target/manual man
    put share/bash-completion/completions/rocinject target/manual bash
    put share/zsh/site-functions/_rocinject target/manual zsh
    put share/fish/vendor_completions.d/rocinject.fish target/manual fish
    mkdir -p "$root/share/doc/rocinject"
    cp -r README.md CHANGELOG.md LICENSE docs "$root/share/doc/rocinject"
}

# The crates that are linked in ask that their notices go with them.
add_notices() {
    local crate notice
    cargo tree --locked --edges normal,no-proc-macro --prefix none | awk '{ print $1 "-" substr($2, 2) }' | while read -r crate; do
        for notice in "$CARGO_HOME"/registry/src/*/"$crate"/{LICENSE,COPYRIGHT,COPYING}*; do
            put "share/doc/rocinject/licenses/$crate/${notice##*/}" cat "$notice"
        done
    done
}

build
add_programs
add_manual
add_notices

cd "$root"
find . -type f -printf '%P\0' | sort -z | xargs -0 sha256sum >"$scratch/sums"
put share/doc/rocinject/SHA256SUMS cat "$scratch/sums"
mkdir -p "$out"
cd "$out"
tar c -C "$scratch" --format=gnu --sort=name --mtime="@$time" --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX,a-s "$name" | gzip -9n >"$name.tar.gz"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$out/$name.tar.gz"
