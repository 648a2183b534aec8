ENTRY(entry_64)

PHDRS {
	text PT_LOAD;
	data PT_LOAD;
	notes PT_NOTE;
}

SECTIONS {
	. = 1M;
	.text : { *(.text*) *(.rodata*) } :text
	.notes : { KEEP(*(.note.pvh)) } :text :notes
	. = ALIGN(4K);
	.data : { *(.data*) } :data
	.bss : { *(.bss*) } :data
	/DISCARD/ : { *(.eh_frame) *(.note.*) }
}

tss_low = ABSOLUTE(tss) & 0xffff;
tss_high = ABSOLUTE(tss) >> 16;
divide_low = ABSOLUTE(on_divide_error) & 0xffff;
invalid_low = ABSOLUTE(on_invalid_opcode) & 0xffff;
timer_low = ABSOLUTE(on_timer) & 0xffff;
handlers_high = ABSOLUTE(on_timer) >> 16;

ASSERT(. <= 16M, "tests use the memory from 16 MiB up")
