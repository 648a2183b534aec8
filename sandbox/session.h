/* A command's connection to the keeper of a running sandbox. */
#pragma once

#include "sandbox/keeper/keeper.h"

/* All zeroes is a closed one. */
struct session {
	char name[NAME_MAX + 1];
	char audit_id[AUDIT_ID_SIZE];
	json_t *spec;
	int fd;
	pid_t own_keeper; /* that of a transient sandbox, or of one that has not yet started */

	int patience_ms; /* for each message while a reply is awaited; 0 is for ever */
	void (*show_hint)(const char *text); /* such as why a connection was denied; may be NULL */
	json_t *stopping; /* the keeper's word that the sandbox is ending, once it has come */
	bool was_refused; /* the last request got an answer, which was an error */
	int interrupt;	  /* the signal that cut a wait short, if one has */
};

#define AUTO_SESSION CLEANUP(session_close)

/* Fails, with what to do about it, if the sandbox is stopped. */
MUST_CHECK int session_open(struct session *session, const char *name, struct error *err);
/* The same for an entry that is open, even one whose record is damaged. */
MUST_CHECK int session_join(struct session *session, struct entry *sandbox, struct error *err);
/*
 * Forks a keeper, waits until the guest is ready, and closes the entry. A signal that would end
 * this process first undoes the start. A sandbox that has a keeper gives EBUSY.
 */
MUST_CHECK int session_launch(struct session *session, struct entry *sandbox,
			      const struct keeper_plan *plan, struct error *err);
/* Destroys a transient sandbox, and waits until it is gone. */
void session_close(struct session *session);

/* Releases the request. */
MUST_CHECK int session_call(struct session *session, json_t *request, struct error *err);
/* A request that is only a name. */
MUST_CHECK int session_ask(struct session *session, const char *request, struct error *err);
/* Fills the draft of a snapshot. That is to have this name, or with NULL is for a fork. */
MUST_CHECK int session_save(struct session *session, const char *snapshot, struct entry *draft,
			    struct error *err);
/* Returns a new connection to the guest's agent. */
MUST_CHECK int session_dial(struct session *session, struct error *err);

/* For when the connection is readable and no request is under way. False at its end. */
bool session_take_event(struct session *session);
/*
 * After losing the agent: if that was because the sandbox has ended, replaces the error with why.
 */
void session_explain_loss(struct session *session, struct error *err);
/* The exit code for any of these failures. It clears the error if that was only a signal. */
int session_failure(const struct session *session, struct error *err);
