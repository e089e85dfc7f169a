/* Code that no stock capture runs. The kernel maps a program 64 KiB at a time, so among the rest it would take memory. */
SECTIONS
{
    .text.apart : {
        *(.text.*cpp_demangle* .text.*saphyr* .text.*alloc*collections*)
        *(.text.*rocinject_cli*record* .text.*rocinject_cli*cluster*)
    }
}
INSERT AFTER .text;
