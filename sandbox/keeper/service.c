#include "sandbox/keeper/service.h"

#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/egress.h"
#include "sandbox/keeper/explain.h"
#include "sandbox/keeper/mounts.h"
#include "sandbox/keeper/publish.h"
#include "sandbox/keeper/trace.h"

static int assign_identity(struct keeper *keeper, struct error *err)
{
	return agent_assign(&keeper->machine, keeper->sandbox->name, err);
}

/* In the order in which they start. */
static const struct service services[] = {
	{ egress_start, egress_stop },
	{ NULL, publish_cut },
	{ assign_identity },
	{ mounts_start, mounts_stop },
	/* It waits for the guest, so it stops first: no command is to see the others go. */
	{ trace_start, trace_stop },
};

int services_start(struct keeper *keeper, struct error *err)
{
	ARRAY_FOR_EACH(service, services)
		if (service->start && service->start(keeper, err) < 0)
			return explain_loss(&keeper->machine, err);
	return 0;
}

void services_stop(struct keeper *keeper)
{
	for (size_t i = ARRAY_SIZE(services); i--;)
		if (services[i].stop)
			services[i].stop(keeper);
}
