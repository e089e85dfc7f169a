# Save and restore everything that ptrace holds of a stopped thread.
#
# isize rocinject_save_thread(pid_t tid, Transfer *transfer)
# isize rocinject_restore_thread(pid_t tid, Transfer *transfer)
#   in:  rdi = tid, rsi = transfer (see src/core/sys/ptrace.rs)
#   out: rax = 0, or -errno of the first request that failed
#
# Saving leaves the true size of each register set in its iovec. Restoring hands the same iovecs
# back, because the kernel takes the vector state only at exactly that size.

# ptrace(request, rsi, address, r8 + field). Only rax, rcx and r11 change across `syscall`.
.macro rocinject_ptrace request, address, field, failed
    mov edi, \request
    mov edx, \address
    lea r10, [r8 + \field]
    mov eax, {NR_PTRACE}
    syscall
    test rax, rax
    js \failed
.endm

    .pushsection .text.rocinject_registers, "ax", @progbits

    .globl rocinject_save_thread
    .hidden rocinject_save_thread
    .type rocinject_save_thread, @function
rocinject_save_thread:
    mov r8, rsi
    mov esi, edi
    rocinject_ptrace {GETREGSET}, {NT_PRSTATUS}, {GENERAL}, .Lsaved
    rocinject_ptrace {GETREGSET}, {NT_X86_XSTATE}, {VECTOR}, .Lsaved
    # This is the permanent mask, even inside ppoll or sigsuspend.
    rocinject_ptrace {GETSIGMASK}, {MASK_SIZE}, {MASK}, .Lsaved
.Lsaved:
    ret
    .size rocinject_save_thread, . - rocinject_save_thread

    .globl rocinject_restore_thread
    .hidden rocinject_restore_thread
    .type rocinject_restore_thread, @function
rocinject_restore_thread:
    mov r8, rsi
    mov esi, edi
    rocinject_ptrace {SETREGSET}, {NT_X86_XSTATE}, {VECTOR}, .Lrestored
    rocinject_ptrace {SETSIGMASK}, {MASK_SIZE}, {MASK}, .Lrestored
    # Last: until rip leaves the stub, the thread can still restore itself if we die.
    rocinject_ptrace {SETREGSET}, {NT_PRSTATUS}, {GENERAL}, .Lrestored
.Lrestored:
    ret
    .size rocinject_restore_thread, . - rocinject_restore_thread

    .popsection
