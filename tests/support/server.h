/* Throwaway PostgreSQL servers, on a Unix socket in the scratch folder and nowhere else. Each is
 * UTF-8 in the C locale, trusts every user, and has the superuser `postgres`, wal_level = logical,
 * prepared transactions and fsync = off. A server ends with the test. A `struct server`, and every
 * string returned here, lasts as long as the process. */
#pragma once

#include <stdbool.h>

#include "tests/support/child.h"

enum {
    SERVER_OLDEST_VERSION = 15,
    SERVER_NEWEST_VERSION = 18
};

/* Version NN is looked for in the folder that TAILRACE_TEST_POSTGRESQL_NN names (the one above
 * `bin`), or else /usr/lib/postgresql/NN, then /opt/tailrace/postgresql-NN. */
bool server_version_installed(int version);

struct server_options {
    int version;                       /* By default, the oldest. */
    const char *const *settings;       /* Lines for postgresql.conf. */
    const char *const *initdb_options; /* They come last, so they override ours. */
};

struct server;

/* Makes a server and starts it, as in server_new(.version = 18). It is a copy of a cached cluster:
 * the servers of one test have different system identifiers, but other tests have the same ones. */
#define server_new(...) server_new_with((struct server_options){__VA_ARGS__})
struct server *server_new_with(struct server_options options);

/* A running copy of the primary that streams from it. `settings` may be NULL, and its
 * application_name is the cluster_name among them. */
struct server *server_new_standby(const struct server *primary, const char *const *settings);

/* The same in the place of a server that has ended, whose files are deleted. */
void server_remake_as_standby(struct server *server, const struct server *primary,
                              const char *const *settings);

/* Returns once it takes writes. */
void server_promote(const struct server *server);

/* Each returns once the server takes connections, or has ended. */
void server_start(struct server *server);
void server_stop(struct server *server);             /* A fast shutdown. */
void server_stop_immediately(struct server *server); /* No checkpoint: the next start recovers. */
void server_kill(struct server *server);             /* SIGKILL to all of its processes. */
void server_restart(struct server *server);          /* A fast shutdown, if it runs, and a start. */

/* Stops it for good, and deletes its files. A later server may have its system identifier. */
void server_discard(struct server *server);

pid_t server_pid(const struct server *server); /* The postmaster's. */
int server_version(const struct server *server);
const char *server_data_folder(const struct server *server);
const char *server_socket_folder(const struct server *server);

/* The path of "pgbench", "psql" and the like. */
const char *server_program(const struct server *server, const char *name);

/* A connection string, as the superuser. The database "postgres" always exists. */
const char *server_connection_string(const struct server *server, const char *database);

/* Returns its connection string. */
const char *server_create_database(const struct server *server, const char *database);
