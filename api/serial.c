#include "api/serial.h"

#include "api/console.h"
#include "api/limiters.h"
#include "base/fd.h"

struct serial_request {
	struct bucket_config limit;
	char path[PATH_MAX]; /* empty for the standard streams */
};

static const struct field serial_schema[] = {
	{ "serial_out_path", FIELD_STRING, STORED(struct serial_request, path), .min = 1 },
	{ "rate_limiter", BUCKET_FIELD(struct serial_request, limit) },
	{ 0 },
};

static int apply_serial(struct monitor *monitor, void *value, struct error *err)
{
	const struct serial_request *request = value;
	struct vm_host *host = &monitor->host;
	int fd = *request->path ? file_open_sink(request->path) : STDOUT_FILENO;

	if (fd < 0)
		return error_errno(err, "serial_out_path: cannot open %s", request->path);
	if (host->console_out_fd != STDOUT_FILENO)
		close(host->console_out_fd);
	host->console_out_fd = fd;
	host->console_in_fd = !*request->path && console_has_input() ? STDIN_FILENO : -1;
	host->console_limit = request->limit;
	return 0;
}

const struct api_object serial_object = { serial_schema, sizeof(struct serial_request),
					  apply_serial };
