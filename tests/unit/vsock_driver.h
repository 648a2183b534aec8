/* Both ends of a vsock device: the guest's packets, and the host's sockets. One per test. */
#pragma once

#include <linux/virtio_vsock.h>

#include "tests/unit/driver.h"

#define GUEST_CID 3
#define GUEST_WINDOW (256 * KIB)
#define SOCKET_PATH "v.sock"
#define RX_PAYLOAD_SIZE 4096

#define OP(name) VIRTIO_VSOCK_OP_##name
#define SHUTS_RECEIVE VIRTIO_VSOCK_SHUTDOWN_RCV
#define SHUTS_SEND VIRTIO_VSOCK_SHUTDOWN_SEND

enum {
	RX,
	TX,
	EVENT
};

/* A connection, as the guest accounts for it, and the host's socket. */
struct stream {
	int fd;
	uint32_t host_port;
	uint32_t guest_port;
	uint32_t window;
	uint32_t consumed;
	uint32_t sent;
	uint32_t device_window;
	uint32_t device_forwarded;
};

struct packet {
	struct virtio_vsock_hdr header;
	uint8_t payload[RX_PAYLOAD_SIZE];
};

extern struct driver *driver;

struct virtio_dev *open_vsock(const char *path);
/* Attaches a device at SOCKET_PATH unless there is one, and brings it up. */
void guest_start(unsigned int rx_buffers);
void guest_add_rx_buffers(unsigned int count);

struct virtio_vsock_hdr guest_header(const struct stream *stream, uint16_t op);
/* Queues a packet of `header.len` bytes. False if the device has not taken it. */
bool guest_submit(struct virtio_vsock_hdr header, const void *payload);
void guest_send(struct stream *stream, uint16_t op, uint32_t flags);
void guest_write(struct stream *stream, const void *data, size_t length);
uint32_t guest_credit(const struct stream *stream);

/* Takes the next packet if there is one, and gives its buffer back. `stream` may be NULL. */
bool guest_poll(struct stream *stream, struct packet *packet);
/* The next packet must be this one. It is waited for. */
struct packet guest_expect(struct stream *stream, uint16_t op);
void guest_expect_text(struct stream *stream, const char *text);
void guest_expect_nothing(void);

/* The host's sockets do not block, and the loop runs before each of these looks at one. */
int host_dial(const char *text);
int host_listen(uint32_t port);
void host_write(int fd, const char *text);
void host_expect_text(int fd, const char *text);
void host_expect_nothing(int fd);
void host_expect_end(int fd);

/* The guest's view of the next connection that the host asks for; then the same, accepted. */
struct stream guest_expect_request(int fd, uint32_t guest_port);
struct stream connect_to_guest(uint32_t guest_port);
struct stream connect_to_host(int listener, uint32_t host_port, uint32_t guest_port);
