#include "devices/mmds.h"

#include "base/random.h"

/* The link-local range, less the 256 addresses at each end that RFC 3927 reserves. */
#define ADDRESS_FIRST 0xa9fe0100
#define ADDRESS_LAST 0xa9fefeff

struct mmds_counts mmds_counts;

const struct metric_field mmds_metrics[] = {
	METRIC_COUNTER(struct mmds_counts, rx_accepted),
	METRIC_COUNTER(struct mmds_counts, rx_accepted_err),
	METRIC_COUNTER(struct mmds_counts, rx_accepted_unusual),
	METRIC_NEVER("rx_bad_eth"), /* the interface drops those first */
	METRIC_COUNTER(struct mmds_counts, rx_invalid_token),
	METRIC_COUNTER(struct mmds_counts, rx_no_token),
	METRIC_COUNTER(struct mmds_counts, rx_count),
	METRIC_COUNTER(struct mmds_counts, tx_bytes),
	METRIC_COUNTER(struct mmds_counts, tx_count),
	METRIC_COUNTER(struct mmds_counts, tx_errors),
	METRIC_COUNTER(struct mmds_counts, tx_frames),
	METRIC_COUNTER(struct mmds_counts, connections_created),
	METRIC_COUNTER(struct mmds_counts, connections_destroyed),
	METRIC_END,
};

int mmds_configure(struct mmds *mmds, const struct mmds_config *config, struct error *err)
{
	if (config->address < ADDRESS_FIRST || config->address > ADDRESS_LAST)
		return error_set(err, "ipv4_address must be link-local: "
				      "from 169.254.1.0 to 169.254.254.255");
	mmds->config = *config;
	random_fill(&mmds->keys, sizeof(mmds->keys));
	return 0;
}
