/*
 * A drive's part in a snapshot. The control thread calls these, in this order. Once a freeze has
 * been prepared it ends with the seal or with blk_freeze_cancel().
 */
#pragma once

#include "devices/blk.h"

/* Makes the file that is to be the new top layer. The drive may be running, and may be raw. */
MUST_CHECK int blk_freeze_prepare(struct virtio_dev *dev, const struct blk_config *config,
				  const char *path, struct error *err);
/*
 * While the drive is paused and drained: says what its contents are. It then goes
 * on in the new layer if there is one, which waits for no disk, and is otherwise flushed.
 */
MUST_CHECK int blk_pin(struct virtio_dev *dev, struct layer_pin *pin, struct error *err);
/* The slow part, for the snapshot's writer. That is a fork, or the machine is still paused. */
MUST_CHECK int blk_freeze_sync(struct virtio_dev *dev, struct error *err);
/* From here on, other processes may read the old layer, and none may write to it. */
MUST_CHECK int blk_freeze_seal(struct virtio_dev *dev, struct error *err);

/* While it is paused and drained: goes back to the old layer, with all that was written since. */
MUST_CHECK int blk_freeze_cancel(struct virtio_dev *dev, struct error *err);
