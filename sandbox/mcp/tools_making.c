/* The tools that make a sandbox or a snapshot. */
#include "base/text.h"
#include "sandbox/create.h"
#include "sandbox/mcp/tool.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

static int launch(struct task *task, struct creation *creation, struct error *err)
{
	json_t *spec = sandbox_spec(&creation->draft);

	if (record_set(json_object_get(spec, "labels"), MCP_LABEL, json_string(task->grant->owner),
		       err) < 0 ||
	    create_launch(creation, task->name, task->name, true, &task->made, err) < 0)
		return -1;
	json_object_update_new(task->result,
			       json_pack("{s:s, s:s*}", "sandbox", task->name, "image",
					 record_text(task->made.spec, "image")));
	return 0;
}

/* With no settings of its own, a clone has exactly its source's limits, allow-list and mounts. */
static int launch_clone(struct task *task, struct error *err)
{
	AUTO_CREATION struct creation creation = { 0 };

	if (create_prepare_clone(&creation, &task->snapshot, &(struct settings){ 0 }, err) < 0)
		return -1;
	entry_close(&task->snapshot);
	return launch(task, &creation, err);
}

/* An earlier sandbox may have put a link in the path of one mount, by way of another. */
static int check_mounts(const struct grant *grant, const json_t *spec, struct error *err)
{
	json_t *mounts = json_object_get(spec, "mounts");

	if (mounts && !json_equal(mounts, json_object_get(grant->spec, "mounts")))
		return error_set(err, "the path of a --mount leads elsewhere than when the server "
				      "started, so the operator has to look at it");
	return 0;
}

static int launch_image(struct task *task, struct error *err)
{
	AUTO_CREATION struct creation creation = { 0 };
	struct settings settings = task->grant->settings;

	settings.image = record_text(task->arguments, "image");
	if (!settings.image && settings.images.count)
		settings.image = settings.images.items[0];
	/* It may have to fetch the image. */
	worker_set_killable(true);
	if (create_prepare(&creation, &settings, err) < 0)
		return -1;
	worker_set_killable(false);
	if (check_mounts(task->grant, sandbox_spec(&creation.draft), err) < 0 ||
	    create_keep_context(&creation, &settings, err) < 0)
		return -1;
	return launch(task, &creation, err);
}

static int check_create(const struct grant *grant, const json_t *arguments, struct error *err)
{
	const struct option_list *images = &grant->settings.images;
	const char *image = record_text(arguments, "image");

	if (!image)
		return 0;
	if (record_text(arguments, "snapshot"))
		return error_set(err,
				 "a snapshot has its image: give 'image' or 'snapshot', not both");
	for (size_t i = 0; i < images->count; i++)
		if (text_equal(image, images->items[i]))
			return 0;
	return error_set(
		err,
		"the operator has not allowed image '%.255s': leave 'image' out, or choose "
		"one that list gives",
		image);
}

static int create(struct task *task, struct error *err)
{
	if (!record_text(task->arguments, "snapshot"))
		return launch_image(task, err);
	return entry_read(&task->snapshot, err) < 0 ? -1 : launch_clone(task, err);
}

static int save(struct task *task, const char *snapshot, struct error *err)
{
	AUTO_SESSION struct session source = { 0 };

	if (task_open_sandbox(task, &source, err) < 0 ||
	    session_save(&source, snapshot, &task->snapshot, err) < 0)
		return -1;
	return record_set(task->result, "parent", json_string(source.name), err);
}

static int fork_sandbox(struct task *task, struct error *err)
{
	if (entry_draft(&task->snapshot, ENTRY_SNAPSHOT, err) < 0 || save(task, NULL, err) < 0)
		return -1;
	return launch_clone(task, err);
}

static int snapshot(struct task *task, struct error *err)
{
	if (record_set(task->result, "snapshot", json_string(task->name), err) < 0 ||
	    save(task, task->name, err) < 0)
		return -1;
	return entry_write(&task->snapshot, err);
}

const struct tool tool_create = {
	.name = "create",
	.description =
		"Start a sandbox, an isolated Linux machine, and return its name. It keeps its files "
		"and processes until it is removed or this server ends.",
	.parameters =
		(const struct parameter[]){
			{ "image", PARAMETER_TEXT,
			  "One of the images that list gives; by default the first" },
			{ "snapshot", PARAMETER_TEXT,
			  "A snapshot to go on from, in place of an image" },
			{ 0 },
		},
	.effect = TOOL_ADDS,
	.makes = HOLDS_SANDBOX,
	.check = check_create,
	.work = create,
};

const struct tool tool_fork = {
	.name = "fork",
	.description =
		"Clone a sandbox, with its files and running processes, and return the clone's name. "
		"From then on the two share only mounted directories.",
	.parameters = (const struct parameter[]){ SANDBOX_PARAMETER, { 0 } },
	.effect = TOOL_ADDS,
	.makes = HOLDS_SANDBOX,
	.work = fork_sandbox,
};

const struct tool tool_snapshot = {
	.name = "snapshot",
	.description =
		"Save a sandbox's files and running processes, and return a name that create can "
		"start from any number of times. The sandbox carries on. Mounted directories are not "
		"saved.",
	.parameters = (const struct parameter[]){ SANDBOX_PARAMETER, { 0 } },
	.effect = TOOL_ADDS,
	.makes = HOLDS_SNAPSHOT,
	.work = snapshot,
};
