/*
 * What hutch-lab tells the lab's first process, which finds it in its initramfs.
 *
 * PLAN_FILE is a list of steps, each a letter and a path that ends with a NUL. Both programs are
 * built and installed together, and the first step makes sure of that.
 */
#pragma once

#define PLAN_FILE "/plan"

/* Only a lab has this directory. It is in RAM. */
#define LAB_DIR "/.lab"

enum plan_step {
	PLAN_VERSION = 'v',   /* not a path: HUTCH_VERSION */
	PLAN_UMASK = 'k',     /* not a path: the command's umask, in octal */
	PLAN_MODULE = 'm',    /* load this kernel module, from the initramfs */
	PLAN_ROOTLESS = 'u',  /* no path: the host's files are served without privilege */
	PLAN_REVEAL = 'r',    /* show this directory of the host's even if it is under /tmp */
	PLAN_SHARE = 's',     /* mount the next shared directory here */
	PLAN_DIRECTORY = 'd', /* make this directory if it is missing */
	PLAN_COPY = 'c',      /* replace this file, or those in this directory, by a copy in RAM */
	PLAN_NETWORK = 'n',   /* not a path: bring up this interface, on QEMU's user network */
};

#define EXPORT_TAG_FORMAT "export%u"
