#include "api/cpu_config.h"

#include <errno.h>

#include "base/text.h"
#include "base/text_list.h"

#define TEXT_SIZE 160 /* for 64 bits, each followed by `_` */
#define EDITS_MAX 16  /* of one leaf */
#define FEATURE_WORDS 7

/* The request, with its numbers and bitmaps still in text. */
struct register_text {
	unsigned int index;
	char bitmap[TEXT_SIZE];
};

struct leaf_text {
	char leaf[TEXT_SIZE];
	char subleaf[TEXT_SIZE];
	uint32_t flags;
	unsigned int count;
	struct register_text registers[EDITS_MAX];
};

/* An MSR on x86_64, or any register on aarch64. */
struct addressed_text {
	char address[TEXT_SIZE];
	char bitmap[TEXT_SIZE];
};

struct cpu_text {
	struct buf capabilities;
	unsigned int leaf_count;
	unsigned int msr_count;
	unsigned int reg_count;
	unsigned int feature_count;
	struct leaf_text leaves[CPU_MODIFIERS_MAX];
	struct addressed_text msrs[CPU_MODIFIERS_MAX];
	struct addressed_text regs[CPU_MODIFIERS_MAX];
	struct register_text features[FEATURE_WORDS];
};

/* clang-format off */
static const struct choice registers[] = {
	{ "eax", 0 }, { "ebx", 1 }, { "ecx", 2 }, { "edx", 3 }, { 0 }
};

static const struct field register_schema[] = {
	{ "register", FIELD_CHOICE, STORED(struct register_text, index), FIELD_REQUIRED,
	  .choices = registers },
	{ "bitmap", FIELD_STRING, STORED(struct register_text, bitmap), FIELD_REQUIRED },
	{ 0 }
};

static const struct field register_element = {
	"", FIELD_OBJECT, .size = sizeof(struct register_text), FIELD_REQUIRED | FIELD_OPEN,
	.fields = register_schema
};

static const struct field leaf_schema[] = {
	{ "leaf", FIELD_STRING, STORED(struct leaf_text, leaf), FIELD_REQUIRED },
	{ "subleaf", FIELD_STRING, STORED(struct leaf_text, subleaf), FIELD_REQUIRED },
	{ "flags", FIELD_UINT, STORED(struct leaf_text, flags), FIELD_REQUIRED },
	{ "modifiers", FIELD_ARRAY, STORED(struct leaf_text, registers), FIELD_REQUIRED,
	  COUNTED(struct leaf_text, count), .fields = &register_element },
	{ 0 }
};

static const struct field leaf_element = {
	"", FIELD_OBJECT, .size = sizeof(struct leaf_text), FIELD_REQUIRED | FIELD_OPEN,
	.fields = leaf_schema
};

static const struct field addressed_schema[] = {
	{ "addr", FIELD_STRING, STORED(struct addressed_text, address), FIELD_REQUIRED },
	{ "bitmap", FIELD_STRING, STORED(struct addressed_text, bitmap), FIELD_REQUIRED },
	{ 0 }
};

static const struct field addressed_element = {
	"", FIELD_OBJECT, .size = sizeof(struct addressed_text), FIELD_REQUIRED | FIELD_OPEN,
	.fields = addressed_schema
};

static const struct field feature_schema[] = {
	{ "index", FIELD_UINT, STORED(struct register_text, index), FIELD_REQUIRED },
	{ "bitmap", FIELD_STRING, STORED(struct register_text, bitmap), FIELD_REQUIRED },
	{ 0 }
};

static const struct field feature_element = {
	"", FIELD_OBJECT, .size = sizeof(struct register_text), FIELD_REQUIRED | FIELD_OPEN,
	.fields = feature_schema
};

static const struct field capability_element = { "", FIELD_STRING, .flags = FIELD_REQUIRED };

static const struct field cpu_schema[] = {
	{ "kvm_capabilities", FIELD_TEXT_LIST, STORED(struct cpu_text, capabilities),
	  FIELD_NOT_NULL, .max = CPU_CAPABILITIES_MAX, .fields = &capability_element },
	{ "cpuid_modifiers", FIELD_ARRAY, STORED(struct cpu_text, leaves), FIELD_NOT_NULL,
	  COUNTED(struct cpu_text, leaf_count), .fields = &leaf_element },
	{ "msr_modifiers", FIELD_ARRAY, STORED(struct cpu_text, msrs), FIELD_NOT_NULL,
	  COUNTED(struct cpu_text, msr_count), .fields = &addressed_element },
	{ "reg_modifiers", FIELD_ARRAY, STORED(struct cpu_text, regs), FIELD_NOT_NULL,
	  COUNTED(struct cpu_text, reg_count), .fields = &addressed_element },
	{ "vcpu_features", FIELD_ARRAY, STORED(struct cpu_text, features), FIELD_NOT_NULL,
	  COUNTED(struct cpu_text, feature_count), .fields = &feature_element },
	{ 0 }
};
/* clang-format on */

static int parse_number(const char *field, const char *text, unsigned int width, uint64_t *number,
			struct error *err)
{
	const char *hex = text_after(text, "0x"), *digits = hex ?: text_after(text, "0b");

	if (digits && *digits && !digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "01")]) {
		errno = 0;
		*number = strtoull(digits, NULL, hex ? 16 : 2);
		if (!errno && *number <= UINT64_MAX >> (64 - width))
			return 0;
	}
	return error_set(err, "%s must be 0x or 0b and a number of up to %u bits, not '%s'", field,
			 width, text);
}

/* Lays a bitmap, whose last character is bit 0, over what `edit` does already. */
static int parse_bitmap(const char *text, unsigned int width, struct bit_edit *edit,
			struct error *err)
{
	struct bit_edit added = { 0 };
	unsigned int count = 0;

	for (const char *at = text_after(text, "0b") ?: text; *at; at++) {
		if (*at == '_')
			continue;
		if (!strchr("01x", *at) || ++count > width)
			return error_set(err, "bitmap must be up to %u of 0, 1 and x, not '%s'",
					 width, text);
		added.mask = added.mask << 1 | (*at != 'x');
		added.value = added.value << 1 | (*at == '1');
	}
	*edit = (struct bit_edit){ edit->mask | added.mask, bit_edit_apply(added, edit->value) };
	return 0;
}

static int parse_capability(const char *text, struct capability_rule *rule, struct error *err)
{
	const char *waived = text_after(text, "!");
	uint64_t number;

	if (!text_to_u64(waived ?: text, UINT32_MAX, &number))
		return error_set(err, "kvm_capabilities must be like \"7\" or \"!7\", not '%.64s'",
				 text);
	*rule = (struct capability_rule){ (uint32_t)number, waived };
	return 0;
}

static int parse_leaf(const struct leaf_text *text, struct cpuid_modifier *modifier,
		      struct error *err)
{
	uint64_t leaf, subleaf;

	if (parse_number("leaf", text->leaf, 32, &leaf, err) < 0 ||
	    parse_number("subleaf", text->subleaf, 32, &subleaf, err) < 0)
		return -1;
	*modifier = (struct cpuid_modifier){ (uint32_t)leaf, (uint32_t)subleaf, text->flags };
	for (unsigned int i = 0; i < text->count; i++) {
		const struct register_text *reg = &text->registers[i];

		if (parse_bitmap(reg->bitmap, 32, &modifier->registers[reg->index], err) < 0)
			return error_prefix(err, "modifiers[%u]", i);
	}
	return 0;
}

static int parse_addressed(const struct addressed_text *text, unsigned int address_width,
			   struct register_modifier *modifier, struct error *err)
{
	if (parse_number("addr", text->address, address_width, &modifier->address, err) < 0)
		return -1;
	return parse_bitmap(text->bitmap, 64, &modifier->edit, err);
}

static int parse(const struct cpu_text *text, struct cpu_config *config, struct error *err)
{
	TEXT_LIST_FOR_EACH(capability, &text->capabilities)
		if (parse_capability(capability, &config->capabilities[config->capability_count++],
				     err) < 0)
			return -1;
	config->cpuid_count = text->leaf_count;
	for (unsigned int i = 0; i < text->leaf_count; i++)
		if (parse_leaf(&text->leaves[i], &config->cpuid[i], err) < 0)
			return error_prefix(err, "cpuid_modifiers[%u]", i);
	config->msr_count = text->msr_count;
	for (unsigned int i = 0; i < text->msr_count; i++)
		if (parse_addressed(&text->msrs[i], 32, &config->msrs[i], err) < 0)
			return error_prefix(err, "msr_modifiers[%u]", i);
	config->reg_count = text->reg_count;
	for (unsigned int i = 0; i < text->reg_count; i++)
		if (parse_addressed(&text->regs[i], 64, &config->regs[i], err) < 0)
			return error_prefix(err, "reg_modifiers[%u]", i);
	config->has_vcpu_features = text->feature_count;
	return 0;
}

static int apply_cpu(struct monitor *monitor, void *text, struct error *err)
{
	struct cpu_config config = { 0 };

	return parse(text, &config, err) < 0 ? -1 : spec_set_cpu(&monitor->spec, &config, err);
}

const struct api_object cpu_config_object = { cpu_schema, sizeof(struct cpu_text), apply_cpu };
