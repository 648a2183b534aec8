#include "sandbox/network.h"

#include "base/text.h"
#include "sandbox/gateway/policy.h"
#include "sandbox/record.h"

#define PUBLISHED_MAX 64

int network_add_rule(void *field, const char *value, struct error *err)
{
	struct allow_rule rule;

	return rule_parse(&rule, value, err) < 0 ? -1 : option_list(field, value, err);
}

static bool parse_port(const char *text, uint64_t *port)
{
	return text_to_u64(text, UINT16_MAX, port) && *port;
}

static int parse_ports(const char *text, uint64_t *host, uint64_t *guest, struct error *err)
{
	char copy[sizeof("65535:65535")];
	bool fits = text_copy(copy, sizeof(copy), text_after(text, "127.0.0.1:") ?: text);
	char *second = copy, *first = strsep(&second, ":");

	if (!fits || !second || !parse_port(first, host) || !parse_port(second, guest))
		return error_set(err,
				 "'%s' is not HOSTPORT:GUESTPORT, as in 8080:80; it is always TCP, "
				 "and on 127.0.0.1",
				 text);
	return 0;
}

static int add_ports(void *field, const char *value, struct error *err)
{
	uint64_t host, guest;

	if (((struct option_list *)field)->count == PUBLISHED_MAX)
		return error_set(err, "a sandbox can publish at most %d ports", PUBLISHED_MAX);
	return parse_ports(value, &host, &guest, err) < 0 ? -1 : option_list(field, value, err);
}

const struct option_spec network_options[] = {
	{ "allow", "HOST[:PORT]", network_add_rule, SETTING(allow),
	  "Let it reach a host, *.DOMAIN or CIDR (default: none)", OPTION_REPEATABLE },
	{ "publish", "HOSTPORT:GUESTPORT", add_ports, SETTING(publish),
	  "Expose one of its ports on 127.0.0.1", OPTION_REPEATABLE },
	{ 0 },
};

/* In ASCII, since a keeper cannot load the library for international names. */
static json_t *array_of(const struct option_list *list)
{
	json_t *array = json_array();
	char text[RULE_TEXT_SIZE];
	struct allow_rule rule;
	struct error ignored;

	for (size_t i = 0; i < list->count; i++) {
		bool is_valid = rule_parse(&rule, list->items[i], &ignored) == 0;

		if (is_valid)
			rule_format(&rule, text);
		record_append(&array, json_string(is_valid ? text : list->items[i]));
	}
	return array;
}

json_t *network_request(const struct settings *settings)
{
	bool replaces = settings->allow.count || settings->allow_none;
	json_auto_t *request =
		json_pack("{s:s, s:o, s:o}", "request", "policy", "remove",
			  array_of(&settings->allow_less), "add", array_of(&settings->allow_more));

	if (replaces && json_object_set_new(request, "allow", array_of(&settings->allow)) < 0)
		return NULL;
	return json_incref(request);
}

/* The rules are the keys of `set`, which keeps their order. */
static int change_set(json_t *set, const json_t *rules, bool add, struct error *err)
{
	char text[RULE_TEXT_SIZE];
	struct allow_rule rule;

	for (size_t i = 0; i < json_array_size(rules); i++) {
		if (rule_parse(&rule, json_string_value(json_array_get(rules, i)) ?: "", err) < 0)
			return -1;
		rule_format(&rule, text);
		if (add && record_set(set, text, json_string(text), err) < 0)
			return -1;
		if (!add && json_object_del(set, text) < 0)
			return error_set(err, "%s is not on the allow-list, which is unchanged",
					 text);
	}
	return 0;
}

int network_change(json_t *spec, const json_t *request, struct error *err)
{
	const json_t *start = json_object_get(request, "allow") ?: json_object_get(spec, "allow");
	json_auto_t *set = json_object();
	json_auto_t *list = json_array();
	const char *key;
	json_t *rule;

	if (!request || !set)
		return error_set(err, "there is no memory for the allow-list");
	if (change_set(set, start, true, err) < 0 ||
	    change_set(set, json_object_get(request, "remove"), false, err) < 0 ||
	    change_set(set, json_object_get(request, "add"), true, err) < 0)
		return -1;
	if (json_object_size(set) > POLICY_RULES_MAX)
		return error_set(err, "an allow-list has at most %d entries", POLICY_RULES_MAX);
	json_object_foreach(set, key, rule)
		record_append(&list, json_incref(rule));
	return record_set(spec, "allow", json_incref(list), err);
}

int network_apply_settings(json_t *spec, const struct settings *settings, struct error *err)
{
	json_auto_t *request = network_request(settings);
	json_auto_t *published = json_array();
	uint64_t host, guest;

	for (size_t i = 0; i < settings->publish.count; i++) {
		if (parse_ports(settings->publish.items[i], &host, &guest, err) < 0)
			return -1;
		record_append(&published, json_pack("{s:i, s:i}", "host_port", (int)host,
						    "guest_port", (int)guest));
	}
	if (record_set(spec, "publish", json_incref(published), err) < 0)
		return -1;
	return network_change(spec, request, err);
}
