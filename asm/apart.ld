/* What no stock capture runs or reads. The kernel maps a program 64 KiB at a time, so among the rest it would take memory. */
SECTIONS
{
    .text.apart : {
        *(.text.*cpp_demangle* .text.*saphyr* .text.*alloc*btree* .text.*hashbrown* .text.*litemap*)
        *(.text.*gimli* .text.*zlib_rs* .text.*flate2* .text.*postcard* .text.*serde* .text.*zmij*)
        *(.text.*rocinject_profile* .text.*rocinject_report* .text.*rocinject_stacks*)
        *(.text.*rocinject_cli*record* .text.*rocinject_cli*cluster* .text.*core*flt2dec* .text.*core*5float*)
    }
}
INSERT AFTER .text;
