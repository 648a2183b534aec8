#include "sandbox/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/checked.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define FRACTION_SCALE_MAX 1000000

struct unit {
	const char *name;
	uint64_t value;
};

static const struct unit size_units[] = {
	{ "b", 1 },	  { "k", KIB },	     { "kb", KIB },	 { "kib", KIB }, { "m", MIB },
	{ "mb", MIB },	  { "mib", MIB },    { "g", GIB },	 { "gb", GIB },	 { "gib", GIB },
	{ "t", BIT(40) }, { "tb", BIT(40) }, { "tib", BIT(40) }, { 0 },
};

/* In descending order, which is the order in which they combine. */
static const struct unit time_units[] = {
	{ "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 }, { 0 },
};

/* A decimal number, as digits / scale. */
struct number {
	uint64_t digits;
	uint64_t scale;
};

static bool take_digits(const char **text, struct number *number, bool after_point)
{
	if (!isdigit((unsigned char)**text))
		return false;
	for (; isdigit((unsigned char)**text); (*text)++) {
		if (after_point)
			number->scale *= 10;
		if (number->scale > FRACTION_SCALE_MAX ||
		    !checked_mul(number->digits, 10, &number->digits) ||
		    !checked_add(number->digits, **text - '0', &number->digits))
			return false;
	}
	return true;
}

static bool take_number(const char **text, struct number *number)
{
	*number = (struct number){ .scale = 1 };
	if (!take_digits(text, number, false))
		return false;
	if (**text != '.')
		return true;
	(*text)++;
	return take_digits(text, number, true);
}

static const struct unit *take_unit(const char **text, const struct unit *units)
{
	size_t length = strcspn(*text, DIGITS);

	for (; units->name; units++) {
		if (strlen(units->name) == length && strncasecmp(*text, units->name, length) == 0) {
			*text += length;
			return units;
		}
	}
	return NULL;
}

static bool add_product(uint64_t *total, struct number number, uint64_t unit)
{
	uint64_t product;

	return checked_mul(number.digits, unit, &product) &&
	       checked_add(*total, div_round_up(product, number.scale), total);
}

int units_count(void *field, const char *value, uint64_t max, struct error *err)
{
	if (!text_to_u64(value, max, field) || !*(uint64_t *)field)
		return error_set(err, "'%s' is not a whole number from 1 to %" PRIu64, value, max);
	return 0;
}

int units_size_mib(void *field, const char *value, struct error *err)
{
	const char *rest = value;
	struct number number;
	uint64_t bytes = 0;
	bool has_number = take_number(&rest, &number);
	const struct unit *unit = take_unit(&rest, size_units);

	if (has_number && !unit && !*rest)
		return error_set(err, "'%s' needs a unit, as in %sM or %sG", value, value, value);
	if (!has_number || !unit || *rest)
		return error_set(err, "'%s' is not a size, such as 512M or 1.5G", value);
	if (!add_product(&bytes, number, unit->value))
		return error_set(err, "'%s' is too large", value);
	if (!bytes)
		return error_set(err, "it must be more than zero");
	*(uint64_t *)field = div_round_up(bytes, MIB);
	return 0;
}

const char *units_format_size(char *buffer, size_t size, uint64_t bytes)
{
	const char *unit = "BKMGTPE";
	double amount = (double)bytes;

	for (; amount >= KIB; unit++)
		amount /= KIB;
	text_format(buffer, size, "%g%c", (double)(uint64_t)(amount * 10 + 0.5) / 10, *unit);
	return buffer;
}

int units_time_ms(void *field, const char *value, struct error *err)
{
	static const struct unit bare_seconds[] = { { "", 1000 }, { 0 } };
	const struct unit *unit = value[strspn(value, DIGITS ".")] ? time_units : bare_seconds;
	const char *rest = value;
	struct number number;
	uint64_t total_ms = 0;

	do {
		if (!take_number(&rest, &number) || !(unit = take_unit(&rest, unit)))
			return error_set(err, "'%s' is not a time, such as 90s or 1h30m", value);
		if (!add_product(&total_ms, number, unit++->value))
			return error_set(err, "'%s' is too long", value);
	} while (*rest);
	if (!total_ms)
		return error_set(err, "it must be more than zero");
	*(uint64_t *)field = total_ms;
	return 0;
}
