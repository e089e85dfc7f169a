# The code that runs inside the target. It is copied into the padding after an executable segment,
# is position independent, and finishes correctly whether or not the tracer is still alive.
#
# These bytes are the same in format versions 1 and 2 (src/abi/slot.rs): they stay in running processes,
# and a thread may be parked in them. Any change needs a new version.
#
# The slot:     | code ... | address of the call page | magic |     (ends at a page boundary)
# The mapping:  | guard page | stack | arguments | spare page |  (the first spare page ever
#                                                                  becomes the call page)

    .pushsection .rodata.rocinject_stub, "a", @progbits
    .globl rocinject_stub
    .hidden rocinject_stub
rocinject_stub:

# The system call trampoline, where the tracer points the thread.
#   in: rax, rdi, rsi, rdx, r10, r8, r9 = an mmap call; rbp = 0
#       rsp = an rt_sigreturn frame that holds the thread's real state
.Lenter:
    syscall
.Lmapped:                           # the tracer writes the arguments and the call page here
    cmp rax, -4095
    jae .Lresume
    mov r12, rax                    # r12, r13 = what to unmap
    mov r13, rsi
    mov rbx, [rip + .Lcall_page]       # rbx = the call page
    test rbx, rbx
    jz .Lunmap
    lea rax, [r12 + r13 - {PAGE}]
    cmp rax, rbx
    jne .Lrequested
    sub r13, {PAGE}                 # the spare page has become the call page: keep it,
    mov rdi, rbx                    # and give a forked child a blank one. Should that fail,
    mov esi, {PAGE}                 # the PID in the call page still tells the two apart.
    mov edx, {MADV_WIPEONFORK}
    mov eax, {NR_MADVISE}
    syscall
.Lrequested:
    cmp [rbx + {RUNNING}], r12
    jne .Lunmap                     # the tracer died before it asked for anything

    mov rdi, r12
    mov esi, {PAGE}
    xor edx, edx                    # PROT_NONE
    mov eax, {NR_MPROTECT}
    syscall
    test eax, eax
    jnz .Lreport                    # no guard page, no call

# The call trampoline: the private stack, default FPU modes, and errno put back afterwards.
    mov r15, rsp
    mov rsp, [rbx + {STACK}]
    fninit
    ldmxcsr [rip + .Lmxcsr]
    call [rbx + {ERRNO_LOCATION}]
    mov r14, rax
    mov eax, [r14]
    push rax
    push rax                        # twice, to keep rsp a multiple of 16
    mov rdi, [rbx + {ARGUMENTS}]
    mov rsi, [rbx + {ARGUMENTS} + 8]
    mov rdx, [rbx + {ARGUMENTS} + 16]
    mov rcx, [rbx + {ARGUMENTS} + 24]
    call [rbx + {FUNCTION}]
    pop rcx
    mov [r14], ecx
    mov rsp, r15
.Lreport:
    movsxd r14, eax                 # r14 = the result, for the tracer
    mov ebp, [rbx + {SIGNAL}]       # read first: the next call may overwrite the call page
    mov [rbx + {RESULT}], r14
    and qword ptr [rbx + {RUNNING}], 0

.Lunmap:
    mov rdi, r12
    mov rsi, r13
    mov eax, {NR_MUNMAP}
    syscall
.Lunmapped:                         # a tracer that follows system calls restores the thread here
    test ebp, ebp
    jz .Lresume

# Stop for a tracer that let the call run at full speed, by raising a signal that the target
# ignores. A breakpoint would kill the target if the tracer were gone.
    mov eax, {NR_GETPID}
    syscall
    mov edi, eax
    mov eax, {NR_GETTID}
    syscall
    mov esi, eax
    mov edx, ebp
    mov eax, {NR_TGKILL}
    syscall
    xor eax, eax
    dec ebp
    bts rax, rbp
    mov [rsp - 8], rax
    mov edi, {SIG_UNBLOCK}
    lea rsi, [rsp - 8]
    xor edx, edx
    mov r10d, 8
    mov eax, {NR_RT_SIGPROCMASK}
    syscall
.Lsignalled:                        # that tracer restores the thread here

.Lresume:                           # with no tracer, the kernel restores it from the frame
    mov eax, {NR_RT_SIGRETURN}
    syscall

# void *idle(const void *setup): the start routine of a thread that only waits.
#   setup = a name of 16 bytes, then a signal mask
.Lidle:
    endbr64
    mov rbx, rdi
    mov edi, {SIG_BLOCK}
    lea rsi, [rbx + 16]
    xor edx, edx
    mov r10d, 8
    mov eax, {NR_RT_SIGPROCMASK}
    syscall
    mov edi, {PR_SET_NAME}          # named last: the name says that it is ready
    mov rsi, rbx
    mov eax, {NR_PRCTL}
    syscall
    push rdx                        # a futex word that stays zero
    mov rdi, rsp
    mov esi, {FUTEX_WAIT_PRIVATE}
    xor r10d, r10d
.Lwait:
    mov eax, {NR_FUTEX}
    syscall
    jmp .Lwait

# int store(const char *name, const void *data, size_t size): a new memfd, or -errno.
.Lstore:
    endbr64
    mov r8, rsi
    mov esi, {MFD_CLOEXEC}
    mov eax, {NR_MEMFD_CREATE}
    syscall
    test eax, eax
    js .Lstored
    mov edi, eax
    mov rsi, r8
.Lwrite:                            # int fill(int file, const void *data, size_t size): the same for an open file
    mov eax, {NR_WRITE}
    syscall
    test rax, rax
    js .Lclose
    add rsi, rax
    sub rdx, rax
    jnz .Lwrite
    mov eax, edi
.Lstored:
    ret
.Lclose:
    push rax
    mov eax, {NR_CLOSE}
    syscall
    pop rax
    ret

.Lmxcsr:
    .long 0x1f80                    # every exception masked, round to nearest

    .org rocinject_stub + {PAGE_ADDRESS_AT}, 0
.Lcall_page:
    .quad 0
    .quad {MAGIC}

# Not copied: where the labels are, in the order of `Label` in src/core/inject/stub.rs.
    .short .Lenter - rocinject_stub, .Lmapped - rocinject_stub
    .short .Lunmapped - rocinject_stub, .Lsignalled - rocinject_stub
    .short .Lidle - rocinject_stub, .Lstore - rocinject_stub, .Lwrite - rocinject_stub
    .popsection
