#include "sandbox/gateway/messages.h"

#include "base/text.h"
#include "base/text_list.h"
#include "sandbox/gateway/rule.h"

#define REPORT_WORDS 7

void gateway_report_send(struct channel *channel, const struct gateway_report *report)
{
	AUTO_BUF struct buf payload = { 0 };

	buf_append_le(&payload, report->event, FRAME_WORD);
	buf_append_le(&payload, report->port, FRAME_WORD);
	buf_append_le(&payload, report->error, FRAME_WORD);
	buf_append_le(&payload, report->sent, 2 * FRAME_WORD);
	buf_append_le(&payload, report->received, 2 * FRAME_WORD);
	text_list_add(&payload, report->host.text);
	text_list_add(&payload, report->address.text);
	text_list_add(&payload, report->site.text);
	channel_send(channel, GATEWAY_REPORT, payload.data, payload.length);
}

bool gateway_report_parse(struct gateway_report *report, const struct frame *frame)
{
	struct host *hosts[] = { &report->host, &report->address, &report->site };
	size_t offset = REPORT_WORDS * FRAME_WORD;

	if (frame->type != GATEWAY_REPORT || frame->length < offset ||
	    frame_word(frame, 0) >= GATEWAY_EVENT_COUNT || frame_word(frame, 1) > UINT16_MAX)
		return false;
	*report = (struct gateway_report){
		.event = frame_word(frame, 0),
		.port = (uint16_t)frame_word(frame, 1),
		.error = (int)frame_word(frame, 2),
		.sent = frame_word(frame, 3) | (uint64_t)frame_word(frame, 4) << 32,
		.received = frame_word(frame, 5) | (uint64_t)frame_word(frame, 6) << 32,
	};
	ARRAY_FOR_EACH(host, hosts) {
		const char *text = (const char *)frame->payload + offset;
		size_t length = strnlen(text, frame->length - offset);

		offset += length + 1;
		if (offset > frame->length || (length && !host_parse(*host, text, length)))
			return false;
	}
	return offset == frame->length;
}

/* A shell would take the brackets of an IPv6 address for a pattern. */
static void suggest(char *hint, const struct host *host, uint16_t port, const char *sandbox)
{
	char rule[RULE_TEXT_SIZE];
	const char *quote = *rule_suggest(host, port, rule) == '[' ? "'" : "";

	text_append(hint, GATEWAY_HINT_SIZE, "; to permit it, use --allow %s%s%s", quote, rule,
		    quote);
	if (sandbox)
		text_append(hint, GATEWAY_HINT_SIZE, " or run: hutch policy %s --add %s%s%s",
			    sandbox, quote, rule, quote);
}

#define SAY(...) text_format(hint, GATEWAY_HINT_SIZE, __VA_ARGS__)

bool gateway_report_hint(const struct gateway_report *report, const char *sandbox,
			 char hint[GATEWAY_HINT_SIZE])
{
	const struct allow_rule dialled = { .host = report->host, .port = report->port };
	const struct host *lacking = &report->address;
	char to[RULE_TEXT_SIZE];

	rule_format(&dialled, to);
	switch (report->event) {
	case GATEWAY_REVOKED:
		return SAY("cut a connection to %s, which the new allow-list does not permit", to);
	case GATEWAY_UNRESOLVED:
		return SAY("%s is allowed, but this host cannot find its address",
			   report->host.text);
	case GATEWAY_OVER_LIMIT:
		return SAY("refused a connection: a sandbox may have %d open",
			   GATEWAY_CONNECTIONS_MAX);
	case GATEWAY_DENIED_HOST:
		SAY("denied a connection to %s", to);
		lacking = &report->host;
		break;
	case GATEWAY_DENIED_SITE:
		SAY("denied a request for %s on a connection to %s", report->site.text, to);
		lacking = &report->site;
		break;
	case GATEWAY_DENIED_ADDRESS:
		SAY("denied a connection to %s, whose address is not public", to);
		break;
	case GATEWAY_DENIED_HIDDEN:
		SAY("denied a connection to %s that does not show which site it is for", to);
		break;
	case GATEWAY_DENIED_MALFORMED:
		SAY("denied a connection to %s that starts with malformed HTTP or TLS", to);
		break;
	default:
		return false;
	}
	suggest(hint, lacking, report->port, sandbox);
	return true;
}
