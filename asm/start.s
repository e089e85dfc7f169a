# The command's entry point. The kernel leaves argc, argv, envp and auxv at rsp.

    .pushsection .text._start, "ax", @progbits
    .globl _start
    .type _start, @function
_start:
    xor ebp, ebp                    # the outermost frame
    mov rdi, rsp                    # already a multiple of 16
    call {START}                    # never returns
    .size _start, . - _start
    .popsection
