/*
 * From either entry to user mode, with every port and page open to it. Kernel mode may be emulated
 * an instruction at a time, so the tables are made by the assembler.
 */
#define KERNEL_CODE 0x08
#define KERNEL_DATA 0x10
#define USER_DATA (0x18 | 3)
#define USER_CODE (0x20 | 3)
#define TSS 0x28

#define TSS_BUSY 2
#define CR0_PROTECTED 1
#define CR0_PAGING (1 << 31)
#define CR4_PAE (1 << 5)
#define MSR_EFER 0xc0000080
#define EFER_LONG_MODE (1 << 8)
#define FLAGS_NO_INTERRUPTS 0x2
#define FLAGS_IOPL_3 0x3000 /* after a restore, QEMU's emulated CPU disregards the TSS's port map */
#define PAGE_OPEN 0x67 /* present, writable, for user mode, accessed and dirty */
#define PAGE_HUGE 0x80
#define LAPIC_END_OF_INTERRUPT 0xb0
#define DIVISION_SIZE 2

#ifdef WITH_PVH_NOTE
	.section .note.pvh, "a", @note
	.balign 4
	.long 4, 8, 18 /* XEN_ELFNOTE_PHYS32_ENTRY */
	.asciz "Xen"
	.quad entry_pvh
#endif

/* Both entries reach `enter_user_mode` with a C function in %rbp and its argument in %rbx. */
	.text
	.code32
entry_pvh:
	lgdt gdt_pointer
	mov $CR4_PAE, %eax
	mov %eax, %cr4
	mov $pml4, %eax
	mov %eax, %cr3
	mov $MSR_EFER, %ecx
	rdmsr
	or $EFER_LONG_MODE, %eax
	wrmsr
	mov %cr0, %eax
	or $CR0_PAGING, %eax
	mov %eax, %cr0
	ljmp $KERNEL_CODE, $1f

	.code64
1:	mov %ebx, %ebx
	mov $start_from_pvh, %ebp
	jmp enter_user_mode

	.globl entry_64
entry_64:
	lgdt gdt_pointer
	mov $pml4, %eax
	mov %rax, %cr3
	mov %rsi, %rbx
	mov $start_from_zero_page, %ebp

enter_user_mode:
	mov $stack_top, %esp
with_a_stack:
	mov $KERNEL_DATA, %eax
	mov %eax, %ss
	mov $TSS, %eax
	ltr %ax
	lidt idt_pointer
	mov %rbx, %rdi
	lea -8(%rsp), %rax
	push $USER_DATA
	push %rax
	push $(FLAGS_NO_INTERRUPTS | FLAGS_IOPL_3)
	push $USER_CODE
	push %rbp
	iretq

/* A second vCPU starts in real mode, at a copy of this. */
	.code16
	.globl trampoline, trampoline_end
trampoline:
	lgdtl %cs:1f - trampoline
	mov $CR4_PAE, %eax
	mov %eax, %cr4
	mov $pml4, %eax
	mov %eax, %cr3
	mov $MSR_EFER, %ecx
	rdmsr
	or $EFER_LONG_MODE, %eax
	wrmsr
	mov $(CR0_PAGING | CR0_PROTECTED), %eax
	mov %eax, %cr0
	ljmpl $KERNEL_CODE, $entry_second
1:	.word gdt_pointer - gdt - 1
	.long gdt
trampoline_end:

	.code64
entry_second:
	andb $~TSS_BUSY, gdt + TSS + 5
	mov $second_stack_top, %esp
	mov $start_second_cpu, %ebp
	jmp with_a_stack

/* The two ways back to kernel mode. Any other exception finds no gate, and is a triple fault. */
on_invalid_opcode:
	hlt
	jmp on_invalid_opcode

/* See arch_nap(). %rbx has the local APIC's address. */
on_divide_error:
	sti
	hlt
	cli
	addq $DIVISION_SIZE, (%rsp)
	iretq

on_timer:
	movl $0, LAPIC_END_OF_INTERRUPT(%rbx)
	iretq

/* The linker splits these addresses into the fields of their descriptors. */
	.globl on_divide_error, on_invalid_opcode, on_timer, tss

	.data
	.balign 4096
pml4:
	.quad pdpt + PAGE_OPEN
	.fill 511, 8, 0

	.globl pdpt
pdpt:
	.quad first_gib + PAGE_OPEN
	.fill 511, 8, 0

first_gib:
	.set page, 0
	.rept 512
	.quad page << 21 | PAGE_HUGE | PAGE_OPEN
	.set page, page + 1
	.endr

gdt:
	.quad 0
	.quad 0x00af9b000000ffff
	.quad 0x00cf93000000ffff
	.quad 0x00cff3000000ffff
	.quad 0x00affb000000ffff
	.word tss_end - tss - 1, tss_low
	.byte tss_high, 0x89
	.fill 10
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.quad gdt

	.balign 16
idt:
	.word divide_low, KERNEL_CODE, 0x8e00, handlers_high
	.org idt + 6 * 16
	.word invalid_low, KERNEL_CODE, 0x8e00, handlers_high
	.org idt + 32 * 16
	.word timer_low, KERNEL_CODE, 0x8e00, handlers_high
	.quad 0
idt_pointer:
	.word idt_pointer - idt - 1
	.quad idt

tss:
	.long 0
	.quad fault_stack_top
	.fill 90
	.word 1f - tss
1:	.fill 65536 / 8 /* opens every port: not every KVM back end honours IOPL */
	.byte 0xff
tss_end:

	.bss
	.balign 16
	.skip 65536
stack_top:
	.skip 16384
second_stack_top:
	.skip 64
fault_stack_top:

	.section .note.GNU-stack, "", @progbits
