#include "sandbox/image/convert.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/formats/json_text.h"
#include "base/path.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/image/bounds.h"
#include "sandbox/image/fetch.h"
#include "sandbox/image/image.h"
#include "sandbox/image/importer/protocol.h"
#include "sandbox/paths.h"
#include "sandbox/record.h"

#define LAYOUT_DIRECTORY "layout"
#define BAR_WIDTH 30
/* So long without so much processor time is a standstill. */
#define STANDSTILL_MS 60000
#define WORK_MIN_MS 120

enum {
	TAR,
	IMPORTER,
	MKSQUASHFS,
	STAGE_COUNT
};

struct conversion {
	struct pipeline pipeline;
	struct stage stages[STAGE_COUNT];
	bool shows_bar;
	uint64_t percent;
	uint64_t looked_ms, idle_ms, work_ms;
};

#define AUTO_CONVERSION CLEANUP(conversion_free)

/* clang-format off */
static const char *const tar_argv[] = {
	"tar", "--create", "--file=-", "--format=posix", "--numeric-owner", "--sparse", "--xattrs",
	"--one-file-system", "--warning=no-file-ignored", ".", NULL
};

/*
 * This is sqfstar by another name, under which version 4.5 can be given a level.
 *
 * A guest inflates a whole block to read any of it, so blocks are small and no two files share one.
 * The tables that every lookup reads are not compressed at all. The search for duplicates would
 * compare each file with all that are as long, which takes time in the square of their number.
 */
static const char *const mksquashfs_argv[] = {
	"mksquashfs", "-", IMAGE_FILE, "-tar", "-comp", "zstd", "-Xcompression-level", "3",
	"-b", "64K", "-no-fragments", "-noI", "-noX", "-root-mode", "755", "-mem", "128M",
	"-no-duplicates", "-exit-on-error", "-quiet", "-no-progress", NULL
};
/* clang-format on */

static void prepare_tar(void)
{
	unsetenv("TAR_OPTIONS");
}

static void prepare_importer(void)
{
	const rlim_t memory = IMAGE_MAX_MEMORY_GIB * GIB;

	setrlimit(RLIMIT_AS, &(struct rlimit){ memory, memory });
}

/*
 * mksquashfs gives `/` to whoever runs it, whatever its options say. A host without user namespaces
 * has to live with that, and can: a guest sees the root of its own disk there.
 */
static void prepare_mksquashfs(void)
{
	struct error ignored;

	unsetenv("SOURCE_DATE_EPOCH");
	if (getuid() || getgid())
		(void)!confine_user_namespace(0, 0, &ignored);
}

static void draw_bar(uint64_t percent)
{
	char bar[BAR_WIDTH + 1] = "";

	memset(bar, '#', percent * BAR_WIDTH / 100);
	fprintf(stderr, "\rImporting [%-*s] %3u%%", BAR_WIDTH, bar, (unsigned int)percent);
}

static void show_progress(struct conversion *conversion)
{
	char line[sizeof(IMPORTER_PROGRESS "100")];
	const char *number =
		text_after(stage_last_line(&conversion->stages[IMPORTER], line, sizeof(line)),
			   IMPORTER_PROGRESS);
	uint64_t percent;

	if (conversion->shows_bar && number && text_to_u64(number, 100, &percent) &&
	    percent > conversion->percent)
		draw_bar(conversion->percent = percent);
}

/*
 * mksquashfs waits for ever if it could not start its reader or its writer. Until the importer
 * speaks, it is the source that is awaited, which may take as long as it likes.
 */
static int check_for_standstill(struct conversion *conversion, struct error *err)
{
	const struct stage *importer = &conversion->stages[IMPORTER];
	uint64_t work_ms = stage_cpu_ms(importer) + stage_cpu_ms(&conversion->stages[MKSQUASHFS]);
	uint64_t now_ms = clock_now_ms();

	/* A longer gap means that the whole job was suspended. */
	conversion->idle_ms += MIN(now_ms - conversion->looked_ms, 1000);
	conversion->looked_ms = now_ms;
	if (!importer->said.length || work_ms - conversion->work_ms >= WORK_MIN_MS) {
		conversion->work_ms = work_ms;
		conversion->idle_ms = 0;
	}
	if (conversion->idle_ms < STANDSTILL_MS)
		return 0;
	return error_set(err, "mksquashfs has stood still for %d s: is the host short of threads?",
			 STANDSTILL_MS / 1000);
}

static int watch_conversion(struct pipeline *pipeline, struct error *err)
{
	struct conversion *conversion = container_of(pipeline, struct conversion, pipeline);

	show_progress(conversion);
	return check_for_standstill(conversion, err);
}

static int run(struct conversion *conversion, struct error *err)
{
	conversion->shows_bar = isatty(STDERR_FILENO);
	if (conversion->shows_bar)
		draw_bar(0);

	int result = pipeline_run(&conversion->pipeline, err);

	if (conversion->shows_bar && result == 0)
		draw_bar(100);
	if (conversion->shows_bar)
		fputc('\n', stderr);
	return result;
}

/* mksquashfs exits 0 after leaving things out, but never silently. */
static int check_silence(const struct stage *mksquashfs, struct error *err)
{
	char line[sizeof(err->message)];

	if (!mksquashfs->said.length)
		return 0;
	return error_set(err, "mksquashfs: %s", stage_last_line(mksquashfs, line, sizeof(line)));
}

static int keep_config(const struct buf *said, struct entry *draft, struct error *err)
{
	static const char start[] = "\n" IMPORTER_CONFIG;
	const char *text = (char *)said->data ?: "";
	const char *found = memmem(text, said->length, start, strlen(start));
	const char *json = found ? found + strlen(start) : text;
	json_t *config = json_text_parse(json, text + said->length - json, 0, NULL);

	if (!config)
		return error_errno(err, "cannot read the configuration from " IMPORTER_PROGRAM);
	return record_set(draft->record, "config", config, err);
}

static void conversion_free(struct conversion *conversion)
{
	ARRAY_FOR_EACH(stage, conversion->stages)
		buf_free(&stage->said);
}

static int convert(const struct source *source, struct entry *draft,
		   const struct interrupts *interrupts, struct error *err)
{
	char importer[PATH_MAX];
	const char *importer_argv[] = { importer, source->format, source->tag, NULL };
	size_t first = source->kind == SOURCE_DIRECTORY ? TAR : IMPORTER;
	AUTO_CONVERSION struct conversion conversion = {
		.pipeline = { &conversion.stages[first], STAGE_COUNT - first, source->fd, -1,
			      interrupts, watch_conversion },
		.stages = {
			[TAR] = { tar_argv, "tar", source->fd, prepare_tar, .sums_up = true },
			[IMPORTER] = { importer_argv, "hutch", draft->fd, prepare_importer },
			[MKSQUASHFS] = { mksquashfs_argv, "squashfs-tools", draft->fd, prepare_mksquashfs, .sums_up = true },
		},
	};

	if (paths_find_helper(importer, IMPORTER_PROGRAM, err) < 0 || run(&conversion, err) < 0 ||
	    check_silence(&conversion.stages[MKSQUASHFS], err) < 0)
		return -1;
	return keep_config(&conversion.stages[IMPORTER].said, draft, err);
}

int convert_source(const struct source *source, struct entry *draft,
		   const struct interrupts *interrupts, struct error *err)
{
	if (source->kind != SOURCE_REGISTRY)
		return convert(source, draft, interrupts, err);

	AUTO_SOURCE struct source layout = { source->text, SOURCE_IMPORTABLE, -1,
					     .format = IMPORTER_OCI };
	char path[PATH_MAX];

	if (entry_file_path(draft, LAYOUT_DIRECTORY, path, err) < 0)
		return -1;
	if (mkdir(path, S_IRWXU) == 0)
		layout.fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (layout.fd < 0)
		return error_errno(err, "cannot create %s", path);
	if (fetch_image(source->reference, layout.fd, interrupts, err) < 0 ||
	    convert(&layout, draft, interrupts, err) < 0)
		return -1;
	return path_remove_tree(path) < 0 ? error_errno(err, "cannot delete %s", path) : 0;
}
