// The two ROCTx libraries. libroctx64.so has a hook; the SDK's has none, and tells only the SDK.
#include "abi.h"
#include "hip.h"
#include "hook.h"
#include "tracing.h"

#ifdef WITH_HOOK
hook_fn *_Atomic roctx_hook;

// These are the bytes that Debian's builds have.
__asm__(".text\n"
        ".globl roctxRegisterTracerCallback\n"
        ".type roctxRegisterTracerCallback, @function\n"
        "roctxRegisterTracerCallback:\n"
        "mov %rdi, roctx_hook(%rip)\n"
        "ret\n");

static uint64_t report(enum marker_operation operation, uintptr_t argument) {
    static _Atomic uint64_t ranges;
    // A message and an id.
    uint64_t data[2] = {0, 0};
    data[operation == RANGE_STOP] = argument;
    if (operation == RANGE_START)
        data[1] = ++ranges;
    hook_fn *hook = roctx_hook;
    if (hook)
        hook(HOOK_RANGES, operation, data);
    return data[1];
}
#else
#define report standin_roctx
#endif

EXPORT void roctxMarkA(const char *message) {
    report(MARK, (uintptr_t)message);
}

EXPORT int roctxRangePushA(const char *message) {
    return (int)report(PUSH, (uintptr_t)message);
}

EXPORT int roctxRangePop(void) {
    return (int)report(POP, 0);
}

EXPORT uint64_t roctxRangeStartA(const char *message) {
    return report(RANGE_START, (uintptr_t)message);
}

EXPORT void roctxRangeStop(uint64_t id) {
    report(RANGE_STOP, id);
}
