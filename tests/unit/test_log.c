#include <fcntl.h>
#include <regex.h>

#include "base/fd.h"
#include "base/log.h"
#include "tests/unit/unit.h"

#define TIME "^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{9} "

static void configure(struct log_settings settings)
{
	settings.fd = open("log", O_WRONLY | O_CREAT, 0600);
	strcpy(settings.instance_id, "vm");
	log_configure(&settings);
}

static const char *logged(void)
{
	static struct buf text;

	ck_assert_int_eq(file_read(AT_FDCWD, "log", MIB, &text), 0);
	return (const char *)text.data;
}

static void assert_log_matches(const char *pattern)
{
	const char *text = logged();
	regex_t regex;

	ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED), 0);
	ck_assert_msg(regexec(&regex, text, 0, NULL, 0) == 0, "the log is: %s", text);
	regfree(&regex);
}

TEST(test_log_has_firecrackers_format_and_obeys_the_level)
{
	configure((struct log_settings){
		.level = LOG_WARN, .show_level = true, .show_origin = true });
	log_info("too fine");
	log_warn("%d", 7);
	assert_log_matches(TIME "\\[vm:main:WARN:tests/unit/test_log.c:[0-9]+\\] 7\n$");
}

TEST(test_log_leaves_out_other_modules)
{
	configure((struct log_settings){ .level = LOG_INFO, .module = "devices/" });
	log_error("from a test");
	ck_assert_str_eq(logged(), "");
}

TEST(test_log_keeps_quoted_text_on_its_line)
{
	configure((struct log_settings){ .level = LOG_INFO });
	log_info("%s", "a\nb\033[2J");
	assert_log_matches(TIME "\\[vm:main\\] a\\?b\\?\\[2J\n$");
}

TEST(test_log_limits_each_place_on_its_own)
{
	int lines = 0;

	configure((struct log_settings){ .level = LOG_INFO });
	for (int i = 0; i < 1000; i++)
		log_info("flood");
	log_info("still heard");

	const char *text = logged();

	for (const char *c = text; *c; c++)
		lines += *c == '\n';
	/* The flood may straddle two windows. */
	ck_assert(lines > LOG_BURST && lines <= 2 * LOG_BURST + 1);
	ck_assert(strstr(text, "still heard"));
}
