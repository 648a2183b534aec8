/*
 * What each request means. api/openapi.yaml says the same to people, and a test compares the two.
 */
#pragma once

#include "api/objects.h"
#include "base/formats/http.h"

/* A route has one of `object`, `report`, `handle` and `unbuilt`. */
struct route {
	const char *method;
	const char *path; /* a last segment in braces must equal the body's field of that name */
	const struct api_object *object; /* the body, which is applied */
	enum monitor_phase phase;
	bool merges;	       /* the body holds only what is to change */
	bool body_is_optional; /* none is as good as `{}` */
	bool is_exact;	       /* surplus segments are not ignored */
	json_t *(*report)(const struct monitor *monitor);
	/* For JSON of any shape. The body is NULL if the method has none. */
	int (*handle)(struct monitor *monitor, json_t *body, struct reply *reply,
		      struct error *err);
	const char *unbuilt;
};

/* The last has no method. */
extern const struct route routes[];

/* Has the reply sent, now or later. A request that fails has changed nothing. */
void routes_serve(struct monitor *monitor, const struct http_message *request, struct reply *reply);
