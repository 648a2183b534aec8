/*
 * JSON-RPC 2.0 as the Model Context Protocol has it on standard streams: one message a line. Any
 * bytes may be given, and nothing here does I/O.
 */
#pragma once

#include <jansson.h>

#include "base/buf.h"

#define RPC_LINE_MAX (16 * MIB)

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_UNSUPPORTED_VERSION = -32022,
};

/* All zeroes is one that has read nothing. */
struct rpc_reader {
	struct buf line;
	bool is_too_long; /* the rest of the line is dropped */
};

/* All that an answer depends on. */
struct rpc_caller {
	json_t *id;	   /* NULL for a notification */
	bool is_stateless; /* it names its revision itself, where earlier ones shake hands */
};

/* It has a method, or a refusal to send, or else needs no attention. */
struct rpc_message {
	struct rpc_caller caller;
	const char *method;
	json_t *params; /* an object, or NULL */
	json_t *refusal;
	json_t *whole; /* which the caller, the method and the params are parts of */
};

/* Takes bytes up to the end of a line, and returns how many. There it fills in the message. */
size_t rpc_read(struct rpc_reader *reader, const void *data, size_t length,
		struct rpc_message *message);
void rpc_message_free(struct rpc_message *message);

/* The revision with which to answer `initialize`, which may have asked for NULL. */
const char *rpc_agree_version(const char *asked);
MUST_CHECK json_t *rpc_versions(void);
MUST_CHECK json_t *rpc_server_info(void);

/* Whole responses. The first takes over the result, which is an object. */
MUST_CHECK json_t *rpc_result(const struct rpc_caller *caller, json_t *result);
MUST_CHECK json_t *rpc_error(const struct rpc_caller *caller, enum rpc_code code, const char *text);
/* Appends a message's line, and releases the message. A NULL one makes the buffer fail. */
void rpc_write(struct buf *out, json_t *message);

/* NULL for a member that is missing, is no string, or holds a NUL. */
const char *rpc_text(const json_t *object, const char *key);
