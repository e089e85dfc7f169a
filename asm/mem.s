# The memory routines that compiled Rust calls and a libc would supply. System V ABI.
# They are hidden, so the library neither exports them nor uses its host's.

.macro rocinject_function name
    .section .text.\name, "ax", @progbits
    .globl \name
    .hidden \name
    .type \name, @function
\name:
.endm

# Copies `size` to twice as many bytes, as a first and a last part that may overlap, and returns. `rep movsb` takes
# longer than that to start. Both parts are read before either is written, which memmove relies on.
.macro rocinject_copy_ends move, first, last, size
    \move \first, [rsi]
    \move \last, [rsi + rdx - \size]
    \move [rdi], \first
    \move [rdi + rdx - \size], \last
    ret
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
    cmp rdx, 16
    jb .Lcopy_under_16
    cmp rdx, 32
    ja .Lcopy_over_32
    rocinject_copy_ends movups, xmm0, xmm1, 16
.Lcopy_over_32:
    mov rcx, rdx
    rep movsb
    ret
.Lcopy_under_16:
    cmp rdx, 8
    jb .Lcopy_under_8
    rocinject_copy_ends mov, rcx, r8, 8
.Lcopy_under_8:
    cmp rdx, 4
    jb .Lcopy_under_4
    rocinject_copy_ends mov, ecx, r8d, 4
.Lcopy_under_4:
    cmp rdx, 2
    jb .Lcopy_under_2
    rocinject_copy_ends mov, cx, r8w, 2
.Lcopy_under_2:
    test rdx, rdx
    jz .Lcopied
    mov cl, [rsi]
    mov [rdi], cl
.Lcopied:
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
    cmp rdx, 8
    jb .Lcompare
.Lcompare_words:                    # skips the words that are equal; kernel names are long
    lea r9, [rcx + 8]
    cmp r9, rdx
    ja .Lcompare_last_word
    mov r8, [rdi + rcx]
    cmp r8, [rsi + rcx]
    jne .Lcompare
    mov rcx, r9
    jmp .Lcompare_words
.Lcompare_last_word:                # it overlaps the one before
    mov r8, [rdi + rdx - 8]
    cmp r8, [rsi + rdx - 8]
    je .Lcompared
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
