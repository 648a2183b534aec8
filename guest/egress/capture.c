#include "guest/egress/capture.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>

#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "base/cleanup.h"
#include "guest/egress/link.h"

#define MARK 1
#define TCP_FLAGS 13
#define KEEP_ALL UINT32_MAX
/* Room for a burst of some thousands of SYNs. */
#define TAP_BUFFER (4 * MIB)
/* Only by probing is a client noticed that has closed, while the server stays silent. */
#define KEEPALIVE_IDLE_S 300

/* clang-format off */
static struct sock_filter first_packets[] = {
	BPF_STMT(BPF_LD | BPF_H | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
	BPF_JUMP(BPF_JMP | BPF_JEQ, ETH_P_IP, 0, 3),
	/* IPv4: A is the protocol, and X the length of the header. */
	BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
	BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 9),
	BPF_STMT(BPF_JMP | BPF_JA, 2),
	/* IPv6: likewise. */
	BPF_STMT(BPF_LDX | BPF_IMM, 40),
	BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 6),

	BPF_JUMP(BPF_JMP | BPF_JEQ, IPPROTO_TCP, 0, 2),
	BPF_STMT(BPF_LD | BPF_B | BPF_IND, TCP_FLAGS),
	BPF_JUMP(BPF_JMP | BPF_JSET, TH_SYN, 2, 3),
	BPF_JUMP(BPF_JMP | BPF_JEQ, IPPROTO_ICMP, 1, 0),
	BPF_JUMP(BPF_JMP | BPF_JEQ, IPPROTO_ICMPV6, 0, 1),
	BPF_STMT(BPF_RET, PACKET_MAX),
	BPF_STMT(BPF_RET, 0),
};

static struct sock_filter all_but_unmarked_syns[] = {
	BPF_STMT(BPF_LD | BPF_B | BPF_ABS, TCP_FLAGS),
	BPF_JUMP(BPF_JMP | BPF_JSET, TH_SYN, 0, 2),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_MARK),
	BPF_JUMP(BPF_JMP | BPF_JEQ, MARK, 0, 1),
	BPF_STMT(BPF_RET, KEEP_ALL),
	BPF_STMT(BPF_RET, 0),
};

#define MOVE(to, from) { BPF_ALU64 | BPF_MOV | BPF_X, to, from }
#define SET(to, value) { BPF_ALU64 | BPF_MOV | BPF_K, to, .imm = (value) }
#define CALL(helper) { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper }
/* clang-format on */

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
	return (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

/* The kernel refuses to assign a TCP listener to a datagram, which then goes its usual way. */
static int load_program(int map_fd)
{
	/* NOLINTBEGIN(misc-redundant-expression): several parts of an opcode are 0 */
	const struct bpf_insn program[] = {
		/* listener = map_lookup_elem(map, &(uint32_t){ 0 }) */
		MOVE(BPF_REG_6, BPF_REG_1),
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = map_fd },
		{ 0 },
		{ BPF_ST | BPF_W | BPF_MEM, BPF_REG_10, .off = -4 },
		MOVE(BPF_REG_2, BPF_REG_10),
		{ BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_2, .imm = -4 },
		CALL(map_lookup_elem),
		/* if (listener) { sk_assign(context, listener, 0); sk_release(listener); } */
		{ BPF_JMP | BPF_JEQ | BPF_K, BPF_REG_0, .off = 7 },
		MOVE(BPF_REG_7, BPF_REG_0),
		MOVE(BPF_REG_1, BPF_REG_6),
		MOVE(BPF_REG_2, BPF_REG_7),
		SET(BPF_REG_3, 0),
		CALL(sk_assign),
		MOVE(BPF_REG_1, BPF_REG_7),
		CALL(sk_release),
		/* return SK_PASS */
		SET(BPF_REG_0, SK_PASS),
		{ BPF_JMP | BPF_EXIT },
	};
	/* NOLINTEND(misc-redundant-expression) */
	static union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SK_LOOKUP,
				       .expected_attach_type = BPF_SK_LOOKUP };

	load.insns = (uintptr_t)program;
	load.insn_cnt = ARRAY_SIZE(program);
	load.license = (uintptr_t) "";
	return bpf(BPF_PROG_LOAD, &load);
}

/* The attributes are static because the kernel wants the rest of each union to be zero. */
static int steer_to(int listener_fd)
{
	static union bpf_attr create = { .map_type = BPF_MAP_TYPE_SOCKMAP,
					 .key_size = sizeof(uint32_t),
					 .value_size = sizeof(uint64_t),
					 .max_entries = 1 };
	static union bpf_attr update, attach = { .link_create.attach_type = BPF_SK_LOOKUP };
	static uint64_t value;
	static uint32_t key;
	int map_fd = bpf(BPF_MAP_CREATE, &create);
	AUTO_CLOSE int program_fd = map_fd < 0 ? -1 : load_program(map_fd);
	AUTO_CLOSE int namespace_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

	if (program_fd < 0 || namespace_fd < 0)
		return -1;
	value = listener_fd;
	update.map_fd = map_fd;
	update.key = (uintptr_t)&key;
	update.value = (uintptr_t)&value;
	attach.link_create.prog_fd = program_fd;
	attach.link_create.target_fd = namespace_fd;
	/* The link and the map's entry last as long as their descriptors, which stay open. */
	return bpf(BPF_MAP_UPDATE_ELEM, &update) < 0 ? -1 : bpf(BPF_LINK_CREATE, &attach);
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

#define set_filter(fd, filter)                       \
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, \
		   &(struct sock_fprog){ ARRAY_SIZE(filter), filter }, sizeof(struct sock_fprog))

static int open_socket(int family, int type, int protocol)
{
	return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
}

static int open_tap(void)
{
	const struct sockaddr_ll link = { AF_PACKET, htons(ETH_P_ALL), LINK_OUTSIDE_INDEX };
	AUTO_CLOSE int fd = open_socket(AF_PACKET, SOCK_DGRAM, 0);

	if (fd < 0 || set_filter(fd, first_packets) < 0 ||
	    set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, true) < 0 ||
	    set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, TAP_BUFFER) < 0 ||
	    bind(fd, (const struct sockaddr *)&link, sizeof(link)) < 0)
		return -1;
	return take_fd(&fd);
}

/* The sockets that it accepts inherit these options. */
static int open_listener(void)
{
	AUTO_CLOSE int fd = open_socket(AF_INET6, SOCK_STREAM, 0);

	if (fd < 0 || set_filter(fd, all_but_unmarked_syns) < 0 ||
	    set_option(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, true) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_NODELAY, true) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S) < 0 ||
	    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

static int open_raw(int family)
{
	AUTO_CLOSE int fd = open_socket(family, SOCK_RAW, IPPROTO_RAW);

	return fd < 0 || set_option(fd, SOL_SOCKET, SO_MARK, MARK) < 0 ? -1 : take_fd(&fd);
}

int capture_open(struct capture *capture, struct error *err)
{
	*capture = (struct capture){ open_tap(), open_listener(), open_raw(AF_INET),
				     open_raw(AF_INET6) };
	if (capture->tap_fd < 0 || capture->listener_fd < 0 || capture->raw_v4_fd < 0 ||
	    capture->raw_v6_fd < 0)
		return error_errno(err, "cannot open the sockets that capture TCP");
	if (steer_to(capture->listener_fd) < 0)
		return error_errno(err, "cannot steer TCP with BPF");
	return 0;
}

void capture_send(const struct capture *capture, const struct packet *packet)
{
	union ip_socket_address to;
	socklen_t length = ip_to_socket_address(&packet->to.address, 0, &to);

	sendto(to.any.sa_family == AF_INET ? capture->raw_v4_fd : capture->raw_v6_fd, packet->bytes,
	       packet->length, 0, &to.any, length);
}
