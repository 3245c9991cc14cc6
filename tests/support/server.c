#include "tests/support/server.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"
#include "tests/support/text.h"

struct server {
    int version;
    const char *programs;
    const char *socket_folder;
    const char *data_folder;
    unsigned template_number;
    struct child *postmaster;
};

enum {
    SERVER_LIMIT = 1024
};

/* Servers that exist together are copied from different clusters, for their system identifiers. */
static atomic_bool templates_in_use[SERVER_LIMIT];

/* Dynamic shared memory goes in files of the data folder, or a kill would leave it in /dev/shm. */
static const char base_settings[] = "listen_addresses = ''\n"
                                    "port = 5432\n"
                                    "wal_level = logical\n"
                                    "max_prepared_transactions = 16\n"
                                    "max_wal_senders = 20\n"
                                    "max_replication_slots = 20\n"
                                    "fsync = off\n"
                                    "shared_buffers = 32MB\n"
                                    "dynamic_shared_memory_type = mmap\n"
                                    "jit = off\n"
                                    "timezone = 'UTC'\n";

static const char *find_programs(int version)
{
    g_autofree char *variable = g_strdup_printf("TAILRACE_TEST_POSTGRESQL_%d", version);
    g_autofree char *debian = g_strdup_printf("/usr/lib/postgresql/%d", version);
    g_autofree char *ours = g_strdup_printf("/opt/tailrace/postgresql-%d", version);
    const char *chosen = getenv(variable);
    const char *prefixes[] = {chosen ? chosen : debian, chosen ? chosen : ours};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        g_autofree char *postgres = g_build_filename(prefixes[i], "bin", "postgres", NULL);
        if (access(postgres, X_OK) == 0)
            return scratch_keep(g_path_get_dirname(postgres));
    }
    return NULL;
}

bool server_version_installed(int version)
{
    return find_programs(version) != NULL;
}

const char *server_program(const struct server *server, const char *name)
{
    return scratch_keep(g_build_filename(server->programs, name, NULL));
}

static GStrv initdb_command(const struct server *server, const char *const *options)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, server_program(server, "initdb"), "--no-sync", "--auth=trust",
                            "--username=postgres", "--encoding=UTF8", "--locale=C", NULL);
    if (options != NULL)
        g_strv_builder_addv(builder, (const char **)options);
    return g_strv_builder_end(builder);
}

/* The name covers all that shapes the cluster, and the template's number. */
static const char *template_path(const struct server *server, GStrv initdb)
{
    g_autofree char *cache = g_strdup_printf("/tmp/tailrace-templates-%u", geteuid());
    struct stat status;
    mkdir(cache, 0700);
    if (lstat(cache, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        test_abort("%s is not a folder of ours; remove it", cache);
    if (stat(server_program(server, "postgres"), &status) != 0)
        test_abort("cannot find postgres in %s: %s", server->programs, g_strerror(errno));
    g_autofree char *command = g_strjoinv(" ", initdb);
    g_autofree char *key = g_strdup_printf("%s %ld", command, status.st_mtime);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    return text_of("%s/%d-%.16s-%u", cache, server->version, hash, server->template_number);
}

static void make_cluster(const struct server *server, const char *const *options)
{
    g_auto(GStrv) initdb = initdb_command(server, options);
    const char *template = template_path(server, initdb);
    g_autofree char *lock_path = g_strconcat(template, ".lock", NULL);
    int lock = open(lock_path, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        test_abort("cannot lock %s: %s", lock_path, g_strerror(errno));
    bool cached = access(template, F_OK) == 0;
    if (!cached) {
        g_autofree char *data = g_strconcat("PGDATA=", server->data_folder, NULL);
        g_autofree char *partial = g_strconcat(template, ".partial", NULL);
        child_check(.arguments = (const char *const *)initdb, .environment = STRINGS(data),
                    .as_postgres = true);
        child_check(.arguments = STRINGS("rm", "-rf", partial));
        child_check(.arguments =
                        STRINGS("cp", "-a", "--sparse=always", server->data_folder, partial));
        if (rename(partial, template) != 0)
            test_abort("cannot make %s: %s", template, g_strerror(errno));
    }
    close(lock);
    if (cached)
        child_check(.arguments = STRINGS("cp", "-a", template, server->data_folder));
}

static void configure(const struct server *server, const char *const *settings)
{
    g_autofree char *path = g_build_filename(server->data_folder, "postgresql.conf", NULL);
    FILE *file = fopen(path, "ae");
    if (file == NULL)
        test_abort("cannot open %s: %s", path, g_strerror(errno));
    fprintf(file, "%sunix_socket_directories = '%s'\n", base_settings, server->socket_folder);
    for (; settings != NULL && *settings != NULL; settings++)
        fprintf(file, "%s\n", *settings);
    if (fclose(file) != 0)
        test_abort("cannot write %s: %s", path, g_strerror(errno));
}

static unsigned take_template_number(void)
{
    for (unsigned number = 0; number < SERVER_LIMIT; number++) {
        if (!atomic_exchange(&templates_in_use[number], true))
            return number;
    }
    test_abort("a process can have at most %d servers", SERVER_LIMIT);
}

static struct server *reserve(int version)
{
    static atomic_uint made;
    unsigned number = made++;
    struct server *server = scratch_keep(g_new0(struct server, 1));
    server->version = version;
    server->programs = find_programs(server->version);
    if (server->programs == NULL)
        test_abort("PostgreSQL %d is not installed; run deploy/install --tests", server->version);
    server->template_number = take_template_number();
    server->socket_folder = scratch_path("pg%u", number);
    server->data_folder = scratch_path("pg%u/data", number);
    child_make_postgres_folder(server->socket_folder);
    return server;
}

struct server *server_new_with(struct server_options options)
{
    struct server *server = reserve(options.version != 0 ? options.version : SERVER_OLDEST_VERSION);
    make_cluster(server, options.initdb_options);
    configure(server, options.settings);
    server_start(server);
    return server;
}

void server_remake_as_standby(struct server *server, const struct server *primary,
                              const char *const *settings)
{
    child_check(.arguments = STRINGS("rm", "-rf", server->data_folder));
    child_check(.arguments = STRINGS(server_program(primary, "pg_basebackup"),
                                     "--write-recovery-conf", "--checkpoint=fast", "--no-sync",
                                     "--no-manifest", "--pgdata", server->data_folder, "--dbname",
                                     server_connection_string(primary, "postgres")),
                .as_postgres = true);
    configure(server, settings);
    server_start(server);
    sql_await(server_connection_string(server, "postgres"),
              "SELECT status = 'streaming' FROM pg_stat_wal_receiver");
}

struct server *server_new_standby(const struct server *primary, const char *const *settings)
{
    struct server *server = reserve(primary->version);
    server_remake_as_standby(server, primary, settings);
    return server;
}

void server_promote(const struct server *server)
{
    const char *database = server_connection_string(server, "postgres");
    sql_run(database, "SELECT pg_promote(false)");
    sql_await(database, "SELECT NOT pg_is_in_recovery()");
}

static bool running(const struct server *server)
{
    return server->postmaster != NULL && child_wait(server->postmaster, 0) == CHILD_RUNNING;
}

void server_start(struct server *server)
{
    if (running(server))
        test_abort("the server in %s is already running", server->data_folder);
    server->postmaster = child_start(.arguments = STRINGS(server_program(server, "postgres"), "-D",
                                                          server->data_folder),
                                     .as_postgres = true, .farewell = SIGQUIT);
    const char *connection_string = server_connection_string(server, "postgres");
    gint64 deadline = g_get_monotonic_time() + (gint64)TEST_PATIENCE_SECONDS * G_USEC_PER_SEC;
    while (PQping(connection_string) != PQPING_OK) {
        if (child_wait(server->postmaster, 0.01) != CHILD_RUNNING ||
            g_get_monotonic_time() > deadline)
            test_abort("PostgreSQL %d does not start:\n%s", server->version,
                       child_errors(server->postmaster));
    }
}

static void stop_by(struct server *server, int signal)
{
    child_signal(server->postmaster, signal);
    if (child_wait(server->postmaster, TEST_PATIENCE_SECONDS) == CHILD_RUNNING)
        test_abort("PostgreSQL %d does not stop:\n%s", server->version,
                   child_errors(server->postmaster));
}

void server_stop(struct server *server)
{
    stop_by(server, SIGINT);
}

void server_stop_immediately(struct server *server)
{
    stop_by(server, SIGQUIT);
}

/* A killed server leaves a System V segment, of which a machine has only so many. The seventh line
 * of postmaster.pid holds its key and its id. */
static void remove_shared_memory(const struct server *server)
{
    g_autofree char *path = g_build_filename(server->data_folder, "postmaster.pid", NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    char *id = NULL;
    if (g_strv_length(lines) >= 7 && strtoul(lines[6], &id, 10) != 0)
        shmctl((int)strtol(id, NULL, 10), IPC_RMID, NULL);
}

void server_kill(struct server *server)
{
    if (!running(server))
        return;
    child_kill(server->postmaster);
    remove_shared_memory(server);
}

void server_restart(struct server *server)
{
    server_stop(server);
    server_start(server);
}

void server_discard(struct server *server)
{
    server_stop_immediately(server);
    child_discard_folder(server->data_folder);
    atomic_store(&templates_in_use[server->template_number], false);
}

pid_t server_pid(const struct server *server)
{
    return child_pid(server->postmaster);
}

int server_version(const struct server *server)
{
    return server->version;
}

const char *server_data_folder(const struct server *server)
{
    return server->data_folder;
}

const char *server_socket_folder(const struct server *server)
{
    return server->socket_folder;
}

const char *server_connection_string(const struct server *server, const char *database)
{
    g_autoptr(GString) name = g_string_new(database);
    guint escaped = g_string_replace(name, "\\", "\\\\", 0) + g_string_replace(name, "'", "\\'", 0);
    const char *quote = escaped > 0 || strpbrk(database, " \t\n") != NULL ? "'" : "";
    return text_of("host=%s port=5432 user=postgres dbname=%s%s%s", server->socket_folder, quote,
                   name->str, quote);
}

const char *server_create_database(const struct server *server, const char *database)
{
    g_autoptr(GString) name = g_string_new(database);
    g_string_replace(name, "\"", "\"\"", 0);
    sql_run(server_connection_string(server, "postgres"), "CREATE DATABASE \"%s\"", name->str);
    return server_connection_string(server, database);
}
