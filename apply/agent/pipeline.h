/* One connection in libpq's pipeline mode, driven without blocking. It prepares statements on their
 * first use, speaks each one's encoding, checks row counts, and keeps the first failure. */
#pragma once

#include "apply/plan/batch.h"
#include "dataplane/runtime/waker.h"

/* All borrowed until the pipeline is quiet. A statement with a name must outlive the pipeline. */
struct request {
    const struct statement *statement;
    struct slice parameters; /* For a COPY, its data. */
    int64_t expected_rows;
    unsigned tag;      /* The caller's own. */
    PGresult **answer; /* Where to put its rows, in binary, if it gives any. May be NULL. */
};

struct pipeline_failure {
    unsigned tag;
    bool wrong_count;
    char sqlstate[6];
    struct error error;
};

struct pipeline;

/* Takes over the connection, even on failure. */
struct pipeline *pipeline_new(struct pg *pg, struct error *error);
void pipeline_free(struct pipeline *pipeline);

/* Ask before a request with rows. Any number of small ones may follow where there was room, but
 * nothing may follow a large one or a COPY until there is room again. */
bool pipeline_has_room(const struct pipeline *pipeline);
void pipeline_send(struct pipeline *pipeline, struct request request);

/* Has the server answer all that was sent. Outside BEGIN and COMMIT, this commits it. */
void pipeline_sync(struct pipeline *pipeline);

/* Call when the transaction is over, and with it the encoding that it had set. */
void pipeline_end_transaction(struct pipeline *pipeline);

/* Whether anything moved. */
bool pipeline_poll(struct pipeline *pipeline);
void pipeline_rest(const struct pipeline *pipeline, struct rest *rest);

/* Whether it waits for no answer. */
bool pipeline_is_quiet(const struct pipeline *pipeline);

/* The first since the last `pipeline_forgive`, or NULL. */
const struct pipeline_failure *pipeline_failure(const struct pipeline *pipeline);
void pipeline_forgive(struct pipeline *pipeline);

/* Fails once the connection is lost. */
bool pipeline_is_connected(struct pipeline *pipeline, struct error *error);

/* Whether libpq has grown a buffer that it will never give back. */
bool pipeline_is_inflated(const struct pipeline *pipeline);
