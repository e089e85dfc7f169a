// What differs among the builds of libamdhip64.so: the version, and the code of the hook's setter.
#include "hook.h"

const int hip_version = VERSION;
hook_fn *_Atomic hip_hook;

#ifndef WITHOUT_HOOK
// These are the bytes that Debian's builds have.
__asm__(".text\n"
        ".globl hipRegisterTracerCallback\n"
        ".type hipRegisterTracerCallback, @function\n"
        "hipRegisterTracerCallback:\n"
#ifdef ODD_SETTER
        "nop\n"
#endif
        "endbr64\n"
        "lea hip_hook(%rip), %rax\n"
        "mov %rdi, (%rax)\n"
        "ret\n");
#endif
