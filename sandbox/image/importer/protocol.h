/*
 * hutch-import KIND [TAG]
 *
 * Standard input is the source: a file, a pipe or a directory. The working directory takes nameless
 * scratch files. Standard output gets the image's root as a tar stream for mksquashfs, and standard
 * error gets lines that start as below; any other is why it failed.
 */
#pragma once

#define IMPORTER_PROGRAM "hutch-import"

/* KIND */
#define IMPORTER_ANY "any"
#define IMPORTER_DOCKER "docker"
#define IMPORTER_OCI "oci"
#define IMPORTER_ROOT "root"

#define IMPORTER_PROGRESS "progress " /* then a percentage */
#define IMPORTER_CONFIG "config "     /* then a JSON object; the last line of a success */
