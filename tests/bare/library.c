/* The little of a C library that the guest needs. */
#include <stdarg.h>

#include "tests/bare/bare.h"

static const char digits[] = "0123456789abcdef";

void (*print_char)(char c) = arch_put_char;

void *memcpy(void *to, const void *from, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((char *)to)[i] = ((const char *)from)[i];
	return to;
}

void *memset(void *to, int byte, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((char *)to)[i] = (char)byte;
	return to;
}

const char *find_after(const char *text, const char *word)
{
	for (; *text; text++) {
		size_t length = 0;

		while (word[length] && word[length] == text[length])
			length++;
		if (!word[length])
			return text + length;
	}
	return NULL;
}

static unsigned int digit_value(char c)
{
	unsigned int value = 0;

	while (digits[value] && digits[value] != c)
		value++;
	return value;
}

bool take_number(const char **text, uint64_t *value)
{
	unsigned int base = (*text)[0] == '0' && (*text)[1] == 'x' ? 16 : 10;
	const char *start = *text + (base == 16 ? 2 : 0);

	*value = 0;
	for (*text = start; digit_value(**text) < base; ++*text)
		*value = *value * base + digit_value(**text);
	return *text != start;
}

static void print_number(uint64_t value, unsigned int base)
{
	if (value >= base)
		print_number(value / base, base);
	print_char(digits[value % base]);
}

void print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	for (; *format; format++) {
		if (*format != '%') {
			print_char(*format);
		} else if (*++format == 's') {
			for (const char *text = va_arg(args, const char *); *text; text++)
				print_char(*text);
		} else {
			print_number(va_arg(args, uint64_t), *++format == 'x' ? 16 : 10);
		}
	}
	va_end(args);
}

void fail(const char *why)
{
	print_char = arch_put_char;
	print("\nfailed: %s\n", why);
	arch_reset();
}
