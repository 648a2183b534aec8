#include "vmm/worker.h"

#include "base/text.h"

static void run(struct thread *thread)
{
	loop_run(&container_of(thread, struct worker, thread)->loop);
}

int worker_init(struct worker *worker, bool blocks, bool seccomp, struct error *err)
{
	worker->thread = (struct thread){ .policy = blocks ? CONFINE_DISK : CONFINE_IO,
					  .seccomp = seccomp,
					  .run = run };
	text_copy(worker->thread.name, sizeof(worker->thread.name),
		  blocks ? "hutch_disk" : "hutch_io");
	if (loop_init(&worker->loop, err) < 0)
		return -1;
	loop_set_paused(&worker->loop, true);
	return 0;
}

int worker_start(struct worker *worker, struct error *err)
{
	return loop_share(&worker->loop, err) < 0 ? -1 : thread_start(&worker->thread, err);
}

static void quit(void *loop)
{
	loop_quit(loop);
}

void worker_stop(struct worker *worker)
{
	if (worker->thread.started)
		loop_call(&worker->loop, quit, &worker->loop);
	thread_join(&worker->thread);
	loop_unshare(&worker->loop);
}
