/* What a backlog of TPC-B transactions amounts to, however it was read. */
#pragma once

#include "dataplane/message/message.h"

enum {
    TPCB_ROWS = 4 /* In a transaction. */
};

struct tally {
    uint64_t transactions;
    uint64_t rows;
    int64_t amount; /* The sum of pgbench_history.delta. */
};

/* Of all that the database has committed. */
struct tally tally_of_database(const char *database);

/* Each adds to the tally, and ends the run if its input is malformed. */
void tally_message(struct tally *tally, struct message *message);
/* The file is pg_recvlogical's, from pgoutput with `binary`. */
void tally_pgoutput(struct tally *tally, const char *path);

/* Ends the run, with a failure, unless the two are equal. */
void tally_verify(const char *reader, struct tally found, struct tally expected);
