/* The PC's part of the hostile driver: the second vCPU, and the devices behind ports. */
#include "tests/bare/garbage.h"

#define LAPIC 0xfee00000
#define SPURIOUS (0xf0 / sizeof(uint32_t))
#define LAPIC_ENABLED 0x1ff
#define ICR_LOW (0x300 / sizeof(uint32_t))
#define ICR_HIGH (0x310 / sizeof(uint32_t))
#define IPI_INIT 0x4500
#define IPI_START 0x4600
#define TRAMPOLINE_PAGE 0x80

#define SERIAL 0x3f8
#define I8042 0x60
#define I8042_COMMAND 0x64
#define I8042_RESET 0xfe
#define SLEEP_CONTROL 0x600
#define SLEEP_OFF (5 << 2 | BIT(5))
#define SLEEP_BITS 0x3c
#define BOOT_TIMER 0xc0000000

/* What entry.S has and calls. */
extern const char trampoline[], trampoline_end[];
_Noreturn void start_second_cpu(void);

static void (*volatile job)(struct dice *dice);
static volatile bool is_at_work;
static struct dice second_dice;

/* It ends in a halt, where it leaves the host's processors to the devices. */
void start_second_cpu(void)
{
	is_at_work = true;
	for (void (*step)(struct dice * dice); (step = job);)
		step(&second_dice);
	is_at_work = false;
	__builtin_trap();
}

void second_cpu_repeat(void (*step)(struct dice *dice), uint64_t seed)
{
	volatile uint32_t *lapic = arch_map(LAPIC, 1);

	memcpy((void *)(TRAMPOLINE_PAGE * 4 * KIB), trampoline, trampoline_end - trampoline);
	second_dice.state = seed;
	__atomic_store_n(&job, step, __ATOMIC_SEQ_CST);
	lapic[SPURIOUS] = LAPIC_ENABLED;
	lapic[ICR_HIGH] = 1 << 24;
	lapic[ICR_LOW] = IPI_INIT;
	lapic[ICR_LOW] = IPI_START | TRAMPOLINE_PAGE;
	while (!is_at_work)
		;
}

void second_cpu_stop(void)
{
	job = NULL;
	while (is_at_work)
		;
}

static void write_port(uint16_t port, uint8_t value)
{
	__asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

/* Any byte but those that would end the machine or garble the answer on the console. */
static uint8_t byte_for(struct dice *dice, uint16_t port)
{
	uint8_t byte = (uint8_t)roll(dice);

	if (port == SERIAL)
		return 'A' + byte % 26;
	if ((port == I8042_COMMAND && byte == I8042_RESET) ||
	    (port == SLEEP_CONTROL && (byte & SLEEP_BITS) == SLEEP_OFF))
		return 0;
	return byte;
}

/* One access or a string of them, of any width, in or beside a device. */
static void poke_port(struct dice *dice)
{
	uint16_t port = ONE_OF(dice, SERIAL - 2 + below(dice, 12), I8042 - 2 + below(dice, 9),
			       SLEEP_CONTROL - 2 + below(dice, 5), I8042, I8042_COMMAND);
	uint8_t bytes[64], *at = bytes;
	size_t count = ONE_OF(dice, 1, 1, 1, below(dice, sizeof(bytes) / 4));

	ARRAY_FOR_EACH(byte, bytes)
		*byte = byte_for(dice, port);

#define STRING(instruction, pointer) \
	__asm__ volatile("rep " instruction : pointer(at), "+c"(count) : "d"(port) : "memory")
	switch (below(dice, 12)) {
	case 0:
		STRING("insw", "+D");
		break;
	case 1:
		STRING("insl", "+D");
		break;
	case 2:
		STRING("outsw", "+S");
		break;
	case 3:
		STRING("outsl", "+S");
		break;
	case 4 ... 6:
		STRING("insb", "+D");
		break;
	case 7:
		((volatile uint8_t *)BOOT_TIMER)[below(dice, 2)] = ONE_OF(dice, 123, bytes[0]);
		break;
	default:
		STRING("outsb", "+S");
	}
}

/* SEED COUNT. Answers with the letters that happened to go out. */
static void storm_ports(const uint64_t *arguments)
{
	/* By register: no interrupts, empty FIFOs, 8N1 with the divisor hidden, no loopback. */
	static const uint8_t sane[][2] = { { 3, 0x03 }, { 1, 0x00 }, { 2, 0x06 }, { 4, 0x08 } };
	struct dice dice = { arguments[0] };

	arch_map(BOOT_TIMER, 1);
	second_cpu_repeat(poke_port, ~arguments[0]);
	for (uint64_t i = 0; i < arguments[1]; i++)
		poke_port(&dice);
	second_cpu_stop();
	ARRAY_FOR_EACH(setting, sane)
		write_port(SERIAL + (*setting)[0], (*setting)[1]);
}

const struct command hostile_commands[] = {
	{ "storm", 3, storm },
	{ "storm-ports", 2, storm_ports },
	{ 0 },
};
