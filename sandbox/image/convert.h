/*
 *	skopeo ─> layout ─┐
 *	tar ──────────────┼─> hutch-import ─> mksquashfs ─> root.img
 *	file or layout ───┘
 */
#pragma once

#include "sandbox/image/pipeline.h"
#include "sandbox/image/source.h"
#include "sandbox/store.h"

/* Writes a draft's root, and the "config" of its record. */
MUST_CHECK int convert_source(const struct source *source, struct entry *draft,
			      const struct interrupts *interrupts, struct error *err);
