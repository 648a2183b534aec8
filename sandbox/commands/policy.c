/* hutch policy */
#include "sandbox/audit/lifecycle.h"
#include "sandbox/commands/commands.h"
#include "sandbox/network.h"
#include "sandbox/sandbox.h"
#include "sandbox/session.h"

static const struct option_spec policy_options[] = {
	{ "allow", "HOST[:PORT]", network_add_rule, SETTING(allow), "Replace the list with these",
	  OPTION_REPEATABLE },
	{ "add", "HOST[:PORT]", network_add_rule, SETTING(allow_more), "Add an entry",
	  OPTION_REPEATABLE },
	{ "remove", "HOST[:PORT]", network_add_rule, SETTING(allow_less), "Remove an entry",
	  OPTION_REPEATABLE },
	{ "clear", NULL, option_switch, SETTING(allow_none), "Remove every entry" },
	{ "json", NULL, option_switch, SETTING(json), "Print JSON" },
	{ 0 },
};

static int change_stopped(struct entry *sandbox, const json_t *request, struct error *err)
{
	AUTO_AUDIT_LOG struct audit_log log = { 0 };
	char id[AUDIT_ID_SIZE];

	audit_get_id(sandbox, id);
	if (audit_open(&log, id, err) < 0 || entry_read(sandbox, err) < 0 ||
	    network_change(sandbox_spec(sandbox), request, err) < 0 ||
	    entry_write(sandbox, err) < 0)
		return -1;
	audit_policy(&log, sandbox);
	return 0;
}

static int change(struct entry *sandbox, const struct settings *settings, struct error *err)
{
	json_auto_t *request = network_request(settings);
	AUTO_SESSION struct session session = { 0 };
	AUTO_CLOSE int bar_fd = sandbox_bar_keepers(sandbox, err);

	if (bar_fd < 0)
		return -1;
	if (!sandbox_keeper(sandbox))
		return change_stopped(sandbox, request, err);
	close_fd(&bar_fd);
	if (session_open(&session, sandbox->name, err) < 0 ||
	    session_call(&session, json_incref(request), err) < 0)
		return -1;
	return entry_read(sandbox, err);
}

static void print(const json_t *rules, bool as_json)
{
	if (as_json) {
		json_auto_t *object = json_pack("{s:O?}", "allow", rules);

		json_dumpf(object, stdout, 0);
		putchar('\n');
		return;
	}
	for (size_t i = 0; i < json_array_size(rules); i++)
		puts(json_string_value(json_array_get(rules, i)) ?: "");
}

static int policy(const struct settings *settings, struct error *err)
{
	bool changes = settings->allow.count || settings->allow_more.count ||
		       settings->allow_less.count || settings->allow_none;
	AUTO_ENTRY struct entry sandbox = { 0 };

	if (entry_open(&sandbox, ENTRY_SANDBOX, settings->operands[0], err) < 0 ||
	    (changes && change(&sandbox, settings, err) < 0))
		return -1;
	print(json_object_get(sandbox_spec(&sandbox), "allow"), settings->json);
	return EXIT_SUCCESS;
}

const struct command command_policy = {
	.name = "policy",
	.operands = "NAME",
	.summary = "Print or change what a sandbox may connect to",
	.details =
		"An entry is HOST, *.DOMAIN or a CIDR, each with an optional :PORT. With no port, it is\n"
		"for 80 and 443, and a CIDR is for all. Connections that lose their entry are cut.",
	.examples = "hutch policy base\n"
		    "hutch policy base --add '*.example.com' --add git.example.org:22\n"
		    "hutch policy base --clear\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { policy_options },
	.run = policy,
};
