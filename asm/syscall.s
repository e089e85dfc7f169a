# The system call trampoline for our own process, for the calls that rustix lacks.
#
# isize rocinject_syscall(usize number, const usize arguments[6])
#   in:  rdi = number, rsi = arguments
#   out: rax = result, or -errno

    .pushsection .text.rocinject_syscall, "ax", @progbits
    .globl rocinject_syscall
    .hidden rocinject_syscall
    .type rocinject_syscall, @function
rocinject_syscall:
    mov rax, rdi
    mov rdi, [rsi]
    mov rdx, [rsi + 16]
    mov r10, [rsi + 24]             # not rcx, which `syscall` overwrites
    mov r8, [rsi + 32]
    mov r9, [rsi + 40]
    mov rsi, [rsi + 8]
    syscall
    ret
    .size rocinject_syscall, . - rocinject_syscall
    .popsection
