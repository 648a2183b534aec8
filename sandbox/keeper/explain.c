#include "sandbox/keeper/explain.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sandbox/keeper/cgroup.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

/* Between a connection's end and that of the monitor which was its cause. */
#define DEATH_TIMEOUT_MS 1000

static void quote(struct error *err, const char *label, const char *line)
{
	if (*line)
		text_append(err->message, sizeof(err->message), " (%s%s)", label, line);
}

bool explain_end(const struct machine *machine, struct error *err)
{
	const struct console *console = &machine->monitor.console;
	int status = machine->monitor.status;

	if (console->panic[0] && console->short_of_memory) {
		error_format(err, ERROR_PLAIN,
			     "the guest ran out of memory: raise --memory from %" PRIu64 "M",
			     sandbox_number(machine->sandbox, "memory_mib"));
		quote(err, "its kernel panicked: ", console->panic);
	} else if (console->panic[0]) {
		error_format(err, ERROR_PLAIN, "the guest's kernel panicked: %s", console->panic);
		quote(err, "", console->complaint);
		quote(err, "", console->disk_fault ?: "");
	} else if (WIFSIGNALED(status)) {
		error_format(err, ERROR_PLAIN, "the monitor was killed by signal %d (%s)%s",
			     WTERMSIG(status), strsignal(WTERMSIG(status)),
			     cgroup_ran_out_of_memory(machine->cgroup) ?
				     ", for lack of memory on the host or in its cgroup" :
				     "");
	} else if (status) {
		error_format(err, ERROR_PLAIN, "the monitor ended with code %d",
			     WEXITSTATUS(status));
		quote(err, "its last words: ", console->last_line);
	} else {
		error_format(err, ERROR_PLAIN, "the guest shut down");
		return true;
	}
	return false;
}

int explain_loss(struct machine *machine, struct error *err)
{
	monitor_set_timeout(&machine->monitor, DEATH_TIMEOUT_MS);
	if (monitor_wait_for_end(&machine->monitor))
		explain_end(machine, err);
	return -1;
}

int explain_failed_request(struct machine *machine, struct error *err)
{
	bool has_hung_up =
		err->code == ECONNRESET || err->code == ECONNREFUSED || err->code == EPIPE;

	if (has_hung_up || monitor_has_ended(&machine->monitor))
		explain_loss(machine, err);
	if (has_hung_up && !monitor_has_ended(&machine->monitor))
		quote(err, "its last words: ", machine->monitor.console.last_line);
	return -1;
}

int explain_failed_boot(struct machine *machine, struct error *err)
{
	const struct console *console = &machine->monitor.console;

	if (err->code != ETIMEDOUT)
		return explain_loss(machine, err);
	error_format(err, ERROR_PLAIN,
		     "the guest did not boot within %g s: on a slow host, set HUTCH_BOOT_TIMEOUT",
		     (double)machine->patience_ms / 1000);
	quote(err,
	      "its console's last line: ", console->panic[0] ? console->panic : console->last_line);
	return -1;
}

void explain_stuck_shutdown(const struct machine *machine, struct error *reason)
{
	text_append(reason->message, sizeof(reason->message), SANDBOX_WAS_KILLED);
	quote(reason, "its console's last line: ", machine->monitor.console.last_line);
}
