/* The runtime is one read-only piece of code that runs at any address. */
SECTIONS
{
	.text 0 : {
		HIDDEN(runtime_start = .);
		KEEP(*(.text.start))
		*(.text .text.* .rodata .rodata.*)
		HIDDEN(runtime_end = .);
	}
	.unwanted : { *(.data .data.* .bss .bss.* .got .rela.*) }
	/DISCARD/ : { *(.dynamic .dynsym .dynstr .gnu.hash .hash .eh_frame .note.* .comment) }
}
ASSERT(SIZEOF(.unwanted) == 0, "the runtime can have no variables, and no pointers in constants")
