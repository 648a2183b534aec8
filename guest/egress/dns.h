/*
 * A name server that asks nobody. Every host name has an IPv4 address, from names.h, and no other
 * record. The host chooses the real address and its family, once there is a connection to make.
 */
#pragma once

#include "base/loop.h"

#define DNS_MESSAGE_MAX 512

/* Turns a query into its answer, in place. Returns the length of that, or 0 if there is none. */
size_t dns_answer(uint8_t message[DNS_MESSAGE_MAX], size_t length);

/* Answers on UDP port 53 of every address of this network namespace. */
MUST_CHECK int dns_start(struct loop *loop, struct error *err);
