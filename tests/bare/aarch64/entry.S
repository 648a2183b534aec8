/* An arm64 Image that stays at EL1, with the MMU on and every address mapped to itself. */
#define GIB_SHIFT 30
#define DEVICE_GIB 2

#define MAIR 0xff00 /* kind 0 is a device, and kind 1 is cached */
#define BLOCK 0x701 /* valid, shared and accessed */
#define BLOCK_CACHED (1 << 2)
#define BLOCK_NO_CODE (3 << 53)
#define TCR (2 << 32 | 1 << 23 | 0x35 << 8 | 25) /* one table, cached, for 39 bits of address */
#define SCTLR_MMU_AND_CACHES 0x1005

	.section .text.header, "ax"
	.globl header
header:
	b entry
	.long 0
	.quad 0 /* the offset from a multiple of 2 MiB */
	.long image_size, 0
	.quad 0, 0, 0, 0
	.ascii "ARM\x64"
	.long 0

/* x0 is the device tree. */
entry:
	ldr x1, =stack_top
	mov sp, x1
	ldr x1, =vectors
	msr vbar_el1, x1
	ldr x1, =MAIR
	msr mair_el1, x1
	ldr x1, =TCR
	msr tcr_el1, x1
	ldr x1, =table
	msr ttbr0_el1, x1
	isb
	mrs x1, sctlr_el1
	mov x2, SCTLR_MMU_AND_CACHES
	orr x1, x1, x2
	msr sctlr_el1, x1
	isb
	b start_from_tree

	.text
	.balign 2048
vectors:
	.rept 16
	.balign 128
	b on_exception
	.endr

	.data
	.balign 4096
table:
	.set gib, 0
	.rept 512
	.if gib < DEVICE_GIB
	.quad gib << GIB_SHIFT | BLOCK | BLOCK_NO_CODE
	.else
	.quad gib << GIB_SHIFT | BLOCK | BLOCK_CACHED
	.endif
	.set gib, gib + 1
	.endr

	.bss
	.balign 16
	.skip 65536
stack_top:

	.section .note.GNU-stack, "", @progbits
