#include <fcntl.h>
#include <linux/serial_reg.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "devices/serial.h"
#include "tests/unit/unit.h"

#define FLOOD_SIZE (48 * KIB) /* fits a pipe */

static struct serial serial;
static struct loop loop;
static int irq_fd, output[2], input[2];

static uint8_t in(unsigned int offset)
{
	return (uint8_t)serial.io.read(&serial.io, offset, 1);
}

static void out(unsigned int offset, uint8_t value)
{
	serial.io.write(&serial.io, offset, 1, value);
}

static void settle(void)
{
	for (int round = 0; loop_run_once(&loop, 0); round++)
		ck_assert_msg(round < 100, "the port never idles");
}

static void start(void)
{
	irq_fd = event_open();
	ck_assert(pipe2(output, O_NONBLOCK) == 0 && pipe(input) == 0);
	assert_ok(loop_init(&loop, &err));
	serial_init(&serial, output[1], irq_fd);
}

static void start_with_input(const void *data, size_t length)
{
	start();
	assert_ok(serial_attach_input(&serial, &loop, input[0], &err));
	ck_assert_int_eq(fd_write_all(input[1], data, length), 0);
	settle();
}

static void assert_receives(const char *text)
{
	for (; *text; text++) {
		ck_assert(in(UART_LSR)&UART_LSR_DR);
		ck_assert_int_eq(in(UART_RX), *text);
	}
	ck_assert(!(in(UART_LSR)&UART_LSR_DR));
}

static void assert_output(const char *text)
{
	char found[64] = "";

	ck_assert_int_eq(read(output[0], found, sizeof(found) - 1), *text ? (int)strlen(text) : -1);
	ck_assert_str_eq(found, text);
}

TEST(test_serial_sends_bytes_but_not_the_divisor)
{
	start();
	out(UART_TX, 'a');
	out(UART_LCR, UART_LCR_DLAB);
	out(UART_DLL, 12);
	out(UART_DLM, 34);
	ck_assert(in(UART_DLL) == 12 && in(UART_DLM) == 34);
	out(UART_LCR, UART_LCR_WLEN8);
	out(UART_TX, 'b');
	assert_output("ab");
	ck_assert(in(UART_IER) == 0 && !event_take(irq_fd));
}

TEST(test_serial_passes_for_a_16550a)
{
	start();
	out(UART_IER, 0xff);
	ck_assert_uint_eq(in(UART_IER), 0x0f);
	out(UART_IER, 0);
	out(UART_SCR, 0xa5);
	ck_assert_uint_eq(in(UART_SCR), 0xa5);
	ck_assert_uint_eq(in(UART_IIR), UART_IIR_NO_INT);
	out(UART_FCR, UART_FCR_ENABLE_FIFO | UART_FCR7_64BYTE);
	ck_assert_uint_eq(in(UART_IIR), 0xc0 | UART_IIR_NO_INT);
	ck_assert_uint_eq(in(UART_MSR), UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS);
	out(UART_MCR, UART_MCR_LOOP | UART_MCR_OUT2 | UART_MCR_RTS);
	ck_assert_uint_eq(in(UART_MSR), UART_MSR_DCD | UART_MSR_CTS);
}

TEST(test_serial_loopback_holds_one_fifo_and_is_cut_off_from_the_host)
{
	start_with_input("host", 4);
	out(UART_MCR, UART_MCR_LOOP);
	out(UART_IER, UART_IER_RDI);
	for (int letter = 'a'; letter <= 'z'; letter++)
		out(UART_TX, letter);
	assert_receives("abcdefghijklmnop");
	assert_output("");
	out(UART_MCR, 0);
	assert_receives("host");
}

TEST(test_serial_empty_transmitter_interrupts_once_for_each_reason)
{
	start();
	for (int reason = 0; reason < 3; reason++) {
		if (reason == 1) {
			out(UART_TX, 'a');
		} else {
			out(UART_IER, 0);
			out(UART_IER, UART_IER_THRI);
		}
		ck_assert(event_take(irq_fd));
		out(UART_TX, 'b');
		ck_assert_uint_eq(in(UART_IIR), UART_IIR_THRI);
		ck_assert_uint_eq(in(UART_IIR), UART_IIR_NO_INT);
		ck_assert(!event_take(irq_fd));
	}
}

TEST(test_serial_input_is_reported_before_an_empty_transmitter)
{
	start_with_input("a", 1);
	out(UART_IER, UART_IER_RDI | UART_IER_THRI);
	ck_assert(in(UART_IIR) == UART_IIR_RDI && in(UART_IIR) == UART_IIR_RDI);
	assert_receives("a");
	ck_assert_uint_eq(in(UART_IIR), UART_IIR_THRI);
}

TEST(test_serial_drops_output_that_nobody_takes)
{
	start();
	signal(SIGPIPE, SIG_IGN);
	int capacity = fcntl(output[1], F_SETPIPE_SZ, 1), held;

	for (int i = 0; i < capacity + 100; i++)
		out(UART_TX, 'x');
	ck_assert(ioctl(output[0], FIONREAD, &held) == 0 && held == capacity);
	close(output[0]);
	out(UART_TX, 'x');
	ck_assert(in(UART_LSR)&UART_LSR_THRE);
}

TEST(test_serial_early_input_outlasts_linux_opening_the_port)
{
	start_with_input("early", 5);
	for (int i = 0; i < 2; i++) {
		/* The console polls and prints. Then the driver clears what it takes for junk. */
		in(UART_LSR);
		in(UART_LSR);
		out(UART_TX, '.');
		out(UART_FCR, UART_FCR_ENABLE_FIFO | UART_FCR_CLEAR_RCVR);
		in(UART_LSR);
		in(UART_RX);
	}
	ck_assert(!event_take(irq_fd));
	out(UART_IER, UART_IER_RDI);
	ck_assert(event_take(irq_fd));
	assert_receives("early");
}

TEST(test_serial_input_reaches_a_guest_that_only_polls)
{
	start_with_input("abc", 3);
	in(UART_LSR);
	assert_receives("abc");
	ck_assert(!event_take(irq_fd));
}

TEST(test_serial_input_waits_while_the_guest_drops_rts)
{
	start_with_input("abc", 3);
	out(UART_MCR, UART_MCR_DTR);
	out(UART_IER, UART_IER_RDI);
	assert_receives("");
	out(UART_MCR, UART_MCR_DTR | UART_MCR_RTS);
	ck_assert(event_take(irq_fd));
	assert_receives("abc");
}

static void *run_loop(void *unused)
{
	loop_run(&loop);
	return NULL;
}

static void quit_loop(void *unused)
{
	loop_quit(&loop);
}

/* As in a machine: the loop has a thread, and the guest reads only when it is interrupted. */
static void assert_flood_arrives(const uint8_t *flood)
{
	static uint8_t received[FLOOD_SIZE];
	pthread_t thread;
	size_t count = 0;

	assert_ok(loop_share(&loop, &err));
	ck_assert_int_eq(pthread_create(&thread, NULL, run_loop, NULL), 0);
	out(UART_IER, UART_IER_RDI);
	while (count < FLOOD_SIZE) {
		ck_assert_int_eq(poll(&(struct pollfd){ irq_fd, POLLIN }, 1, 60000), 1);
		event_take(irq_fd);
		while (count < FLOOD_SIZE && in(UART_IIR) == UART_IIR_RDI)
			received[count++] = in(UART_RX);
	}
	loop_call(&loop, quit_loop, NULL);
	pthread_join(thread, NULL);
	ck_assert(memcmp(received, flood, FLOOD_SIZE) == 0);
	settle();
	assert_receives("");
}

TEST(test_serial_flood_waits_in_its_pipe_and_arrives_whole)
{
	static uint8_t flood[FLOOD_SIZE];
	int waiting;

	unit_fill(flood, FLOOD_SIZE, 1);
	start_with_input(flood, FLOOD_SIZE);
	close(input[1]);
	settle();
	ck_assert_int_eq(ioctl(input[0], FIONREAD, &waiting), 0);
	ck_assert_int_eq(waiting, FLOOD_SIZE - SERIAL_INPUT_SIZE);
	assert_flood_arrives(flood);
	ck_assert(!(fcntl(input[0], F_GETFL) & O_NONBLOCK));
}

TEST(test_serial_input_can_be_a_file)
{
	static uint8_t flood[FLOOD_SIZE];
	int fd = open("input", O_RDWR | O_CREAT, 0600);

	unit_fill(flood, FLOOD_SIZE, 1);
	ck_assert_int_eq(fd_pwrite_all(fd, flood, FLOOD_SIZE, 0), 0);
	start();
	assert_ok(serial_attach_input(&serial, &loop, fd, &err));
	assert_flood_arrives(flood);
}

TEST(test_serial_input_can_be_a_terminal_that_hangs_up)
{
	int master, terminal;

	start();
	ck_assert_int_eq(openpty(&master, &terminal, NULL, NULL, NULL), 0);
	assert_ok(serial_attach_input(&serial, &loop, terminal, &err));
	out(UART_IER, UART_IER_RDI);
	ck_assert_int_eq(fd_write_all(master, "ls\n", 3), 0);
	while (!event_take(irq_fd))
		loop_run_once(&loop, -1);
	close(master);
	settle();
	assert_receives("ls\n");
	settle();
}

TEST_EACH(test_serial_idles_on_input_that_is_empty_or_unreadable, 2)
{
	start();
	assert_ok(serial_attach_input(&serial, &loop, open("/dev/null", _i ? O_WRONLY : O_RDONLY),
				      &err));
	out(UART_IER, UART_IER_RDI);
	settle();
	assert_receives("");
	serial_destroy(&serial);
}

static int migrate(void)
{
	AUTO_BUF struct buf state = { 0 };

	state_save(&state, serial_state, &serial);
	serial_destroy(&serial);
	event_take(irq_fd);
	serial_init(&serial, output[1], irq_fd);
	assert_ok(state_load((struct state_reader){ state.data, state.length }, serial_state,
			     &serial, &err));
	return serial_check_loaded(&serial, &err);
}

TEST(test_serial_saved_in_the_middle_of_output_interrupts_again)
{
	start_with_input("kept", 4);
	out(UART_FCR, UART_FCR_ENABLE_FIFO);
	out(UART_IER, UART_IER_THRI);
	out(UART_TX, 'a');
	assert_ok(migrate());
	serial_resume(&serial);
	ck_assert(event_take(irq_fd));
	ck_assert_uint_eq(in(UART_IIR), 0xc0 | UART_IIR_THRI);
	out(UART_TX, 'b');
	assert_output("ab");
	out(UART_IER, UART_IER_RDI);
	assert_receives("kept");
}

TEST(test_serial_state_that_no_guest_could_cause_is_refused)
{
	uint8_t *members[] = { &serial.interrupt_enable, &serial.modem_control,
			       &serial.status_polls };

	start();
	ARRAY_FOR_EACH(member, members) {
		**member = 0x20;
		assert_refused(migrate(), "serial port");
		**member = 0;
	}
}
