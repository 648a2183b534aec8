ENTRY(header)

PHDRS {
	text PT_LOAD;
	data PT_LOAD;
}

SECTIONS {
	. = 2048M + 2M;
	.text : { KEEP(*(.text.header)) *(.text*) *(.rodata*) } :text
	. = ALIGN(4K);
	.data : { *(.data*) } :data
	.bss : { *(.bss*) } :data
	/DISCARD/ : { *(.eh_frame) *(.note.*) }
}

image_size = ABSOLUTE(.) - ABSOLUTE(header);

ASSERT(. <= 2048M + 16M, "tests use the memory from 16 MiB up")
