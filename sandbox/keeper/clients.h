/* The commands that are connected to a keeper. They are the user's own, and are trusted. */
#pragma once

#include "sandbox/keeper/keeper.h"

MUST_CHECK int clients_listen(struct keeper *keeper, struct error *err);
void clients_stop_listening(struct keeper *keeper);

/* Takes over the connection. */
void clients_add(struct keeper *keeper, int fd);
/* Sends each an object that has "event", and releases it. One that does not read misses it. */
void clients_announce(struct keeper *keeper, json_t *event);
/* Announces a "hint" for the user, to each that has had neither this one nor many others. */
void clients_hint(struct keeper *keeper, const char *text);
/* The same for any fault of the host's disk that the monitor has logged since the last call. */
void clients_hint_at_disk_fault(struct keeper *keeper);

/* Answers a request: with the error, if `result` is negative. False if the answer was not sent. */
bool clients_reply(int fd, int result, const struct error *err, json_t *reply, int passed_fd);
