#include "capture/schema/dump.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/schema/archive.h"

#define SERVICE "tailrace"

enum {
    TABLES_A_RUN = 500,
    VERSIONS_AHEAD = 5,
    READ_SIZE = 64 << 10
};

/* ---- Finding it ---- */

static int version_of(const char *program)
{
    g_autofree char *output = NULL;
    const char *words[] = {program, "--version", NULL};
    bool ran = g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                            &output, NULL, NULL, NULL);
    const char *number = ran ? strstr(output, ") ") : NULL;
    return number != NULL ? (int)g_ascii_strtoll(number + 2, NULL, 10) : 0;
}

static GPtrArray *list_places(struct pg *pg, int version)
{
    static const char *const folders[][2] = {{"/usr/lib/postgresql/", "/bin"},
                                             {"/usr/pgsql-", "/bin"},
                                             {"/opt/tailrace/postgresql-", "/bin"}};
    GPtrArray *places = g_ptr_array_new_with_free_func(g_free);
    struct error ignored;
    g_autofree char *readable =
        pg_value(pg, "SELECT has_table_privilege('pg_config', 'SELECT')", NULL, &ignored);
    /* A server on another machine has no say in what is run here. */
    const char *host = PQhost(pg_connection(pg));
    bool is_local = host[0] == '/' || strcmp(host, "localhost") == 0 ||
                    g_str_has_prefix(host, "127.0.0.") || strcmp(host, "::1") == 0;
    if (is_local && g_strcmp0(readable, "t") == 0)
        g_ptr_array_add(places, pg_value(pg,
                                         "SELECT setting || '/pg_dump' FROM pg_config"
                                         " WHERE name = 'BINDIR'",
                                         NULL, &ignored));
    for (int tried = version; tried <= version + VERSIONS_AHEAD; tried++) {
        for (size_t index = 0; index < G_N_ELEMENTS(folders); index++)
            g_ptr_array_add(places, g_strdup_printf("%s%d%s/pg_dump", folders[index][0], tried,
                                                    folders[index][1]));
    }
    g_ptr_array_add(places, g_find_program_in_path("pg_dump"));
    return places;
}

char *dump_find_program(struct pg *pg, const char *configured, struct error *error)
{
    int version = PQserverVersion(pg_connection(pg)) / 10000;
    if (configured != NULL && version_of(configured) < version) {
        fail(error, ERROR_OPERATOR,
             "%s is no pg_dump of version %d or later; correct `pg_dump` of node %s", configured,
             version, pg_database(pg)->node);
        return NULL;
    }
    if (configured != NULL)
        return g_strdup(configured);
    g_autoptr(GPtrArray) places = list_places(pg, version);
    for (unsigned index = 0; index < places->len; index++) {
        const char *place = places->pdata[index];
        if (place != NULL && access(place, X_OK) == 0 && version_of(place) >= version)
            return g_strdup(place);
    }
    fail(error, ERROR_OPERATOR,
         "the machine of node %s has no pg_dump of version %d or later; install "
         "postgresql-client-%d, or name one as `pg_dump` in that [node]",
         pg_database(pg)->node, version, version);
    return NULL;
}

/* ---- Running it ---- */

static bool is_secret(const PQconninfoOption *option)
{
    return strcmp(option->dispchar, "*") == 0;
}

/* Where the connection has got to, without its secrets, since others can read arguments. */
static char *describe_connection(PGconn *connection)
{
    static const char *const left_out[] = {"replication", "client_encoding", "service",
                                           "servicefile", NULL};
    PQconninfoOption *options = PQconninfo(connection);
    GString *text = g_string_new("--dbname=");
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        if (is_secret(option) || g_strv_contains(left_out, option->keyword))
            continue;
        const char *value = option->val;
        value = strcmp(option->keyword, "host") == 0       ? PQhost(connection)
                : strcmp(option->keyword, "hostaddr") == 0 ? PQhostaddr(connection)
                : strcmp(option->keyword, "port") == 0     ? PQport(connection)
                                                           : value;
        if (value == NULL || value[0] == '\0' ||
            (g_strcmp0(value, option->compiled) == 0 && strcmp(option->keyword, "port") != 0))
            continue;
        g_autoptr(GString) escaped = g_string_new(value);
        g_string_replace(escaped, "\\", "\\\\", 0);
        g_string_replace(escaped, "'", "\\'", 0);
        g_string_append_printf(text, "%s='%s' ", option->keyword, escaped->str);
    }
    PQconninfoFree(options);
    return g_string_free(text, FALSE);
}

/* Only the password has a variable, so the other secrets, such as `sslpassword`, go in a service
 * file in memory. Returns its descriptor, or -1 if there are none. */
static int write_service_file(PGconn *connection)
{
    int descriptor = -1;
    PQconninfoOption *options = PQconninfo(connection);
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        if (!is_secret(option) || option->val == NULL || strcmp(option->keyword, "password") == 0)
            continue;
        if (descriptor < 0) {
            descriptor = memfd_create("service", MFD_CLOEXEC);
            dprintf(descriptor, "[" SERVICE "]\n");
        }
        dprintf(descriptor, "%s=%s\n", option->keyword, option->val);
    }
    PQconninfoFree(options);
    return descriptor;
}

static bool start(PGconn *connection, char **words, GPid *process, int pipes[2],
                  struct error *error)
{
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", TRUE);
    if (PQpass(connection)[0] != '\0')
        environment = g_environ_setenv(environment, "PGPASSWORD", PQpass(connection), TRUE);
    int service_file = write_service_file(connection);
    if (service_file >= 0) {
        environment = g_environ_setenv(environment, "PGSERVICE", SERVICE, TRUE);
        environment = g_environ_setenv(environment, "PGSERVICEFILE", "/proc/self/fd/0", TRUE);
    }
    g_autoptr(GError) problem = NULL;
    bool started = g_spawn_async_with_pipes_and_fds(
        NULL, (const char *const *)words, (const char *const *)environment,
        G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, service_file, -1, -1, NULL, NULL, 0, process, NULL,
        &pipes[0], &pipes[1], &problem);
    if (service_file >= 0)
        close(service_file);
    return started || fail(error, ERROR_OPERATOR, "%s", problem->message);
}

/* Reads both pipes to their ends, and closes them. False on the halt. */
static bool drain(const int pipes[2], struct buffer outputs[2], const struct halt *halt)
{
    struct pollfd ends[] = {
        {pipes[0], POLLIN, 0}, {pipes[1], POLLIN, 0}, {halt_descriptor(halt), POLLIN, 0}};
    while ((ends[0].fd >= 0 || ends[1].fd >= 0) && !halt_raised(halt)) {
        poll(ends, G_N_ELEMENTS(ends), -1);
        for (size_t index = 0; index < 2; index++) {
            if (ends[index].fd < 0 || ends[index].revents == 0)
                continue;
            ssize_t count =
                read(ends[index].fd, buffer_extend(&outputs[index], READ_SIZE), READ_SIZE);
            outputs[index].size -= READ_SIZE - (size_t)MAX(count, 0);
            ends[index].fd = count > 0 ? ends[index].fd : -1;
        }
    }
    close(pipes[0]);
    close(pipes[1]);
    return !halt_raised(halt);
}

/* A lock, or an object that has gone meanwhile, passes by itself. */
static bool fail_to_dump(struct buffer *complaint, struct error *error)
{
    put_u8(complaint, 0);
    const char *text = (const char *)complaint->bytes;
    bool passes = g_regex_match_simple("timeout|does not exist|cache lookup|could not open|"
                                       "connection|snapshot|no matching|deadlock",
                                       text, G_REGEX_RAW, 0);
    return fail(error, passes ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%.500s",
                text[0] != '\0' ? text : "pg_dump was stopped");
}

static bool run(struct pg *pg, char **words, json_t *statements, struct error *error)
{
    GPid process = 0;
    int pipes[2] = {-1, -1};
    if (!start(pg_connection(pg), words, &process, pipes, error))
        return false;
    struct buffer outputs[2] = {0};
    int status = 0;
    if (!drain(pipes, outputs, pg_database(pg)->halt))
        kill(process, SIGKILL);
    waitpid(process, &status, 0);
    bool read = status == 0 ? archive_read(buffer_slice(&outputs[0]), statements, error)
                            : fail_to_dump(&outputs[1], error);
    buffer_free(&outputs[0]);
    buffer_free(&outputs[1]);
    return read;
}

/* The wait for a lock is shorter than the server's for a deadlock, so that it is never the
 * application's statement that is ended. */
static GPtrArray *begin_words(struct pg *pg, const char *program, const char *snapshot)
{
    static const char *const fixed[] = {
        "--schema-only", "--format=custom",         "--no-password",     "--no-comments",
        "--no-acl",      "--lock-wait-timeout=300", "--no-publications", "--no-subscriptions"};
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(words, g_strdup(program));
    for (size_t index = 0; index < G_N_ELEMENTS(fixed); index++)
        g_ptr_array_add(words, g_strdup(fixed[index]));
    g_ptr_array_add(words, g_strconcat("--encoding=", pg_own_encoding(pg), NULL));
    g_ptr_array_add(words, g_strconcat("--snapshot=", snapshot, NULL));
    g_ptr_array_add(words, describe_connection(pg_connection(pg)));
    return words;
}

bool dump_statements(struct pg *pg, const char *program, const char *snapshot, const json_t *facts,
                     json_t *statements, struct error *error)
{
    g_autoptr(GPtrArray) choices = g_ptr_array_new_with_free_func(g_free);
    bool has_others = false;
    const char *key = NULL;
    json_t *statement = NULL;
    json_object_foreach(statements, key, statement)
    {
        has_others |= !g_str_has_prefix(key, "1259:");
        if (!g_str_has_prefix(key, "1259:") || !fact_has(facts, key))
            continue;
        GString *choice = g_string_new("--table=");
        sql_append_name(choice, fact_name(json_object_get(facts, key)));
        g_ptr_array_add(choices, g_string_free(choice, FALSE));
    }
    for (unsigned first = 0; first < choices->len || has_others; first += TABLES_A_RUN) {
        g_autoptr(GPtrArray) words = begin_words(pg, program, snapshot);
        for (unsigned index = first; index < MIN(first + TABLES_A_RUN, choices->len); index++)
            g_ptr_array_add(words, g_strdup(choices->pdata[index]));
        if (first >= choices->len) {
            g_ptr_array_add(words, g_strdup("--exclude-table=*.*"));
            has_others = false;
        }
        g_ptr_array_add(words, NULL);
        if (!run(pg, (char **)words->pdata, statements, error))
            return false;
    }
    return true;
}
