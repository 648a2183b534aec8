/*
 * Which paths of a mount are hidden from the guest, and which are protected from change.
 *
 * A glob is matched a name at a time. Where the matching stands after some path is that path's
 * `struct rule_state`, and it alone decides what holds for everything below. So a directory can
 * move between two paths of equal state without any rule gaining or losing a file, and nothing
 * ever has to search a tree.
 */
#pragma once

#include "base/error.h"

#define RULE_STEPS_MAX 4096

/* Of the rules that match a path or a parent, the last of each pair of kinds decides. */
enum rule_kind {
	RULE_HIDE,
	RULE_UNHIDE,
	RULE_PROTECT,
	RULE_UNPROTECT,
};

struct rule_state {
	uint64_t steps[RULE_STEPS_MAX / 64];
};

struct rules {
	struct rule_step {
		char *glob; /* for one name, or "**"; NULL where a rule has matched */
		enum rule_kind kind;
		bool everywhere; /* every state has it */
		bool inherited;	 /* a match holds for all that is below, too */
	} steps[RULE_STEPS_MAX];
	size_t count;
	struct rule_state top;
};

struct rule_verdict {
	bool hidden;
	bool protected;
	bool unprotected; /* by a rule, not merely for lack of one */
	bool leads_on;	  /* a rule that hides or protects has matched in part */
};

/* Starts with the defaults. */
MUST_CHECK int rules_init(struct rules *rules, struct error *err);
void rules_free(struct rules *rules);

/*
 * A glob with no slash matches a name at any depth. One with a slash starts at the top of the
 * mount, and `**` in it stands for any number of directories.
 */
MUST_CHECK int rules_add(struct rules *rules, enum rule_kind kind, const char *glob,
			 struct error *err);
/* After the last rule: says where the mount's top is, in case that is inside a .git. */
void rules_set_top(struct rules *rules, const char *host_path);

/* The path is relative to the top. */
struct rule_state rules_walk(const struct rules *rules, const char *path);
struct rule_state rules_step(const struct rules *rules, const struct rule_state *parent,
			     const char *name);
struct rule_verdict rules_judge(const struct rules *rules, const struct rule_state *state);
