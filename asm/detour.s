# What the agent puts in place of a function for the length of a call. System V ABI.
#
# Entry N calls the agent with N and the place of the sixth argument, and then jumps to the function that this
# returns. The return address is the caller's: `dlsym` goes by that address, and `vfork` returns to it twice.

    .pushsection .text.rocinject_detours, "ax", @progbits
    .globl rocinject_detours
    .hidden rocinject_detours
    .balign {SIZE}
rocinject_detours:
    .set rocinject_detour_number, 0
    .rept {COUNT}
    .balign {SIZE}
    endbr64
    mov r11d, offset rocinject_detour_number
    jmp .Ldetour
    .set rocinject_detour_number, rocinject_detour_number + 1
    .endr

.Ldetour:
    push rdi
    push rsi
    push rdx
    push rcx
    push r8
    push r9
    push rax                        # aligns the stack
    mov edi, r11d
    lea rsi, [rsp + 8]
    call {BEFORE}
    mov r11, rax
    pop rax
    pop r9
    pop r8
    pop rcx
    pop rdx
    pop rsi
    pop rdi
    jmp r11

    .popsection
