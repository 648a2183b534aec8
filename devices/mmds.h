/*
 * The metadata service: a JSON document that the host writes through the API, and the guest reads
 * over HTTP at an address that the monitor itself answers for. From the wire up:
 *
 *   mmds_link    one interface's frames, ARP, and the table of connections
 *   mmds_packet  Ethernet, ARP, IPv4 and TCP headers
 *   mmds_tcp     one connection
 *   mmds_http    the answer to a request, from mmds_store and mmds_token
 */
#pragma once

#include "base/metrics.h"
#include "devices/mmds_store.h"
#include "devices/mmds_token.h"

/* Addresses are in the host's byte order throughout. */
#define MMDS_ADDRESS_DEFAULT 0xa9fea9fe /* 169.254.169.254 */

enum mmds_version {
	MMDS_V1,
	MMDS_V2, /* a read needs a token */
};

struct mmds_config {
	enum mmds_version version;
	uint32_t address;
	bool imds_compat; /* answer in text, whatever the request accepts */
};

/* All of a machine's interfaces share one. The settings and the keys are fixed once it runs. */
struct mmds {
	struct mmds_config config;
	struct mmds_token_keys keys;
	struct mmds_store store;
};

struct mmds_counts {
	metric rx_accepted;	    /* frames that were kept from the TAP */
	metric rx_accepted_err;	    /* of those, malformed or for no connection */
	metric rx_accepted_unusual; /* neither TCP nor an ARP request */
	metric rx_invalid_token;
	metric rx_no_token;
	metric rx_count; /* segments that a connection took */
	metric tx_bytes;
	metric tx_count; /* frames that were made */
	metric tx_errors;
	metric tx_frames; /* of those, the ones that the guest got */
	metric connections_created;
	metric connections_destroyed;
};

extern struct mmds_counts mmds_counts;
extern const struct metric_field mmds_metrics[];

/* Checks the settings, takes them, and makes new keys. */
MUST_CHECK int mmds_configure(struct mmds *mmds, const struct mmds_config *config,
			      struct error *err);
