/* What a memif device needs beyond any other: a server's stale socket cleared away, a client that
 * keeps calling, and the guard of guard.h. */
#pragma once

#include <stdint.h>

#include "dataplane/base/error.h"

struct memif;

/* Before the device is probed. `arguments` are those after its name, as ",role=server". */
struct memif *memif_prepare(const char *arguments, struct error *error);

/* The arguments to probe it with. */
const char *memif_arguments(const struct memif *memif);

/* In place of rte_eth_dev_start, under the guard. A client succeeds even if its server is not there
 * yet. */
bool memif_start(struct memif *memif, uint16_t device);

/* Bursts go between these two, and only if the first returns true. */
bool memif_enter(const struct memif *memif);
void memif_leave(void);

/* Before the device is stopped, and after it is closed. NULL is allowed. */
void memif_stop_calling(struct memif *memif);
void memif_free(struct memif *memif);
