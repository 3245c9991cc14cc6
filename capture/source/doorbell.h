/* How far the source has flushed, heard the moment that it does: a physical replication connection
 * whose bytes are thrown away.
 *
 * It reports what it has received and never a flush position. The server counts no such client as
 * a synchronous standby, whatever synchronous_standby_names says, and at shutdown waits only until
 * it has received everything. */
#pragma once

#include "capture/wal/format.h"
#include "dataplane/runtime/waker.h"
#include "store/pg/pg.h"

struct doorbell;

/* Blocks. Fails unless the server that answers has this identity. */
struct doorbell *doorbell_open(const struct database *database, const struct wal_identity *identity,
                               struct error *error);

/* NULL is allowed. */
void doorbell_close(struct doorbell *doorbell);

enum doorbell_news {
    DOORBELL_QUIET,
    DOORBELL_RANG, /* Poll again before resting: TLS may hold bytes that the socket does not show.
                    */
    DOORBELL_ENDED,
};

/* Never blocks. Raises `*flushed` to what it has heard. */
enum doorbell_news doorbell_poll(struct doorbell *doorbell, uint64_t *flushed);

void doorbell_rest(struct doorbell *doorbell, struct rest *rest);
