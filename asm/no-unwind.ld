/* Nothing unwinds in the command or the library, and these tables would be a fifth of each. */
SECTIONS
{
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table .gcc_except_table.* .comment) }
}
INSERT AFTER .text;
