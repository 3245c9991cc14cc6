/* Opening a connection, and making sure that it is to the right place. */
#include <inttypes.h>
#include <poll.h>

#include "dataplane/runtime/secret.h"
#include "store/pg/hosts.h"
#include "store/pg/session.h"
#include "store/state/state.h"

enum {
    CONNECT_TIMEOUT_MILLISECONDS = 10000,
    /* Where another host may be the one. */
    HOST_TIMEOUT_MILLISECONDS = 3000
};

struct route {
    const char *connection_string;
    int timeout_milliseconds;
    enum pg_mode mode;
    const char *purpose;
};

static const char identity_state_name[] = "database";

static void ignore_notice(void *context, const char *text)
{
    (void)context;
    (void)text;
}

static void start_connecting(struct pg *pg, const struct route *route)
{
    static const char *const replication[] = {"false", "database", "true"};
    g_autofree char *name = g_strdup_printf("tailrace %s %s", pg->database->node, route->purpose);
    /* What comes before dbname is a default that the user's string can override. The keepalives
     * find a server that has vanished without a word in about half a minute. */
    const char *const settings[][2] = {
        {"keepalives_idle", "15"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "3"},
        {"application_name", name},
        {"dbname", route->connection_string},
        {"client_encoding", "UTF8"},
        {"replication", route->mode == PG_MODE_SQL ? "" : replication[route->mode]},
    };
    const char *keywords[G_N_ELEMENTS(settings) + 1] = {0};
    const char *values[G_N_ELEMENTS(settings) + 1] = {0};
    for (size_t index = 0; index < G_N_ELEMENTS(settings); index++) {
        keywords[index] = settings[index][0];
        values[index] = settings[index][1];
    }
    pg->connection = PQconnectStartParams(keywords, values, 1);
    PQsetErrorVerbosity(pg->connection, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(pg->connection, ignore_notice, NULL);
}

/* Only PQping tells a string that libpq rejects from a server that is away. It is asked only when
 * the failure came before any socket was open, so it has nothing to wait for. */
static bool string_is_invalid(const struct pg *pg, const char *connection_string)
{
    return PQstatus(pg->connection) == CONNECTION_BAD &&
           PQpingParams((const char *[]){"dbname", "connect_timeout", NULL},
                        (const char *[]){connection_string, "2", NULL}, 1) == PQPING_NO_ATTEMPT;
}

/* libpq gives a failed connection's SQLSTATE only inside its verbose text. */
static bool fail_to_connect(struct pg *pg, struct error *error)
{
    const char *verbose = PQerrorMessage(pg->connection);
    g_autoptr(GRegex) noise = g_regex_new("\\b[0-9][0-9A-Z]{4}: |LOCATION: .*", 0, 0, NULL);
    g_autofree char *valid = g_utf8_make_valid(verbose, -1);
    g_autofree char *text = g_strchomp(g_regex_replace_literal(noise, valid, -1, 0, "", 0, NULL));
    const char *fix = NULL;
    if (strstr(verbose, " 42501: ") != NULL)
        fix =
            "grant the role what it lacks: CONNECT on the database, or ALTER ROLE ... REPLICATION";
    else if (strstr(verbose, " 28000: ") != NULL || strstr(verbose, " 28P01: ") != NULL ||
             PQconnectionNeedsPassword(pg->connection))
        fix = "check the role and password in `database`, and the server's pg_hba.conf";
    else if (strstr(verbose, " 3D000: ") != NULL)
        fix = "create the database, or correct its name in `database`";
    else if (strstr(verbose, "unsupported startup parameter") != NULL)
        fix = "that is a connection pooler; give the host and port of the PostgreSQL server itself";
    else if (strstr(verbose, "MULE_INTERNAL") != NULL)
        fix = "use a database in any other encoding";
    return fail(error, fix != NULL ? ERROR_OPERATOR : ERROR_UNAVAILABLE,
                "cannot connect to the database of node %s: %s%s%s", pg->database->node, text,
                fix != NULL ? "; " : "", fix != NULL ? fix : "");
}

static bool finish_connecting(struct pg *pg, const struct route *route, struct error *error)
{
    if (string_is_invalid(pg, route->connection_string))
        return fail(error, ERROR_OPERATOR, "correct the `database` of node %s: %s",
                    pg->database->node, PQerrorMessage(pg->connection));
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;
    while (status != PGRES_POLLING_OK) {
        if (status == PGRES_POLLING_FAILED || PQstatus(pg->connection) == CONNECTION_BAD)
            return fail_to_connect(pg, error);
        if (!pg_wait(pg, status == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                     route->timeout_milliseconds, error))
            return fail_within(error, "cannot connect to the database of node %s",
                               pg->database->node);
        status = PQconnectPoll(pg->connection);
    }
    PQsetErrorVerbosity(pg->connection, PQERRORS_TERSE);
    return PQsetnonblocking(pg->connection, 1) == 0 || pg_fail(pg, NULL, error);
}

/* A pooler makes up the process id that it announces. This runs before anything is set, since a
 * setting would leak to the pooler's other clients. */
static bool identify(struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) result =
        pg_query(pg,
                 "SELECT pg_catalog.pg_backend_pid(), s.system_identifier, d.oid, d.datname,"
                 " current_user, pg_catalog.current_setting('search_path')"
                 " FROM pg_catalog.pg_control_system() s, pg_catalog.pg_database d"
                 " WHERE d.datname OPERATOR(pg_catalog.=) pg_catalog.current_database()",
                 NULL, error);
    if (result == NULL)
        return false;
    if (pg_number(result, 0, 0) != PQbackendPID(pg->connection))
        return fail(error, ERROR_OPERATOR,
                    "the `database` of node %s goes through a connection pooler, which would hand "
                    "Tailrace's session settings to other clients; give the host and port of the "
                    "PostgreSQL server itself",
                    pg->database->node);
    struct pg_identity *identity = &pg->identity;
    identity->system_identifier = (uint64_t)pg_number(result, 0, 1);
    identity->database_oid = (uint32_t)pg_number(result, 0, 2);
    g_strlcpy(identity->database_name, PQgetvalue(result, 0, 3), sizeof identity->database_name);
    g_strlcpy(identity->user, PQgetvalue(result, 0, 4), sizeof identity->user);
    identity->search_path = g_strdup(PQgetvalue(result, 0, 5));
    return true;
}

/* What makes the text of a value exact, and mean the same on every server. A timestamp's text holds
 * its offset, so the time zone is left alone for the sake of a target's triggers and defaults. Only
 * where changes are decoded is it fixed, so that a key is always spelt the same way. */
static bool settle_text(struct pg *pg, enum pg_mode mode, struct error *error)
{
    return pg_run(pg,
                  "SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres;"
                  " SET extra_float_digits = 3; SET lc_monetary = 'C'; SET bytea_output = hex;"
                  " SET xmloption = content; SET array_nulls = on; SET quote_all_identifiers = off",
                  NULL, error) &&
           (mode != PG_MODE_LOGICAL || pg_run(pg, "SET TimeZone = 'UTC'", NULL, error));
}

/* An SQL_ASCII server would refuse to send a UTF-8 session any name that is not UTF-8. */
static bool settle_encoding(struct pg *pg, struct error *error)
{
    const char *name = PQparameterStatus(pg->connection, "server_encoding");
    pg->identity.encoding = encoding_find(name != NULL ? name : "");
    if (pg->identity.encoding == NULL)
        return fail(error, ERROR_OPERATOR,
                    "the database of node %s has the unknown encoding %s; upgrade Tailrace",
                    pg->database->node, name != NULL ? name : "");
    if (encoding_needs_no_conversion(pg->identity.encoding))
        pg->own_encoding = pg->identity.encoding;
    return pg_set_encoding(pg, NULL, error);
}

static bool settle_session(struct pg *pg, struct error *error)
{
    /* Through pg_settings, since transaction_timeout exists only from version 17. */
    return pg_run(pg,
                  "SET search_path = pg_catalog, pg_temp; SET row_security = off;"
                  " SET synchronous_commit = local; SET jit = off;"
                  " SET plan_cache_mode = force_generic_plan;"
                  " SET default_transaction_read_only = off;"
                  " SET default_transaction_isolation = 'read committed';"
                  " SET standard_conforming_strings = on; SET client_min_messages = error;"
                  " SET client_connection_check_interval = '1s';"
                  " SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN"
                  " ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout',"
                  " 'idle_session_timeout', 'transaction_timeout')",
                  NULL, error);
}

/* A claim is "SYSTEM OID NAME". The name is only for messages: a database can be renamed. */
static char *claim_numbers(const struct pg_identity *identity)
{
    return g_strdup_printf("%" PRIu64 " %u ", identity->system_identifier, identity->database_oid);
}

bool pg_claim_data_dir(struct pg *pg, struct error *error)
{
    g_autofree char *numbers = claim_numbers(&pg->identity);
    g_autofree char *claim = g_strconcat(numbers, pg->identity.database_name, NULL);
    return state_put_text(pg->database->state, identity_state_name, claim, error);
}

static bool check_data_dir(struct pg *pg, struct error *error)
{
    struct state *state = pg->database->state;
    const struct pg_identity *identity = &pg->identity;
    g_autofree char *numbers = claim_numbers(identity);
    g_autofree char *stored = NULL;
    if (!state_get_text(state, identity_state_name, &stored, error))
        return false;
    if (stored == NULL || g_str_has_prefix(stored, numbers))
        return true;
    pg->identity.vouched_for =
        pg->database->vouch != NULL && pg->database->vouch(pg, pg->database->context);
    if (pg->identity.vouched_for)
        return true;
    g_auto(GStrv) parts = g_strsplit(stored, " ", 3);
    return fail(error, ERROR_OPERATOR,
                "the data_dir %s belongs to another database: \"%s\" (OID %s) on the server with "
                "system identifier %s, while node %s connects to \"%s\" (OID %u) on %" PRIu64
                "; correct `database`, or give the node a new, empty data_dir. A target that is "
                "being restored needs only a restart of its node afterwards",
                state_directory(state), parts[2], parts[1], parts[0], pg->database->node,
                identity->database_name, identity->database_oid, identity->system_identifier);
}

bool pg_admit(struct pg *pg, struct error *error)
{
    return pg->database->admit == NULL || pg->database->admit(pg, pg->database->context, error);
}

static struct pg *follow_route(const struct database *database, const struct route *route,
                               struct error *error)
{
    g_autoptr(pg_handle) pg = g_new0(struct pg, 1);
    pg->database = database;
    pg->own_encoding = ENCODING_UTF8;
    start_connecting(pg, route);
    if (!finish_connecting(pg, route, error))
        return NULL;
    if (route->mode != PG_MODE_PHYSICAL &&
        !(identify(pg, error) && settle_session(pg, error) && settle_text(pg, route->mode, error) &&
          settle_encoding(pg, error) && (database->state == NULL || check_data_dir(pg, error))))
        return NULL;
    return route->mode != PG_MODE_SQL || pg_admit(pg, error) ? g_steal_pointer(&pg) : NULL;
}

/* Of the hosts' failures, one that needs the operator is worth the most. */
static struct pg *find_primary(const struct database *database, const struct route *all,
                               struct error *error)
{
    unsigned count = hosts_count(all->connection_string);
    unsigned first = database->favourite != NULL ? atomic_load(database->favourite) : 0;
    struct error gravest = {0};
    for (unsigned tried = 0; tried < count; tried++) {
        unsigned host = (first + tried) % count;
        g_autofree char *chosen = hosts_choose(all->connection_string, host, true);
        struct pg *pg = follow_route(
            database, &(struct route){chosen, HOST_TIMEOUT_MILLISECONDS, all->mode, all->purpose},
            error);
        if (pg != NULL && database->favourite != NULL)
            atomic_store(database->favourite, host);
        if (pg != NULL)
            return pg;
        gravest = error->kind > gravest.kind ? *error : gravest;
    }
    fail(error, gravest.kind, "none of %u hosts is a primary that will do: %s", count,
         gravest.text);
    return NULL;
}

/* For g_free. libpq's complaint about a string could quote the password in it. */
static char *fetch_login(const struct database *database, struct error *error)
{
    if (database->connection_string == NULL) {
        fail(error, ERROR_UNAVAILABLE, "node %s has no `database`", database->node);
        return NULL;
    }
    if (database->login == NULL)
        return g_strdup(database->connection_string);
    g_autofree char *login = secret_fetch(database->login, database->halt, error);
    if (login != NULL && check_connection_string(login, error))
        return g_steal_pointer(&login);
    fail(error, login == NULL ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "the `database` of node %s: %s",
         database->node, error->text);
    return NULL;
}

struct pg *pg_connect(const struct database *database, enum pg_mode mode, const char *purpose,
                      struct error *error)
{
    g_autofree char *login = fetch_login(database, error);
    if (login == NULL)
        return NULL;
    const struct route route = {login, CONNECT_TIMEOUT_MILLISECONDS, mode, purpose};
    return hosts_count(login) > 1 ? find_primary(database, &route, error)
                                  : follow_route(database, &route, error);
}

struct pg *pg_connect_host(const struct database *database, unsigned host, const char *purpose,
                           struct error *error)
{
    g_autofree char *login = fetch_login(database, error);
    if (login == NULL)
        return NULL;
    g_autofree char *chosen = hosts_choose(login, host, false);
    return follow_route(
        database, &(struct route){chosen, HOST_TIMEOUT_MILLISECONDS, PG_MODE_SQL, purpose}, error);
}

bool database_fail_succeeded(const struct database *database, uint32_t epoch, struct error *error)
{
    atomic_store(database->successor, epoch);
    return fail(error, ERROR_UNAVAILABLE, "another instance of node %s has taken over",
                database->node);
}
