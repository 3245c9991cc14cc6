/* Connections to PostgreSQL, for threads that may block. Every wait ends when the connection's
 * halt is raised. A connection belongs to one thread at a time.
 *
 * A failure that retrying can mend (a lost connection, a server that is starting, a lock timeout, a
 * deadlock) is ERROR_UNAVAILABLE, and any other is ERROR_OPERATOR. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>
#include <stdatomic.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"
#include "dataplane/message/row.h"
#include "dataplane/message/table.h"
#include "dataplane/runtime/halt.h"
#include "store/pg/sql.h"

struct state;
struct pg;

/* A node's database. All borrowed, for the life of its connections. */
struct database {
    const char *node;
    const char *connection_string;
    /* If set, a secret's form, which each connection fetches and uses in place of that. */
    const char *login;
    /* If set, each connection is checked against the database that has claimed the data_dir. */
    struct state *state;
    const struct halt *halt; /* May be NULL. */
    /* Whether a database that fails that check will do all the same. May be NULL. */
    bool (*vouch)(struct pg *pg, const void *context);
    /* Whether this process may still use it. May be NULL. */
    bool (*admit)(struct pg *pg, const void *context, struct error *error);
    const void *context; /* For those two. */
    /* Of several hosts, the one that was the primary last. May be NULL. */
    atomic_uint *favourite;
    /* The application_name of each standby that could be promoted, ending with NULL. NULL for all.
     */
    char *const *promotable;
    /* This instance's (store/mirror/tenure.h), or 0 for a node with no mirror. */
    uint32_t epoch;
    _Atomic uint32_t *successor; /* Set to a later one that the database has seen. */
};

/* Notes that later epoch, and returns false. */
bool database_fail_succeeded(const struct database *database, uint32_t epoch, struct error *error);

enum pg_mode {
    PG_MODE_SQL,
    PG_MODE_LOGICAL,  /* replication=database: takes replication commands, and SQL without
                         parameters. */
    PG_MODE_PHYSICAL, /* replication=true: replication commands only. Checks no identity. */
};

/* Refuses a pooler. The session speaks UTF-8, has `row_security` off, `synchronous_commit` local,
 * no inherited timeouts, and only pg_catalog on its search path. The text that one such session
 * prints for a value, another reads as that value. With an SQL_ASCII database, bytes pass
 * unchecked. `purpose` ends its application_name. */
struct pg *pg_connect(const struct database *database, enum pg_mode mode, const char *purpose,
                      struct error *error);

/* Of several hosts (hosts.h), pg_connect takes the primary. This takes the given one, whatever it
 * is. */
struct pg *pg_connect_host(const struct database *database, unsigned host, const char *purpose,
                           struct error *error);

/* Asks the database's `admit` again, as the opening of a PG_MODE_SQL connection did. */
bool pg_admit(struct pg *pg, struct error *error);

/* NULL is allowed. */
void pg_close(struct pg *pg);

/* Borrowed, and in libpq's non-blocking mode. */
PGconn *pg_connection(struct pg *pg);

/* The one that it was opened with. */
const struct database *pg_database(const struct pg *pg);

/* What the connection found out. Not for PG_MODE_PHYSICAL. */
struct pg_identity {
    uint64_t system_identifier;
    uint32_t database_oid;
    char database_name[64];
    char user[64];
    const char *encoding; /* The database's, from encoding_find. */
    /* The one that the role and the database would have had. */
    char *search_path;
    bool vouched_for; /* It is not the one that has claimed the data_dir. */
};

const struct pg_identity *pg_identity(const struct pg *pg);

/* Makes the session speak an encoding, or with NULL the one that it began with. In the database's
 * own, nothing is converted. Errors stay UTF-8, but SQL and results do not. */
bool pg_set_encoding(struct pg *pg, const char *encoding, struct error *error);

/* The encoding that the session began with. */
const char *pg_own_encoding(const struct pg *pg);

/* A message that the database's encoding can hold, for g_free: itself, or else in ASCII with
 * escapes. */
char *pg_storable_text(const struct pg *pg, const char *text);

/* Ties the data_dir to this connection's database, from set-up on. */
bool pg_claim_data_dir(struct pg *pg, struct error *error);

/* The parameters of a query, as text. */
#define PG_ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Runs `sql` and returns its last result, for the caller to clear, or NULL. With NULL `arguments`
 * it may hold several statements. A COPY returns as soon as it has begun. */
PGresult *pg_query(struct pg *pg, const char *sql, const char *const *arguments,
                   struct error *error);

/* The same, for one static statement that is run often and is costly to plan: it is prepared on
 * its first use. */
PGresult *pg_query_often(struct pg *pg, const char *sql, const char *const *arguments,
                         struct error *error);

/* As pg_query, with the results in binary. One statement. */
PGresult *pg_query_binary(struct pg *pg, const char *sql, const char *const *arguments,
                          struct error *error);

/* Appends a field (row.h) as a parameter: one in text form gains the NUL that libpq needs. */
static inline void pg_put_parameter(struct buffer *parameters, struct slice field)
{
    put_slice(parameters, field);
    if (field_is_text(field))
        put_u8(parameters, 0);
}

/* Appends a parameter of the type text, in binary. */
static inline void pg_put_text(struct buffer *parameters, const char *text)
{
    size_t size = strlen(text);
    put_be32(parameters, (uint32_t)size);
    put_bytes(parameters, text, size);
}

/* The next parameter, without the NUL. */
static inline struct slice pg_read_parameter(struct reader *parameters)
{
    struct slice field = read_field(parameters);
    if (!parameters->failed && field_is_text(field))
        read_u8(parameters);
    return field;
}

/* One statement, with such parameters of `types` (of Oid). They and the results are in `encoding`,
 * or with NULL in the session's own, as the SQL always is. */
PGresult *pg_query_fields(struct pg *pg, const char *sql, const GArray *types, struct slice fields,
                          const char *encoding, struct error *error);

/* Fills libpq's three arrays for `count` such parameters. */
void pg_point_at_fields(struct slice fields, size_t count, const char **values, int *lengths,
                        int *formats);

/* From now on, a wait for the server calls this every two seconds that it lasts. */
void pg_watch_delays(struct pg *pg, void (*on_delay)(void *context), void *context);

/* As pg_query and pg_query_often, where the result is of no interest. */
bool pg_run(struct pg *pg, const char *sql, const char *const *arguments, struct error *error);
bool pg_run_often(struct pg *pg, const char *sql, const char *const *arguments,
                  struct error *error);

/* Its failure leaves any transaction that it is in as it was. */
bool pg_try(struct pg *pg, const char *sql, struct error *error);

/* For DDL, in one transaction with a short lock timeout: while it waits for a lock, the
 * application's own statements wait behind it. */
bool pg_run_briefly(struct pg *pg, const char *sql, struct error *error);

/* The first column of the first row, for g_free; "" if it is null or there is no row. */
char *pg_value(struct pg *pg, const char *sql, const char *const *arguments, struct error *error);
/* The same for a pg_lsn. It is 0 in those cases, and on failure. */
bool pg_position(struct pg *pg, const char *sql, const char *const *arguments, uint64_t *position,
                 struct error *error);

/* The SQLSTATE of the last failed query; "" if the server sent none. */
const char *pg_sqlstate(const struct pg *pg);

/* Begins a COPY whose data are in `encoding`. The session speaks its own again once that ends. */
bool pg_copy_begin(struct pg *pg, const char *sql, const char *encoding, struct error *error);

/* After a COPY TO has begun: appends rows until the buffer holds `enough` bytes or `*done`. */
bool pg_copy_read(struct pg *pg, struct buffer *buffer, size_t enough, bool *done,
                  struct error *error);

/* After a COPY FROM has begun. */
bool pg_copy_write(struct pg *pg, struct slice bytes, struct error *error);
bool pg_copy_end(struct pg *pg, uint64_t *rows, struct error *error);

/* Whether an SQLSTATE says that some text does not fit an encoding. */
static inline bool pg_is_encoding_failure(const char *sqlstate)
{
    return strcmp(sqlstate, "22P05") == 0 || strcmp(sqlstate, "22021") == 0;
}

/* Whether it says that another row has a unique or exclusion value. */
static inline bool pg_is_clash(const char *sqlstate)
{
    return strcmp(sqlstate, "23505") == 0 || strcmp(sqlstate, "23P01") == 0;
}

/* Describes a failed result, or with NULL the connection's own failure. Always returns false. */
bool pg_fail(struct pg *pg, const PGresult *result, struct error *error);

/* The same, for a result that came while the session spoke `encoding`. */
bool pg_fail_in(struct pg *pg, const PGresult *result, const char *encoding, struct error *error);

static inline bool pg_flag(const PGresult *result, int row, int column)
{
    return PQgetvalue(result, row, column)[0] == 't';
}

/* How many rows its statement has touched. */
static inline uint64_t pg_row_count(PGresult *result)
{
    return g_ascii_strtoull(PQcmdTuples(result), NULL, 10);
}

static inline int64_t pg_number(const PGresult *result, int row, int column)
{
    return g_ascii_strtoll(PQgetvalue(result, row, column), NULL, 10);
}

typedef struct pg pg_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pg_handle, pg_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)
