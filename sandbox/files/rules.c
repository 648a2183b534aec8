#include "sandbox/files/rules.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>

#include "base/text.h"
#include "sandbox/files/spelling.h"

#define ANY_DEPTH "**"
#define LOCK_SUFFIX ".lock"

static const char *const secrets[] = { ".env", ".env.*" };

/* Where git keeps a repository, a submodule and a linked work tree. */
static const char *const git_directories[] = {
	"**/.git",
	"**/.git/modules/**",
	"**/.git/worktrees/**",
};

/* What names a program for git to run. `commondir` says where to look for the others. */
static const char *const git_controls[] = { "hooks", "config", "config.worktree", "commondir" };

static bool is_at(const struct rule_state *state, size_t step)
{
	return state->steps[step / 64] & BIT(step % 64);
}

static bool is_any_depth(const struct rule_step *step)
{
	return step->glob && text_equal(step->glob, ANY_DEPTH);
}

static bool is_about_hiding(const struct rule_step *step)
{
	return step->kind == RULE_HIDE || step->kind == RULE_UNHIDE;
}

static void reach(const struct rules *rules, struct rule_state *state, size_t step)
{
	do
		state->steps[step / 64] |= BIT(step % 64);
	while (is_any_depth(&rules->steps[step++]));
}

static int add_step(struct rules *rules, enum rule_kind kind, const char *glob, struct error *err)
{
	if (rules->count == RULE_STEPS_MAX)
		return error_set(err, "there are too many globs: they may have %d parts in all",
				 RULE_STEPS_MAX);

	struct rule_step step = { .glob = glob ? strdup(glob) : NULL, kind, .inherited = true };

	if (glob && !step.glob)
		return error_errno(err, "cannot store it");
	rules->steps[rules->count++] = step;
	return 0;
}

static int add_steps(struct rules *rules, enum rule_kind kind, char *glob, struct error *err)
{
	const char *slash = strchr(glob, '/');
	bool anchored = slash && slash[strspn(slash, "/")];
	size_t names = 0;

	if (!anchored && add_step(rules, kind, ANY_DEPTH, err) < 0)
		return -1;
	for (const char *name; (name = strsep(&glob, "/"));) {
		if (text_equal(name, ".."))
			return error_set(err, "a glob cannot hold '..'");
		if (!name[0] || text_equal(name, "."))
			continue;
		if (add_step(rules, kind, name, err) < 0)
			return -1;
		names++;
	}
	if (!names)
		return error_set(err, "it names nothing: '*' matches every file");
	return add_step(rules, kind, NULL, err);
}

static void drop_steps_from(struct rules *rules, size_t first)
{
	while (rules->count > first)
		free(rules->steps[--rules->count].glob);
}

int rules_add(struct rules *rules, enum rule_kind kind, const char *glob, struct error *err)
{
	char copy[PATH_MAX];
	size_t first = rules->count;

	if (!text_copy(copy, sizeof(copy), glob))
		return error_set(err, "it is too long");
	/* A path of the host's or of the guest's would match nothing, and nobody would notice. */
	if (glob[0] == '/')
		return error_set(err, "a glob is relative to the mounted directory: write NAME for "
				      "any depth, or ./PATH to start at its top");
	if (add_steps(rules, kind, copy, err) < 0) {
		drop_steps_from(rules, first);
		return -1;
	}
	reach(rules, &rules->top, first);
	if (is_any_depth(&rules->steps[first]))
		for (size_t i = first; i < rules->count; i++)
			rules->steps[i].everywhere = is_at(&rules->top, i);
	return 0;
}

static int protect_git(struct rules *rules, struct error *err)
{
	/* A .git that could be made or replaced would bring controls of its own. */
	if (rules_add(rules, RULE_PROTECT, ".git", err) < 0)
		return -1;
	rules->steps[rules->count - 1].inherited = false;

	ARRAY_FOR_EACH(directory, git_directories) {
		ARRAY_FOR_EACH(control, git_controls) {
			char glob[64];

			text_format(glob, sizeof(glob), "%s/%s", *directory, *control);
			if (rules_add(rules, RULE_PROTECT, glob, err) < 0)
				return -1;
		}
	}
	return 0;
}

int rules_init(struct rules *rules, struct error *err)
{
	memset(rules, 0, sizeof(*rules));
	ARRAY_FOR_EACH(glob, secrets)
		if (rules_add(rules, RULE_HIDE, *glob, err) < 0)
			return -1;
	return protect_git(rules, err);
}

void rules_free(struct rules *rules)
{
	drop_steps_from(rules, 0);
}

static bool matches(const char *glob, const char *name, const char *other_name)
{
	return fnmatch(glob, name, FNM_CASEFOLD) == 0 ||
	       (!text_equal(name, other_name) && fnmatch(glob, other_name, FNM_CASEFOLD) == 0);
}

/* git writes NAME.lock and renames it to NAME, so whoever may change the one may change both. */
static void cut_lock_suffix(char *name)
{
	char *suffix = strrchr(name, '.');

	if (suffix && strcasecmp(suffix, LOCK_SUFFIX) == 0)
		*suffix = '\0';
}

struct rule_state rules_step(const struct rules *rules, const struct rule_state *parent,
			     const char *name)
{
	char plain[NAME_MAX + 1], locked[NAME_MAX + 1];
	struct rule_state state = { 0 };

	spelling_simplify(name, plain);
	text_copy(locked, sizeof(locked), plain);
	cut_lock_suffix(locked);

	for (size_t i = 0; i < rules->count; i++) {
		const struct rule_step *step = &rules->steps[i];

		if (!is_at(parent, i))
			continue;
		if (step->glob ? is_any_depth(step) : step->inherited)
			reach(rules, &state, i);
		else if (step->glob &&
			 matches(step->glob, name, is_about_hiding(step) ? plain : locked))
			reach(rules, &state, i + 1);
	}
	return state;
}

static struct rule_state walk_from(const struct rules *rules, struct rule_state state,
				   const char *path)
{
	char copy[PATH_MAX];
	char *rest = copy;

	text_copy(copy, sizeof(copy), path);
	for (const char *name; (name = strsep(&rest, "/"));)
		if (name[0])
			state = rules_step(rules, &state, name);
	return state;
}

struct rule_state rules_walk(const struct rules *rules, const char *path)
{
	return walk_from(rules, rules->top, path);
}

void rules_set_top(struct rules *rules, const char *host_path)
{
	struct rule_state state = { 0 };

	for (size_t i = 0; i < rules->count; i++)
		if (rules->steps[i].everywhere)
			reach(rules, &state, i);
	state = walk_from(rules, state, host_path);
	/* A rule that has matched whole is left behind: the user has asked for this directory. */
	for (size_t i = 0; i < rules->count; i++)
		if (is_at(&state, i) && rules->steps[i].glob)
			reach(rules, &rules->top, i);
}

struct rule_verdict rules_judge(const struct rules *rules, const struct rule_state *state)
{
	struct rule_verdict verdict = { 0 };

	for (size_t i = 0; i < rules->count; i++) {
		const struct rule_step *step = &rules->steps[i];
		bool restricts = step->kind == RULE_HIDE || step->kind == RULE_PROTECT;

		if (!is_at(state, i))
			continue;
		if (step->glob) {
			verdict.leads_on |= restricts && !step->everywhere;
		} else if (is_about_hiding(step)) {
			verdict.hidden = restricts;
		} else {
			verdict.protected = restricts;
			verdict.unprotected = !restricts;
		}
	}
	return verdict;
}
