/*
 * Usage: generate ARCHITECTURE RULES... >seccomp_filters.h
 *
 * Runs during the build. It turns the tables into finished BPF, so that no program links
 * libseccomp or spends its start-up in it.
 */
#include <err.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>

#include "jailer/seccomp/rule.h"

#define OPTIMIZE_AS_BINARY_TREE 2

/* Whose rules each policy takes: its own, and those of all that run under it. */
static const uint32_t contents[] = {
	[CONFINE_JAIL] = JAIL | SETUP | MONITOR,
	[CONFINE_CONTROL_SETUP] = SETUP | LOOPS | VCPU,
	[CONFINE_CONTROL_RUNNING] = CONTROL,
	[CONFINE_IO] = IO,
	[CONFINE_DISK] = DISK,
	[CONFINE_VCPU] = VCPU,
	[CONFINE_SIGNALS] = SIGNALS,
	[CONFINE_FILES] = FILES,
	[CONFINE_GATEWAY] = GATEWAY,
	[CONFINE_KEEPER] = KEEPER,
	[CONFINE_IMPORTER_LAYOUT] = LAYOUT,
	[CONFINE_IMPORTER] = IMPORTER,
};

static void check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

static scmp_filter_ctx new_filter(const char *architecture)
{
	uint32_t token = seccomp_arch_resolve_name(architecture);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

	if (!token || !filter)
		errx(1, "cannot make a filter for %s", architecture);
	check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), architecture);
	check(seccomp_arch_add(filter, token), architecture);
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRAP), "foreign calls");
	/* The kernel runs a new filter on every call number, so a tree also installs faster. */
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_BINARY_TREE), "tree");
	return filter;
}

static struct scmp_arg_cmp comparison(const struct rule_condition *condition)
{
	unsigned int argument = condition->argument;

	if (condition->mask == UINT64_MAX)
		return SCMP_CMP(argument, SCMP_CMP_EQ, condition->value);
	return SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, condition->mask, condition->value);
}

static void add_rule(scmp_filter_ctx filter, const struct rule *rule)
{
	uint32_t action = rule->error ? SCMP_ACT_ERRNO(rule->error) : SCMP_ACT_ALLOW;
	struct scmp_arg_cmp comparisons[ARRAY_SIZE(rule->conditions)];
	int call = seccomp_syscall_resolve_name(rule->call);
	unsigned int count = 0;

	if (call == __NR_SCMP_ERROR)
		errx(1, "there is no system call named '%s'", rule->call);
	ARRAY_FOR_EACH(condition, rule->conditions)
		if (condition->mask)
			comparisons[count++] = comparison(condition);
	check(seccomp_rule_add_array(filter, action, call, count, comparisons), rule->call);
}

static void add_rules(scmp_filter_ctx filter, const char *path, uint32_t policies)
{
	FILE *file = fopen(path, "r");
	struct rule rule;

	if (!file)
		err(1, "cannot open %s", path);
	while (fread(&rule, sizeof(rule), 1, file) == 1)
		if (rule.policies & policies)
			add_rule(filter, &rule);
	fclose(file);
}

static void print_filter(scmp_filter_ctx filter, size_t policy)
{
	FILE *program = tmpfile();
	struct sock_filter op;

	if (!program)
		err(1, "cannot make a temporary file");
	check(seccomp_export_bpf(filter, fileno(program)), "cannot export the filter");
	rewind(program);
	printf("static const struct sock_filter filter_%zu[] = {\n", policy);
	while (fread(&op, sizeof(op), 1, program) == 1)
		printf("\t{ 0x%02x, %u, %u, 0x%08x },\n", op.code, op.jt, op.jf, op.k);
	printf("};\n");
	fclose(program);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(1, "usage: generate ARCHITECTURE RULES...");

	for (size_t policy = 0; policy < ARRAY_SIZE(contents); policy++) {
		scmp_filter_ctx filter = new_filter(argv[1]);

		for (int i = 2; i < argc; i++)
			add_rules(filter, argv[i], contents[policy]);
		print_filter(filter, policy);
		seccomp_release(filter);
	}

	printf("static const struct sock_fprog seccomp_filters[] = {\n");
	for (size_t policy = 0; policy < ARRAY_SIZE(contents); policy++)
		printf("\t{ ARRAY_SIZE(filter_%zu), (void *)filter_%zu },\n", policy, policy);
	printf("};\n");
	return fflush(stdout) != 0;
}
