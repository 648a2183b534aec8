#include "devices/mmds_http.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/formats/json_text.h"
#include "base/text.h"

#define TOKEN_PATH "/latest/api/token"
#define TTL_MAX_S 21600

/* Firecracker's name for each, and EC2's. */
static const char *const token_headers[] = { "X-metadata-token", "X-aws-ec2-metadata-token" };
static const char *const ttl_headers[] = { "X-metadata-token-ttl-seconds",
					   "X-aws-ec2-metadata-token-ttl-seconds" };

struct response {
	unsigned int status;
	bool is_json;
	bool closes;
	char header[64]; /* one more than the usual ones, with its line end */
	struct buf body;
};

#define respond(response, code, ...) \
	((response)->status = (code), buf_printf(&(response)->body, __VA_ARGS__))

static void finish(struct response *response, struct buf *out)
{
	buf_printf(out,
		   "HTTP/1.1 %u \r\nServer: Firecracker API\r\nConnection: %s\r\n%s"
		   "Content-Type: %s\r\nContent-Length: %zu\r\n\r\n",
		   response->status, response->closes ? "close" : "keep-alive", response->header,
		   response->is_json ? "application/json" : "text/plain", response->body.length);
	buf_append(out, response->body.data, response->body.length);
	out->failed |= response->body.failed;
	buf_free(&response->body);
}

/* The second name if the request uses only that one, or else the first. */
static const char *name_in_use(const struct http_message *request, const char *const names[2])
{
	return names[!http_header(request, names[0]) && http_header(request, names[1])];
}

static void list_keys(json_t *object, struct buf *out)
{
	const char *separator = "";

	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		buf_printf(out, "%s%s%s", separator, json_object_iter_key(at),
			   json_is_object(json_object_iter_value(at)) ? "/" : "");
		separator = "\n";
	}
}

static void show_value(json_t *value, bool as_json, struct response *response)
{
	struct buf *body = &response->body;

	response->status = 200;
	if (as_json)
		json_text_append(body, value, mmds_dump_flags(value));
	else if (json_is_string(value))
		buf_append(body, json_string_value(value), json_string_length(value));
	else if (json_is_object(value))
		list_keys(value, body);
	else
		respond(response, 501, "Cannot retrieve value. The value has an unsupported type.");
}

static void read_value(struct mmds *mmds, const struct http_message *request,
		       struct response *response)
{
	json_auto_t *value = mmds_store_get(&mmds->store, request->path);
	bool wants_json = text_equal(http_header(request, "Accept") ?: "", "application/json");

	if (!value) {
		respond(response, 404, "Resource not found: %s.", request->path);
		return;
	}
	show_value(value, wants_json && !mmds->config.imds_compat, response);
	/* Firecracker gives the type that was asked for even to the text of `imds_compat`. */
	response->is_json = wants_json && response->status == 200;
}

static void answer_get(struct mmds *mmds, const struct http_message *request, uint64_t now_ns,
		       struct response *response)
{
	const char *token = http_header(request, name_in_use(request, token_headers));
	bool is_valid = token && mmds_token_is_valid(&mmds->keys, token, now_ns);

	if (!is_valid)
		metric_count(token ? &mmds_counts.rx_invalid_token : &mmds_counts.rx_no_token);
	if (is_valid || mmds->config.version == MMDS_V1)
		read_value(mmds, request, response);
	else if (token)
		respond(response, 401, "MMDS token not valid.");
	else
		respond(response, 401,
			"No MMDS token provided. Use `%s` or `%s` header to specify the session token.",
			token_headers[0], token_headers[1]);
}

static void issue_token(const struct mmds *mmds, const struct http_message *request,
			uint64_t now_ns, struct response *response)
{
	const char *name = name_in_use(request, ttl_headers);
	const char *ttl = http_header(request, name);
	uint64_t ttl_s;

	if (!ttl) {
		respond(response, 400,
			"Token time to live value not found. "
			"Use `%s` or `%s` header to specify the token's lifetime.",
			ttl_headers[0], ttl_headers[1]);
	} else if (!text_to_u64(ttl, TTL_MAX_S, &ttl_s) || !ttl_s) {
		respond(response, 400,
			"Invalid time to live value provided for token: %s. "
			"Please provide a value between 1 and %d.",
			ttl, TTL_MAX_S);
	} else {
		struct mmds_token token = mmds_token_issue(&mmds->keys, now_ns + ttl_s * NS_PER_S);

		respond(response, 200, "%s", token.text);
		text_format(response->header, sizeof(response->header), "%s: %" PRIu64 "\r\n", name,
			    ttl_s);
	}
}

static bool is_token_path(const char *path)
{
	for (const char *wanted = TOKEN_PATH; *wanted; wanted++) {
		if (*path != *wanted)
			return false;
		path += *path == '/' ? strspn(path, "/") : 1;
	}
	return !*path;
}

static void answer_put(const struct mmds *mmds, const struct http_message *request, uint64_t now_ns,
		       struct response *response)
{
	/* A proxy in the guest must not fetch tokens for its clients. */
	if (http_header(request, "X-Forwarded-For"))
		respond(response, 400,
			"Invalid header. Reason: Unsupported header name. Key: X-Forwarded-For");
	else if (!is_token_path(request->path))
		respond(response, 404, "Resource not found: %s.", request->path);
	else
		issue_token(mmds, request, now_ns, response);
}

static void refuse_method(const char *method, struct response *response)
{
	if (text_equal(method, "PATCH") || text_equal(method, "DELETE")) {
		respond(response, 405, "Not allowed HTTP method.");
		text_copy(response->header, sizeof(response->header), "Allow: GET, PUT\r\n");
	} else {
		respond(response, 501, "Unsupported HTTP method.");
		/* After HEAD, the client would take this body for the next response. */
		response->closes = true;
	}
}

bool mmds_http_answer(struct mmds *mmds, const struct http_message *request, uint64_t now_ns,
		      struct buf *out)
{
	struct response response = { .closes = !request->keep_alive };

	if (request->path[0] != '/')
		respond(&response, 400, "Invalid URI.");
	else if (text_equal(request->method, "GET"))
		answer_get(mmds, request, now_ns, &response);
	else if (text_equal(request->method, "PUT"))
		answer_put(mmds, request, now_ns, &response);
	else
		refuse_method(request->method, &response);
	finish(&response, out);
	return !response.closes;
}

void mmds_http_refuse(const char *cause, struct buf *out)
{
	struct response response = { .closes = true };

	respond(&response, 400, "Invalid request: %s.", cause);
	finish(&response, out);
}
