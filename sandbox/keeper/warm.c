#include "sandbox/keeper/warm.h"

#include "sandbox/cache.h"
#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/starter.h"
#include "sandbox/sandbox.h"

static int boot_blank(struct machine *machine, struct error *err)
{
	machine_kill(machine);
	if (layers_delete(machine->sandbox, err) < 0 ||
	    starter_order(STARTER_BLANK_DISK, 0, STARTER_NO_STREAMS, err) < 0)
		return -1;
	return machine_boot(machine, err);
}

static int start_from_cache(struct machine *machine, const json_t *inputs, struct error *err)
{
	AUTO_ENTRY struct entry cached = { 0 };

	if (!cache_find(&cached, inputs))
		return error_set(err, "no snapshot is cached");
	if (sandbox_share_snapshot(&cached, machine->sandbox, err) < 0)
		return -1;
	return machine_restore(machine, err);
}

/*
 * What every start does costs less the second time, when the files are in the guest's memory. The
 * name is as long as a random one, which can then take its place in those files.
 */
static int rehearse(struct machine *machine, struct error *err)
{
	if (agent_assign(machine, "box-00000000", err) < 0)
		return -1;
	return agent_call(machine, AGENT_PRELOAD, &(struct buf){ 0 }, err);
}

/* The monitor that wrote the snapshot could still change it, so that one runs nothing of the
 * user's. */
static int fill_cache(struct machine *machine, json_t *inputs, struct error *err)
{
	AUTO_ENTRY struct entry draft = { 0 };

	if (entry_draft(&draft, ENTRY_CACHED, err) < 0 || rehearse(machine, err) < 0 ||
	    machine_set_paused(machine, true, err) < 0 || machine_save(machine, &draft, err) < 0 ||
	    machine_resume_from(machine, &draft, err) < 0)
		return -1;
	return cache_publish(&draft, inputs, err);
}

int warm_start(struct machine *machine, struct error *err)
{
	json_auto_t *inputs = machine_boot_inputs(machine);

	if (start_from_cache(machine, inputs, err) == 0)
		return 0;
	if (err->code == EINTR || boot_blank(machine, err) < 0)
		return -1;
	if (fill_cache(machine, inputs, err) == 0)
		return 0;
	return err->code == EINTR ? -1 : boot_blank(machine, err);
}
