/*
 * Work that checks itself, for a guest that is saved and restored in the middle of it.
 *
 *   load JOB ARGUMENT [JOB ARGUMENT]...
 *
 * Each job runs for ever in a process of its own, and counts its steps. One that finds something
 * wrong says so on standard error, after "load: ", and ends. A connection to REPORT_PORT over vsock
 * gets each job's count, as a 64-bit word.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

#define JOBS_MAX 16
#define ECHO_PORT 7000
#define REPORT_PORT 7001
#define TICK_US 100000

/* In this many steps a job visits all its blocks. */
#define ROUND_STEPS 8
/* Few blocks change in a round, so that most must come from earlier diffs and layers. */
#define REWRITE_ONE_IN 4
#define MEMORY_BLOCKS 512
#define MEMORY_BLOCK_SIZE (4 * KIB)
#define DISK_BLOCK_SIZE (100 * KIB) /* across the clusters of a layer */

static struct shared {
	_Atomic uint64_t steps[JOBS_MAX];
	_Atomic uint64_t latest_ns;
} * shared;

static unsigned int job_index;

static size_t place_in_round(void)
{
	return shared->steps[job_index] % ROUND_STEPS;
}

static void move_to_cpu(const char *number)
{
	cpu_set_t set = { 0 };
	uint64_t cpu;

	if (!text_to_u64(number, CPU_SETSIZE - 1, &cpu))
		errx(1, "%s is not a CPU", number);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "cannot move to CPU %s", number);
}

/* A step is a sleep, after which the time is not before any that was seen on any CPU. */
static void watch_clock(const char *cpu)
{
	for (move_to_cpu(cpu);; shared->steps[job_index]++) {
		usleep(TICK_US);

		uint64_t seen_ns = shared->latest_ns, now_ns = clock_ns(CLOCK_MONOTONIC);

		if (now_ns < seen_ns)
			errx(1, "time went back by %ju ns on CPU %s", seen_ns - now_ns, cpu);
		shared->latest_ns = now_ns;
	}
}

/* A block's contents follow from a seed. Seed 0 is the zeroes that it starts with. */
static uint64_t word_at(uint64_t seed, size_t index)
{
	return seed * (2 * index + 1) * 0x9e3779b97f4a7c15;
}

/* Checks a block, and returns whether it then gave it a new seed and contents. */
static bool visit(uint64_t *words, size_t size, uint64_t *seed, const char *place, size_t block)
{
	for (size_t i = 0; i < size / sizeof(*words); i++)
		if (words[i] != word_at(*seed, i))
			errx(1, "%s: word %zu of block %zu is %#jx, not %#jx", place, i, block,
			     words[i], word_at(*seed, i));
	if (*seed && random() % REWRITE_ONE_IN)
		return false;
	/* Not from random(), by which a clone would repeat the very writes of its parent. */
	*seed = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = word_at(*seed, i);
	return true;
}

static void churn_memory(const char *cpu)
{
	static uint64_t blocks[MEMORY_BLOCKS][MEMORY_BLOCK_SIZE / 8], seeds[MEMORY_BLOCKS];

	for (move_to_cpu(cpu);; shared->steps[job_index]++) {
		for (size_t i = place_in_round(); i < MEMORY_BLOCKS; i += ROUND_STEPS)
			visit(blocks[i], MEMORY_BLOCK_SIZE, &seeds[i], "memory", i);
		usleep(TICK_US);
	}
}

/* The seeds are in memory, so the disk has to be of the same instant. */
static void churn_disk(const char *path)
{
	static _Alignas(4096) uint64_t words[DISK_BLOCK_SIZE / 8], seeds[ROUND_STEPS];
	int fd = open(path, O_RDWR | O_DIRECT);

	for (;; shared->steps[job_index]++) {
		size_t i = place_in_round();

		if (fd_pread_all(fd, words, sizeof(words), i * sizeof(words)) < 0 ||
		    (visit(words, sizeof(words), &seeds[i], path, i) &&
		     fd_pwrite_all(fd, words, sizeof(words), i * sizeof(words)) < 0))
			err(1, "%s", path);
	}
}

static int listen_on(const char *family, uint16_t port)
{
	const struct sockaddr_vm vsock = { AF_VSOCK, .svm_port = port, .svm_cid = VMADDR_CID_ANY };
	const struct sockaddr_in tcp = { AF_INET, htons(port) };
	const struct sockaddr *address =
		text_equal(family, "vsock") ? (void *)&vsock : (void *)&tcp;
	int fd = socket(address->sa_family, SOCK_STREAM, 0);

	if (fd < 0 || bind(fd, address, sizeof(*address)) < 0 || listen(fd, 1) < 0)
		err(1, "cannot listen on %s", family);
	return fd;
}

static void echo(int fd)
{
	static char data[64 * KIB];
	ssize_t length;

	while ((length = read(fd, data, sizeof(data))) > 0 && fd_write_all(fd, data, length) == 0)
		;
}

/* A step is a connection that has ended. Only vsock's are sure to, so each has its own process. */
static void serve_echo(const char *family)
{
	int listener = listen_on(family, ECHO_PORT), fd;

	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	for (; (fd = accept(listener, NULL, NULL)) >= 0; close(fd)) {
		if (fork() == 0) {
			echo(fd);
			shared->steps[job_index]++;
			_exit(0);
		}
	}
	err(1, "cannot accept on %s", family);
}

static const struct job {
	const char *name;
	void (*run)(const char *argument);
} jobs[] = {
	{ "clock", watch_clock },   /* CPU */
	{ "memory", churn_memory }, /* CPU */
	{ "disk", churn_disk },	    /* a device that is all zeroes */
	{ "echo", serve_echo },	    /* vsock or tcp */
};

static void run_job(const char *name, const char *argument)
{
	ARRAY_FOR_EACH(job, jobs)
		if (text_equal(job->name, name))
			job->run(argument);
	errx(2, "unknown job %s", name);
}

static _Noreturn void serve_reports(int listener)
{
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd))
		send(fd, shared->steps, job_index * sizeof(shared->steps[0]), MSG_NOSIGNAL);
	err(1, "cannot accept a request for a report");
}

int main(int argc, char *argv[])
{
	if (argc < 3 || argc % 2 == 0 || argc > 1 + 2 * JOBS_MAX)
		errx(2, "usage: load JOB ARGUMENT [JOB ARGUMENT]...");
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		err(1, "cannot map the counts");
	for (char **job = argv + 1; *job; job += 2, job_index++)
		if (fork() == 0)
			run_job(job[0], job[1]);

	int listener = listen_on("vsock", REPORT_PORT);

	if (fork() == 0)
		serve_reports(listener);
	return 0;
}
