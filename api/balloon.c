#include "api/balloon.h"

/* clang-format off */
static const struct field balloon_schema[] = {
	{ "amount_mib", FIELD_UINT, STORED(struct device_config, balloon.amount_mib),
	  FIELD_REQUIRED },
	{ "deflate_on_oom", FIELD_BOOL, STORED(struct device_config, balloon.deflate_on_oom),
	  FIELD_REQUIRED },
	{ "stats_polling_interval_s", FIELD_UINT,
	  STORED(struct device_config, balloon.stats_interval_s), FIELD_NOT_NULL },
	{ "free_page_hinting", FIELD_BOOL, STORED(struct device_config, balloon.hinting),
	  FIELD_NOT_NULL },
	{ "free_page_reporting", FIELD_BOOL, STORED(struct device_config, balloon.reporting),
	  FIELD_NOT_NULL },
	{ 0 }
};

static const struct field size_schema[] = {
	{ "amount_mib", FIELD_UINT, .size = sizeof(uint32_t), FIELD_REQUIRED },
	{ 0 }
};

static const struct field interval_schema[] = {
	{ "stats_polling_interval_s", FIELD_UINT, .size = sizeof(uint16_t), FIELD_REQUIRED },
	{ 0 }
};

static const struct field start_schema[] = {
	{ "acknowledge_on_stop", FIELD_BOOL, .size = sizeof(bool), FIELD_NOT_NULL, .initial = true },
	{ 0 }
};

/* By their tags. */
static const char *const stat_names[BALLOON_STAT_COUNT] = {
	"swap_in", "swap_out", "major_faults", "minor_faults", "free_memory", "total_memory",
	"available_memory", "disk_caches", "hugetlb_allocations", "hugetlb_failures", "oom_kill",
	"alloc_stall", "async_scan", "direct_scan", "async_reclaim", "direct_reclaim",
};
/* clang-format on */

DEVICE_OBJECT(balloon, DEVICE_BALLOON);

/* These three return NULL after a failure. */
static struct spec_device *find_balloon(const struct monitor *monitor, struct error *err)
{
	struct spec_device *balloon = spec_find_device(&monitor->spec, DEVICE_BALLOON, "");

	if (!balloon)
		error_set(err, "No balloon device found.");
	return balloon;
}

static struct spec_device *find_with_stats(const struct monitor *monitor, struct error *err)
{
	struct spec_device *balloon = find_balloon(monitor, err);

	if (!balloon || balloon->config.balloon.stats_interval_s)
		return balloon;
	error_set(err, "the balloon has no statistics: its stats_polling_interval_s is 0");
	return NULL;
}

static struct spec_device *find_with_hinting(const struct monitor *monitor, struct error *err)
{
	struct spec_device *balloon = find_balloon(monitor, err);

	if (!balloon || balloon->config.balloon.hinting)
		return balloon;
	error_set(err, "the balloon's free_page_hinting is not enabled");
	return NULL;
}

static int apply_size(struct monitor *monitor, void *value, struct error *err)
{
	struct spec_device *balloon = find_balloon(monitor, err);
	uint32_t amount_mib = *(uint32_t *)value;

	if (!balloon || spec_check_balloon(&monitor->spec.machine, amount_mib, err) < 0 ||
	    balloon_resize(balloon->dev, amount_mib, err) < 0)
		return -1;
	balloon->config.balloon.amount_mib = amount_mib;
	return 0;
}

const struct api_object balloon_size_object = { size_schema, sizeof(uint32_t), apply_size };

static int apply_interval(struct monitor *monitor, void *value, struct error *err)
{
	struct spec_device *balloon = find_balloon(monitor, err);
	uint16_t interval_s = *(uint16_t *)value;

	if (!balloon)
		return -1;
	if (interval_s == balloon->config.balloon.stats_interval_s)
		return 0;
	if (!interval_s || !balloon->config.balloon.stats_interval_s)
		return error_set(err, "stats_polling_interval_s: statistics cannot be turned on "
				      "or off after boot");
	balloon_set_stats_interval(balloon->dev, interval_s);
	balloon->config.balloon.stats_interval_s = interval_s;
	return 0;
}

const struct api_object balloon_interval_object = { interval_schema, sizeof(uint16_t),
						    apply_interval };

static int apply_start(struct monitor *monitor, void *ends_itself, struct error *err)
{
	struct spec_device *balloon = find_with_hinting(monitor, err);

	return balloon ? balloon_start_hinting(balloon->dev, *(bool *)ends_itself, err) : -1;
}

const struct api_object hinting_start_object = { start_schema, sizeof(bool), apply_start,
						 .is_open = true };

int balloon_stop_hinting(struct monitor *monitor, json_t *body, struct reply *reply,
			 struct error *err)
{
	struct spec_device *balloon = find_with_hinting(monitor, err);

	return balloon ? balloon_end_hinting(balloon->dev, err) : -1;
}

int balloon_get_config(struct monitor *monitor, json_t *body, struct reply *reply,
		       struct error *err)
{
	const struct spec_device *balloon = find_balloon(monitor, err);

	if (!balloon)
		return -1;
	reply->body = schema_write(balloon_schema, &balloon->config);
	return 0;
}

int balloon_get_stats(struct monitor *monitor, json_t *body, struct reply *reply, struct error *err)
{
	const struct spec_device *balloon = find_with_stats(monitor, err);

	if (!balloon)
		return -1;

	struct balloon_report report = balloon_report(balloon->dev);
	uintmax_t target_mib = balloon->config.balloon.amount_mib, actual = report.actual_pages;

	buf_printf(
		&reply->text,
		"{\"target_pages\":%ju,\"actual_pages\":%ju,\"target_mib\":%ju,\"actual_mib\":%ju",
		target_mib * BALLOON_PAGES_PER_MIB, actual, target_mib,
		actual / BALLOON_PAGES_PER_MIB);
	for (unsigned int tag = 0; tag < BALLOON_STAT_COUNT; tag++)
		if (report.known_stats & BIT(tag))
			buf_printf(&reply->text, ",\"%s\":%ju", stat_names[tag],
				   (uintmax_t)report.stats[tag]);
	buf_printf(&reply->text, "}");
	return 0;
}

int balloon_get_hinting(struct monitor *monitor, json_t *body, struct reply *reply,
			struct error *err)
{
	const struct spec_device *balloon = find_with_hinting(monitor, err);

	if (!balloon)
		return -1;

	struct balloon_report report = balloon_report(balloon->dev);

	reply->body =
		json_pack("{sI so?}", "host_cmd", (json_int_t)report.host_command, "guest_cmd",
			  report.has_guest_command ? json_integer(report.guest_command) : NULL);
	return 0;
}
