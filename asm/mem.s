# The memory routines that compiled Rust calls and a libc would supply. System V ABI.
# They are hidden, so the library neither exports them nor uses its host's.

.macro rocinject_function name
    .section .text.\name, "ax", @progbits
    .globl \name
    .hidden \name
    .type \name, @function
\name:
.endm

    .pushsection .text

rocinject_function memmove
    mov rax, rdi
    sub rax, rsi
    cmovz rdx, rax                  # a move onto itself, as in `retain`, has nothing to do
    cmp rax, rdx
    jae memcpy                      # forwards is safe unless the destination starts in the source
    mov rax, rdi
.Lmove_down:
    mov cl, [rsi + rdx - 1]
    mov [rdi + rdx - 1], cl
    dec rdx
    jnz .Lmove_down
    ret

rocinject_function memcpy
    mov rax, rdi
    mov rcx, rdx
    rep movsb
    ret

rocinject_function memset
    mov r8, rdi
    mov eax, esi
    mov rcx, rdx
    rep stosb
    mov rax, r8
    ret

rocinject_function bcmp
    jmp memcmp

rocinject_function memcmp
    xor eax, eax
    xor ecx, ecx
.Lcompare:
    cmp rcx, rdx
    je .Lcompared
    movzx eax, byte ptr [rdi + rcx]
    movzx r8d, byte ptr [rsi + rcx]
    inc rcx
    sub eax, r8d
    jz .Lcompare
.Lcompared:
    ret

rocinject_function strlen
    or rax, -1
.Lmeasure:
    inc rax
    cmp byte ptr [rdi + rax], 0
    jne .Lmeasure
    ret

    .popsection
