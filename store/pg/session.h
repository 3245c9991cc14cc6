/* What the files of store/pg share. */
#pragma once

#include "store/pg/pg.h"

struct pg {
    PGconn *connection;
    const struct database *database;
    struct pg_identity identity;
    char sqlstate[6];
    const char *own_encoding; /* For names and messages. */
    /* Of the COPY under way, or NULL. The server reports a setting only after the statement. */
    const char *copy_encoding;
    GPtrArray *prepared; /* The statements of pg_query_often, each named by its index. */
    bool has_fields_statement;
    void (*on_delay)(void *context);
    void *delay_context;
};

/* Sleeps until the socket is ready. Fails on the halt, or after the timeout unless that is -1. */
bool pg_wait(struct pg *pg, short events, int timeout_milliseconds, struct error *error);
