/* What the metadata service says to a guest. Both functions append one whole response. */
#pragma once

#include "base/buf.h"
#include "base/formats/http.h"
#include "devices/mmds.h"

/* False if the response ends the connection. */
MUST_CHECK bool mmds_http_answer(struct mmds *mmds, const struct http_message *request,
				 uint64_t now_ns, struct buf *out);
/* For bytes that are not a request. It ends the connection. */
void mmds_http_refuse(const char *cause, struct buf *out);
