/*
 * Added to the linker's own script for hutch-vmm. A fault maps 64 KiB or more of a file, so code
 * that never runs is resident if it lies among code that does. Half of the C library's is such, and
 * this gives it a mapping of its own, which also parts the constants from the unwinding tables.
 * Only the order changes: a pattern that matches too much or too little costs pages, and no more.
 */
SECTIONS {
	.text.rare ALIGN(CONSTANT(COMMONPAGESIZE)) : {
		/* String functions for x86 processors without AVX2, or with transactions */
		*libc.a:*-rtm.o(.text*)
		*libc.a:*-ssse3.o(.text*)
		*libc.a:*-sse2.o(.text*)
		*libc.a:*cmp*-sse4*.o(.text*)
		*libc.a:*case*-sse4*.o(.text*)
		*libc.a:*cpy-sse2*.o(.text*)
		/* Loading libraries, unwinding, and resolving names */
		*libc.a:dl-c[al]*.o(.text*)
		*libc.a:dl-deps.o(.text*)
		*libc.a:dl-open.o(.text*)
		*libc.a:dl-pr*.o(.text*)
		*libc.a:dl-runtime.o(.text*)
		*libc.a:dl-trampoline.o(.text*)
		*libc.a:dl-version.o(.text*)
		*libgcc_eh.a:(.text*)
		*libc.a:res_*.o(.text*)
		*libc.a:resolv_conf.o(.text*)
		*libc.a:if*.o(.text*)
		/* Wide characters, and translations */
		*libc.a:gconv*.o(.text*)
		*libc.a:*wprintf*.o(.text*)
		*libc.a:w*ops.o(.text*)
		*libc.a:loadlocale.o(.text*)
		*libc.a:localealias.o(.text*)
		*libc.a:l10n*.o(.text*)
		*libc.a:*gettext.o(.text*)
		*libc.a:loadmsgcat.o(.text*)
		*libc.a:plural*.o(.text*)
		/* scanf(), and floating point as text */
		*libc.a:*scanf*.o(.text*)
		*libc.a:strto[df]*_l.o(.text*)
		*libc.a:strtold_l.o(.text*)
		*libc.a:printf_fp*.o(.text*)
		*libc.a:mul*.o(.text*)
		*libgcc.a:*tf[23].o(.text*)
		. = ALIGN(CONSTANT(COMMONPAGESIZE));
	}
} INSERT AFTER .rodata;
