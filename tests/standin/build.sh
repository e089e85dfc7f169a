#!/bin/sh
# Builds the stand-in ROCm: build.sh DIR [current|7.2|7.0]. Honours CC, CFLAGS and LDFLAGS.
set -eu

usage() {
    echo "usage: $0 DIR [current|7.2|7.0]" >&2
    exit 2
}

[ $# -ge 1 ] || usage
out=$1
variant=${2:-current}
case $variant in
current) register=0.6.0 sdk=1.3.2 define= ;;
7.2) register=0.6.0 sdk=1.1.0 define=-DWITHOUT_THREAD ;;
7.0) register=0.5.0 sdk=1.0.0 define=-DWITHOUT_ATTACH ;;
*) usage ;;
esac
src=$(dirname "$0")
lib=$out/lib
mkdir -p "$out/bin" "$lib/rocprofiler-sdk" "$lib/standin"
common=$out/common.o hip=$out/hip.o script=$out/versions
trap 'rm -f "$common" "$hip" "$script"' EXIT

# The variables hold several words each.
# shellcheck disable=SC2086
compile() {
    ${CC:-cc} -std=gnu11 -D_GNU_SOURCE -O1 -Wall -Wextra -Werror -fPIC -fvisibility=hidden \
        -pthread $define ${CFLAGS:-} "$@"
}

# shellcheck disable=SC2086
link() {
    compile "$@" "$common" -Wl,--enable-new-dtags ${LDFLAGS:-} -ldl
}

# library PATH VERSION ARGUMENT...: builds PATH.VERSION and the two usual links to it.
library() {
    path=$1 version=$2
    shift 2
    name=${path##*/} major=${version%%.*}
    link -shared -o "$path.$version" "-Wl,-soname,$name.$major" "$@"
    ln -sf "$name.$version" "$path.$major"
    ln -sf "$name.$major" "$path"
}

compile -c -o "$common" "$src/common.c"
library "$lib/librocprofiler-register.so" $register "$src/register.c"
[ "$variant" = 7.0 ] || library "$lib/librocprofiler-sdk-attach.so" $sdk "$src/helper.c"
library "$lib/libhsa-runtime64.so" 1.21.0 "$src/hsa.c"
library "$lib/librocprofiler-sdk.so" $sdk "$src"/sdk*.c
library "$lib/rocprofiler-sdk/librocprofiler-sdk-tool.so" $sdk "$src"/stock_*.c \
    -L"$lib" -lrocprofiler-sdk "-Wl,-rpath,\$ORIGIN:\$ORIGIN/.."
link -shared -o "$lib/standin/libnoop-tool.so" "$src/noop_tool.c"
link -shared -o "$lib/standin/libtest-tool.so" "$src/test_tool.c"

compile -r -o "$hip" "$src/hip.c" "$src/hip_hook.c"

# with_hip VERSION NEWEST_SYMBOL_VERSION COMMAND...: runs the command with the parts of that HIP.
with_hip() {
    number=$1
    echo "hip_$2 { global: hipApiName; };" >"$script"
    shift 2
    "$@" "-DVERSION=$number" "$hip" "$src/hip_version.c" "-Wl,--version-script=$script" \
        -L"$lib" -lrocprofiler-register "-Wl,-rpath,\$ORIGIN:\$ORIGIN/../.."
}

# other_hip NAME VERSION NEWEST_SYMBOL_VERSION [FLAG]: a HIP for LD_LIBRARY_PATH to name.
other_hip() {
    mkdir -p "$lib/standin/hip-$1"
    with_hip "$2" "$3" link -shared -o "$lib/standin/hip-$1/libamdhip64.so.7" \
        -Wl,-soname,libamdhip64.so ${4:+"$4"}
}

with_hip 71500000 7.14 library "$lib/libamdhip64.so" 7.0
other_hip 5.7 50731921 5.6
other_hip 6.4 60443484 6.4
other_hip 7.2.0 70226015 7.2
other_hip 8.0 80000000 8.0
other_hip odd 71500000 7.14 -DODD_SETTER
other_hip hookless 71500000 7.14 -DWITHOUT_HOOK
beside="-Wl,-rpath-link,$lib,-rpath,\$ORIGIN"
library "$lib/libroctx64.so" 4.1 -DWITH_HOOK "$src/roctx.c"
library "$lib/librocprofiler-sdk-roctx.so" $sdk "$src/roctx.c" -L"$lib" -lamdhip64 "$beside"
library "$lib/librccl.so" 1.0 "$src/rccl.c" -L"$lib" -lamdhip64 "$beside"
link -o "$out/bin/job" "$src"/job*.c "$src/tracer.c" -L"$lib" -lamdhip64 -lrccl -lrocprofiler-sdk-roctx \
    "$beside/../lib"
link -rdynamic -o "$out/bin/host" "$src"/host*.c "-Wl,-rpath,\$ORIGIN/../lib"
