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
common=$out/common.o
trap 'rm -f "$common"' EXIT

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
library "$lib/libamdhip64.so" 7.0 "$src/hip.c" -L"$lib" -lrocprofiler-register "-Wl,-rpath,\$ORIGIN"
link -o "$out/bin/job" "$src/job.c" -L"$lib" -lamdhip64 "-Wl,-rpath-link,$lib,-rpath,\$ORIGIN/../lib"
link -rdynamic -o "$out/bin/host" "$src"/host*.c "-Wl,-rpath,\$ORIGIN/../lib"
