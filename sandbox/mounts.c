#include "sandbox/mounts.h"

#include <pwd.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/paths.h"
#include "sandbox/record.h"

static const char *const rule_names[] = {
	[RULE_HIDE] = "hide",
	[RULE_UNHIDE] = "unhide",
	[RULE_PROTECT] = "protect",
	[RULE_UNPROTECT] = "unprotect",
};

/* Their order matters, so the four options share a list, of a rule's name and then its glob. */
#define RULE_SETTER(function, kind)                                                                \
	static int function(void *field, const char *glob, struct error *err)                      \
	{                                                                                          \
		return option_list(field, rule_names[kind], err) ?: option_list(field, glob, err); \
	}

RULE_SETTER(add_hide, RULE_HIDE)
RULE_SETTER(add_unhide, RULE_UNHIDE)
RULE_SETTER(add_protect, RULE_PROTECT)
RULE_SETTER(add_unprotect, RULE_UNPROTECT)

const struct option_spec mount_options[] = {
	{ "mount", "HOST:GUEST[:ro]", option_list, SETTING(mounts), "Share a directory, live",
	  OPTION_REPEATABLE },
	{ "hide", "GLOB", add_hide, SETTING(mount_rules),
	  "Leave these out of mounts, like .env and .env.*", OPTION_REPEATABLE },
	{ "unhide", "GLOB", add_unhide, SETTING(mount_rules), "Show these after all",
	  OPTION_REPEATABLE },
	{ "protect", "GLOB", add_protect, SETTING(mount_rules),
	  "Make these read-only, like .git/hooks and .git/config", OPTION_REPEATABLE },
	{ "unprotect", "GLOB", add_unprotect, SETTING(mount_rules),
	  "Let these be changed after all", OPTION_REPEATABLE },
	{ "force-mount", NULL, option_switch, SETTING(force_mount),
	  "Mount even /, your home or hutch's own directory" },
	{ 0 },
};

static int load_rule(struct rules *rules, const json_t *rule, struct error *err)
{
	const char *name = record_text(rule, "rule") ?: "", *glob = record_text(rule, "glob") ?: "";

	for (size_t kind = 0; kind < ARRAY_SIZE(rule_names); kind++)
		if (text_equal(name, rule_names[kind]))
			return rules_add(rules, kind, glob, err) < 0 ?
				       error_prefix(err, "--%s '%s'", name, glob) :
				       0;
	return error_set(err, "this hutch knows no rule '%s' for mounts", name);
}

static int load_common_rules(const json_t *spec, struct rules *rules, struct error *err)
{
	const json_t *rule;
	size_t i;

	if (rules_init(rules, err) < 0)
		return -1;
	json_array_foreach(json_object_get(spec, "mount_rules"), i, rule)
		if (load_rule(rules, rule, err) < 0)
			return -1;
	return 0;
}

/* The inner one's path from the outer one's, with a leading slash; NULL if it is not below it. */
static const char *path_below(const json_t *inner, const json_t *outer, const char *side)
{
	const char *top = record_text(outer, side);
	const char *rest =
		text_after(record_text(inner, side) ?: "", text_equal(top, "/") ? "" : top);

	return rest && rest[0] == '/' ? rest : NULL;
}

/* Root in the guest can take a read-only mount off the very directory that it shows. */
static int protect_covered(struct rules *rules, const json_t *inner, const json_t *outer,
			   struct error *err)
{
	const char *path = path_below(inner, outer, "host");
	char glob[2 * PATH_MAX] = ".";

	if (!record_flag(inner, "read_only") || !path ||
	    !text_equal(path, path_below(inner, outer, "guest") ?: ""))
		return 0;
	for (; *path; path++)
		text_append(glob, sizeof(glob), "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
	return rules_add(rules, RULE_PROTECT, glob, err);
}

int mounts_load_rules(const json_t *spec, const json_t *mount, struct rules *rules,
		      struct error *err)
{
	const json_t *other;
	size_t i;

	if (load_common_rules(spec, rules, err) < 0)
		return -1;
	json_array_foreach(json_object_get(spec, "mounts"), i, other)
		if (protect_covered(rules, other, mount, err) < 0)
			return error_prefix(err, "cannot protect %s", record_text(other, "host"));
	return 0;
}

static int add_rules(json_t *spec, const struct option_list *given, struct error *err)
{
	CLEANUP(rules_free) struct rules trial = { 0 };

	if (!given->count)
		return 0;

	json_t *rules = json_incref(json_object_get(spec, "mount_rules")) ?: json_array();

	if (record_set(spec, "mount_rules", rules, err) < 0)
		return -1;
	for (const char **item = given->items; *item; item += 2)
		if (json_array_append_new(
			    rules, json_pack("{s:s, s:s}", "rule", item[0], "glob", item[1])) < 0)
			return error_set(err, "--%s: a glob must be UTF-8", item[0]);
	return load_common_rules(spec, &trial, err);
}

/* Whether `path` is `directory` or lies in it, by any of the names that they have. */
static bool is_within(const char *path, const char *directory)
{
	char parent[PATH_MAX];

	if (!path || !realpath(path, parent))
		return false;
	for (char *end = strchr(parent, '\0'); end; end = strrchr(parent, '/')) {
		*end = '\0';
		if (path_is_same(parent[0] ? parent : "/", directory))
			return true;
	}
	return false;
}

static const char *home_of(uid_t uid)
{
	const struct passwd *user = getpwuid(uid);

	return user ? user->pw_dir : NULL;
}

static bool holds_a_home(const char *directory)
{
	uint64_t caller;

	return is_within(getenv("HOME"), directory) || is_within(home_of(geteuid()), directory) ||
	       (text_to_u64(getenv("SUDO_UID") ?: "", UINT32_MAX, &caller) &&
		is_within(home_of((uid_t)caller), directory));
}

static int check_not_too_much(const char *host, struct error *err)
{
	char state[PATH_MAX];
	const char *what;

	if (paths_make_home(state, err) < 0)
		return -1;
	if (path_is_same(host, "/"))
		what = "every file of this host's";
	else if (holds_a_home(host))
		what = "your whole home directory";
	else if (is_within(state, host) || is_within(host, state))
		what = "hutch's own files, which say what each sandbox may do";
	else
		return 0;
	return error_set(err,
			 "%s would give the sandbox %s: mount a project's directory, or add "
			 "--force-mount",
			 host, what);
}

static int resolve_host(const char *path, char host[PATH_MAX], struct error *err)
{
	struct stat status;

	if (!realpath(path, host) || stat(host, &status) < 0)
		return error_errno(err, "cannot find %s", path);
	if (!S_ISDIR(status.st_mode))
		return error_set(
			err, "%s is not a directory: mount its directory, or use 'hutch cp'", path);
	return 0;
}

static int normalize_guest(char *path, char guest[PATH_MAX], struct error *err)
{
	static const char *const needed[] = { "", "/dev", "/proc", "/sys" };

	if (path[0] != '/')
		return error_set(err,
				 "the guest's path must be absolute, as in .:/src or .:/src:ro");
	guest[0] = '\0';
	for (const char *name; (name = strsep(&path, "/"));) {
		if (text_equal(name, ".."))
			return error_set(err, "the guest's path cannot hold '..'");
		if (name[0] && !text_equal(name, ".") && !text_append(guest, PATH_MAX, "/%s", name))
			return error_set(err, "the guest's path is too long");
	}
	ARRAY_FOR_EACH(directory, needed)
		if (text_equal(guest, *directory))
			return error_set(err,
					 "the guest needs its own %s: choose a path such as /src",
					 guest[0] ? guest : "/");
	return 0;
}

static bool cut_suffix(char *text, const char *suffix)
{
	char *last = strrchr(text, ':');

	if (!last || !text_equal(last, suffix))
		return false;
	*last = '\0';
	return true;
}

/* In the order of the guest's paths, which puts a mount before those inside it. */
static int insert_mount(json_t *mounts, const char *host, const char *guest, bool read_only,
			struct error *err)
{
	const json_t *other;
	size_t before = 0, i;

	if (json_array_size(mounts) == AGENT_MOUNTS_MAX)
		return error_set(err, "a sandbox can have at most %d mounts", AGENT_MOUNTS_MAX);
	json_array_foreach(mounts, i, other) {
		int order = strcmp(record_text(other, "guest"), guest);

		if (order == 0)
			return error_set(err, "another mount is at %s already", guest);
		before += order < 0;
	}
	if (json_array_insert_new(mounts, before,
				  json_pack("{s:s, s:s, s:b}", "host", host, "guest", guest,
					    "read_only", read_only)) < 0)
		return error_set(err, "its paths must be UTF-8");
	return 0;
}

/* It is read from the right, so the host's path may hold colons. */
static int add_mount(json_t *mounts, const char *value, bool force, struct error *err)
{
	char text[2 * PATH_MAX], host[PATH_MAX], guest[PATH_MAX];

	if (!text_copy(text, sizeof(text), value))
		return error_set(err, "it is too long");

	bool read_only = !cut_suffix(text, ":rw") && cut_suffix(text, ":ro");
	char *colon = strrchr(text, ':');

	if (!colon || colon == text)
		return error_set(err, "write it as HOST:GUEST or HOST:GUEST:ro, as in .:/src");
	*colon = '\0';
	if (normalize_guest(colon + 1, guest, err) < 0 || resolve_host(text, host, err) < 0 ||
	    (!force && check_not_too_much(host, err) < 0))
		return -1;
	return insert_mount(mounts, host, guest, read_only, err);
}

/*
 * Whoever starts a snapshot may not know, or no longer remember, what it was given. Of its rules,
 * only those that keep something from the guest are carried over.
 */
static void leave_snapshots_grants(json_t *spec, const struct settings *settings)
{
	json_t *mounts = json_object_get(spec, "mounts");
	json_t *rules = json_object_get(spec, "mount_rules");
	const json_t *mount;
	size_t i;

	if (!settings->mounts.count)
		json_array_foreach(mounts, i, mount)
			fprintf(stderr,
				"hutch: a snapshot's mounts are not restored: add --mount %s:%s%s\n",
				record_text(mount, "host"), record_text(mount, "guest"),
				record_flag(mount, "read_only") ? ":ro" : "");
	json_array_clear(mounts);
	for (i = json_array_size(rules); i--;)
		if (text_after(record_text(json_array_get(rules, i), "rule") ?: "", "un"))
			json_array_remove(rules, i);
}

int mounts_apply_settings(json_t *spec, const struct settings *settings, struct error *err)
{
	const struct option_list *given = &settings->mounts;

	if (settings->snapshot)
		leave_snapshots_grants(spec, settings);
	if (settings->mount_rules.count && !given->count)
		return error_set(err, "--%s is about what --mount shares, and nothing is mounted",
				 settings->mount_rules.items[0]);
	if (given->count && record_set(spec, "mounts", json_array(), err) < 0)
		return -1;
	for (size_t i = 0; i < given->count; i++)
		if (add_mount(json_object_get(spec, "mounts"), given->items[i],
			      settings->force_mount, err) < 0)
			return error_prefix(err, "--mount %s", given->items[i]);
	return add_rules(spec, &settings->mount_rules, err);
}

int mounts_check_settings(const struct settings *settings, struct error *err)
{
	json_auto_t *spec = json_object();

	return mounts_apply_settings(spec, settings, err);
}
