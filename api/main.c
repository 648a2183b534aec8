#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "api/console.h"
#include "api/control.h"
#include "api/exit_code.h"
#include "api/flags.h"
#include "api/logger.h"
#include "api/metrics.h"
#include "api/server.h"
#include "api/signals.h"
#include "base/clock.h"
#include "base/formats/state_file.h"
#include "base/text.h"

/* Enough for every vsock and API connection at once. It is also the jailer's default limit. */
#define DESCRIPTORS_WANTED 2048

static void print_version(void)
{
	/* Kata reads the first line, and refuses a version that Firecracker never had. */
	if (text_equal(program_invocation_short_name, "firecracker"))
		puts("Firecracker v" FIRECRACKER_VERSION);
	puts("hutch-vmm " HUTCH_VERSION);
}

static void print_snapshot_version(uint32_t version)
{
	printf("v%" PRIu32 ".0.0\n", version);
}

static int describe_snapshot(const char *path)
{
	struct state_file file = { 0 };
	struct error err;
	int result = state_file_read(&file, path, &err);

	buf_free(&file.bytes);
	if (result < 0) {
		fprintf(stderr, "hutch-vmm: %s\n", err.message);
		return EXIT_FAILURE;
	}
	print_snapshot_version(file.version);
	return EXIT_SUCCESS;
}

/* Once threads share the table, each doubling of it waits milliseconds for an RCU grace period. */
static void grow_descriptor_table(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	if (limit.rlim_cur < DESCRIPTORS_WANTED) {
		limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTORS_WANTED);
		setrlimit(RLIMIT_NOFILE, &limit);
	}

	int last = fcntl(STDERR_FILENO, F_DUPFD, (int)MIN(limit.rlim_cur, DESCRIPTORS_WANTED) - 1);

	close_fd(&last);
}

/* Left to itself, Jansson would look for /dev/urandom, which a jail need not have. */
static void seed_json(void)
{
	size_t seed;

	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) == sizeof(seed))
		json_object_seed(seed);
}

/* Returns an exit code, as run() does. */
static int start_log(const struct flags *flags, struct error *err)
{
	const struct choice *level = choice_find(logger_levels, flags->log_level ?: "Info", true);
	struct logger_config config = {
		.has_show_level = true,
		.show_level = flags->show_level,
		.has_show_origin = true,
		.show_origin = flags->show_log_origin,
		.has_module = true,
	};

	if (!level) {
		error_set(err, "--level: '%s' is not Off, Error, Warn, Info, Debug or Trace",
			  flags->log_level);
		return EXIT_BAD_LOG_LEVEL;
	}
	config.level = level->value;
	if (!text_copy(config.path, sizeof(config.path), flags->log_path ?: "") ||
	    !text_copy(config.module, sizeof(config.module), flags->log_module ?: "")) {
		error_set(err, "--log-path or --module is too long");
		return EXIT_BAD_ARGUMENTS;
	}
	logger_init(flags->id);
	return logger_update(&config, err) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The jailer's time is included. Without it, there is no knowing when the process began. */
static void record_start_up_time(const struct flags *flags)
{
	uint64_t now_us = clock_ns(CLOCK_MONOTONIC) / NS_PER_US;
	uint64_t cpu_us =
		clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_US + flags->parent_cpu_time_us;

	now_us -= MIN(now_us, flags->start_time_us);
	cpu_us -= MIN(cpu_us, flags->start_time_cpu_us);
	api_counts.process_startup_time_us = now_us;
	api_counts.process_startup_time_cpu_us = cpu_us;
	log_debug("Start-up took %" PRIu64 " us, and %" PRIu64
		  " us of CPU time, with the jailer's.",
		  now_us, cpu_us);
}

static int start(struct monitor *monitor, const struct flags *flags, struct error *err)
{
	static struct server server;

	server = (struct server){ .monitor = monitor, .body_max = flags->payload_max };
	monitor->id = flags->id;
	monitor->host.seccomp = !flags->no_seccomp;
	monitor->host.boot_timer = flags->boot_timer;
	grow_descriptor_table();
	seed_json();
	if (control_prepare(flags, err) < 0 || monitor_init(monitor, err) < 0)
		return -1;
	monitor->spec.mmds.store.size_max = flags->metadata_max;
	if (flags->metrics_path && metrics_open(monitor, flags->metrics_path, err) < 0)
		return -1;
	if (!flags->no_api) {
		if (server_listen(&server, flags->api_socket, err) < 0)
			return -1;
		log_info("API server started.");
	}
	if (flags->start_time_us)
		record_start_up_time(flags);
	return 0;
}

/* Returns the exit code. With any but EXIT_SUCCESS, the error says why. */
static int run(const struct flags *flags, struct error *err)
{
	static struct monitor monitor;
	int code = start_log(flags, err);

	if (code != EXIT_SUCCESS)
		return code;
	log_info("Running Firecracker v" FIRECRACKER_VERSION " (hutch-vmm " HUTCH_VERSION ")");
	if (start(&monitor, flags, err) == 0 && control_run(&monitor, err) == 0) {
		log_info("Firecracker exiting successfully. exit_code=0");
		return EXIT_SUCCESS;
	}
	log_error("Firecracker exiting with error. exit_code=%d: %s", EXIT_FAILURE, err->message);
	return EXIT_FAILURE;
}

int main(int argc, char *argv[])
{
	struct flags flags;
	struct error err;

	if (flags_parse(&flags, argc, argv, &err) < 0) {
		fprintf(stderr, "hutch-vmm: %s\nTry 'hutch-vmm --help'.\n", err.message);
		return EXIT_BAD_ARGUMENTS;
	}
	if (flags.help || flags.version) {
		(flags.help ? flags_print_help : print_version)();
		return EXIT_SUCCESS;
	}
	if (flags.snapshot_version) {
		print_snapshot_version(STATE_FILE_VERSION);
		return EXIT_SUCCESS;
	}
	if (flags.describe_snapshot)
		return describe_snapshot(flags.describe_snapshot);

	signals_install();

	int code = console_open(&err) < 0 ? EXIT_FAILURE : run(&flags, &err);

	if (code != EXIT_SUCCESS)
		fprintf(stderr, "hutch-vmm: %s\n", err.message);
	console_close();
	return code;
}
