#include "sandbox/mcp/rpc.h"

#include "base/formats/json_text.h"
#include "base/text.h"

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"
/* Every answer repeats its request's id, and a call keeps it. */
#define ID_MAX 1024

/* Newest first. */
static const char *const handshake_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26",
						  "2024-11-05" };

const char *rpc_text(const json_t *object, const char *key)
{
	const json_t *string = json_object_get(object, key);
	const char *text = json_string_value(string);

	return text && strlen(text) == json_string_length(string) ? text : NULL;
}

const char *rpc_agree_version(const char *asked)
{
	ARRAY_FOR_EACH(version, handshake_versions)
		if (asked && text_equal(asked, *version))
			return *version;
	return handshake_versions[0];
}

json_t *rpc_versions(void)
{
	json_t *versions = json_pack("[s]", STATELESS_VERSION);

	ARRAY_FOR_EACH(version, handshake_versions)
		json_array_append_new(versions, json_string(*version));
	return versions;
}

json_t *rpc_server_info(void)
{
	return json_pack("{s:s, s:s}", "name", "hutch", "version", HUTCH_VERSION);
}

json_t *rpc_result(const struct rpc_caller *caller, json_t *result)
{
	if (caller->is_stateless)
		json_object_update_new(result,
				       json_pack("{s:s, s:{s:o}}", "resultType", "complete",
						 "_meta", META "serverInfo", rpc_server_info()));
	return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", caller->id, "result", result);
}

static json_t *error_with(json_t *id, enum rpc_code code, const char *text, json_t *data)
{
	return json_pack("{s:s, s:O?, s:{s:i, s:s, s:o*}}", "jsonrpc", "2.0", "id", id, "error",
			 "code", code, "message", text, "data", data);
}

json_t *rpc_error(const struct rpc_caller *caller, enum rpc_code code, const char *text)
{
	return error_with(caller->id, code, text, NULL);
}

void rpc_write(struct buf *out, json_t *message)
{
	json_text_append(out, message, JSON_COMPACT);
	buf_append(out, "\n", 1);
	json_decref(message);
}

/* This and the next two return a refusal, or NULL. */
static json_t *check_revision(struct rpc_caller *caller, const json_t *params)
{
	const json_t *meta = json_object_get(params, "_meta");
	const char *version = rpc_text(meta, META "protocolVersion");

	if (!version || text_equal(version, rpc_agree_version(version)))
		return NULL;
	if (!text_equal(version, STATELESS_VERSION))
		return error_with(
			caller->id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version",
			json_pack("{s:o, s:s}", "supported", rpc_versions(), "requested", version));
	if (!json_is_object(json_object_get(meta, META "clientCapabilities")))
		return rpc_error(caller, RPC_INVALID_PARAMS,
				 "_meta lacks " META "clientCapabilities");
	caller->is_stateless = true;
	return NULL;
}

static json_t *take_apart(struct rpc_message *message)
{
	const json_t *whole = message->whole;
	struct rpc_caller *caller = &message->caller;
	json_t *id = json_object_get(whole, "id"), *params = json_object_get(whole, "params");

	if (!json_is_object(whole))
		return rpc_error(caller, RPC_INVALID_REQUEST,
				 "a message is one object: send a batch as several lines");
	/* A response. This server asks nothing, and to refuse one could start a volley. */
	if (!json_object_get(whole, "method") &&
	    (json_object_get(whole, "result") || json_object_get(whole, "error")))
		return NULL;
	if (id && !json_is_integer(id) && !(json_is_string(id) && json_string_length(id) <= ID_MAX))
		return rpc_error(caller, RPC_INVALID_REQUEST,
				 "an id is a whole number or a string of up to 1,024 bytes");
	caller->id = id;
	if (!text_equal(rpc_text(whole, "jsonrpc") ?: "", "2.0") || !rpc_text(whole, "method"))
		return rpc_error(caller, RPC_INVALID_REQUEST,
				 "a request needs \"jsonrpc\": \"2.0\" and a \"method\"");
	message->params = json_is_object(params) ? params : NULL;
	if (id && params && !json_is_null(params) && !message->params)
		return rpc_error(caller, RPC_INVALID_PARAMS, "\"params\" must be an object");

	json_t *refusal = id ? check_revision(caller, params) : NULL;

	message->method = refusal ? NULL : rpc_text(whole, "method");
	return refusal;
}

static json_t *parse(const struct rpc_reader *reader, struct rpc_message *message)
{
	const struct buf *line = &reader->line;
	json_error_t fault;
	char text[80];

	if (reader->is_too_long || line->failed) {
		text_format(text, sizeof(text), "a message may have at most %d MiB",
			    (int)(RPC_LINE_MAX / MIB));
		return rpc_error(&message->caller, RPC_INVALID_REQUEST, text);
	}
	if (!line->length || (line->length == 1 && line->data[0] == '\r'))
		return NULL;
	message->whole =
		json_text_parse(line->data, line->length,
				JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
	if (message->whole)
		return take_apart(message);
	if (errno == ENOMEM)
		return rpc_error(&message->caller, RPC_PARSE_ERROR,
				 "there is no memory for the line");
	text_format(text, sizeof(text), "the line is not valid JSON at byte %d", fault.position);
	return rpc_error(&message->caller, RPC_PARSE_ERROR, text);
}

size_t rpc_read(struct rpc_reader *reader, const void *data, size_t length,
		struct rpc_message *message)
{
	const char *end = memchr(data, '\n', length);
	size_t part = end ? (size_t)(end - (const char *)data) : length;

	*message = (struct rpc_message){ 0 };
	reader->is_too_long |= part > RPC_LINE_MAX - reader->line.length;
	if (!reader->is_too_long && part)
		buf_append(&reader->line, data, part);
	if (!end)
		return length;
	message->refusal = parse(reader, message);
	buf_free(&reader->line);
	reader->is_too_long = false;
	return part + 1;
}

void rpc_message_free(struct rpc_message *message)
{
	json_decref(message->refusal);
	json_decref(message->whole);
	*message = (struct rpc_message){ 0 };
}
