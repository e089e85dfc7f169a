# The library's one import. It is weak, so that the library names no libc and loads beside any.
#
# char ***rocinject_environ(void): the address of the host's `environ`, or null.

    .weak environ
    .pushsection .text.rocinject_environ, "ax", @progbits
    .globl rocinject_environ
    .hidden rocinject_environ
    .type rocinject_environ, @function
rocinject_environ:
    mov rax, [rip + environ@GOTPCREL]
    ret
    .size rocinject_environ, . - rocinject_environ
    .popsection
