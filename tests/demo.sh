#!/bin/sh
# Builds rocinject and profiles a stand-in for a ROCm application. Needs only Rust and a C compiler: no GPU, no root.
set -eu

cd "$(dirname "$0")/.."
mkdir -p "${CARGO_TARGET_DIR:-target}"
target=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)

say() {
    printf '\n# %s\n' "$*"
}

show() {
    printf '$ %s\n' "$*"
    "$@"
}

say "Building rocinject, and a stand-in for ROCm that follows its rules for attaching but has no GPU."
cargo build --release --target-dir "$target"
PATH=$target/release:$PATH
work=$(mktemp -d "$target/demo.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
tests/standin/build.sh "$work/rocm"
cd "$work"

say "Starting a stand-in HIP job, with no preparation."
# Each program ends when its input closes, and so with this script.
mkfifo input output
rocm/bin/job --spin <input >output &
pid=$!
exec 3>input 4<output
read -r line <&4

say "Recording it for half a second, while it runs."
show rocinject record -p "$pid" -d 500ms -o trace.json
exec 3>&-
wait "$pid"
exec 4<&-

say "Starting another application with ROCP_TOOL_ATTACH=1, for ROCm's stock tool."
# --traceable lets us in where Yama admits only ancestors.
ROCP_TOOL_ATTACH=1 rocm/bin/host --traceable <input >output &
pid=$!
exec 3>input 4<output
read -r line <&4
echo "$line"

say "Which processes can be profiled?"
show rocinject list

say "Tracing kernels for half a second with the stock tool, while the application runs."
show rocinject -p "$pid" --kernel-trace -f csv --output-directory "$work/capture" -d 500

say "The application lives on: it answers a ping."
echo ping >&3
read -r line <&4
echo "$line"
[ "$line" = pong ]
exec 3>&-
wait "$pid"

say "The capture. With no GPU, it holds only the stand-in's placeholder."
show cat "$(find capture -name '*kernel_trace.csv')"
