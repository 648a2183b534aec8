#include "vmm/thread.h"

#include <errno.h>
#include <malloc.h>
#include <sys/prctl.h>

#include "base/log.h"

#define STACK_SIZE (256 * KIB)

static void *thread_main(void *arg)
{
	struct thread *thread = arg;
	struct error err;

	prctl(PR_SET_NAME, thread->name);
	log_name_thread(thread->name);
	if (thread->seccomp && confine_thread(thread->policy, &err) < 0)
		thread->refusal = err.code;
	sem_post(&thread->is_confined);
	if (!thread->refusal)
		thread->run(thread);
	return NULL;
}

static void on_kick(int signal)
{
}

static void prepare_process(void)
{
	struct sigaction kick = { .sa_handler = on_kick, .sa_flags = SA_RESTART };

	sigaction(THREAD_KICK_SIGNAL, &kick, NULL);
	/* A heap for each thread would cost pages, and system calls that the filters forbid. */
	mallopt(M_ARENA_MAX, 1);
}

static int create(struct thread *thread)
{
	/* These concern the thread itself, and blocking a fault would only skip its handler. */
	static const int own_signals[] = {
		THREAD_KICK_SIGNAL, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGXFSZ
	};
	pthread_attr_t attributes;
	sigset_t blocked;

	sigfillset(&blocked);
	ARRAY_FOR_EACH(signal, own_signals)
		sigdelset(&blocked, *signal);

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	int code = pthread_attr_setsigmask_np(&attributes, &blocked) ?:
			   pthread_create(&thread->id, &attributes, thread_main, thread);

	pthread_attr_destroy(&attributes);
	errno = code;
	return code ? -1 : 0;
}

int thread_start(struct thread *thread, struct error *err)
{
	static pthread_once_t prepared = PTHREAD_ONCE_INIT;

	pthread_once(&prepared, prepare_process);
	sem_init(&thread->is_confined, 0, 0);
	if (create(thread) < 0)
		return error_errno(err, "cannot start thread \"%s\"", thread->name);
	thread->started = true;
	return 0;
}

int thread_await(struct thread *thread, struct error *err)
{
	while (sem_wait(&thread->is_confined) < 0)
		;
	if (!thread->refusal)
		return 0;
	thread_join(thread);
	errno = thread->refusal;
	return error_errno(err, "cannot install the seccomp filter of thread \"%s\"", thread->name);
}

void thread_kick(const struct thread *thread)
{
	pthread_kill(thread->id, THREAD_KICK_SIGNAL);
}

void thread_join(struct thread *thread)
{
	if (thread->started)
		pthread_join(thread->id, NULL);
	thread->started = false;
}
