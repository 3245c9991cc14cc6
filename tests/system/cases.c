#include "tests/system/cases.h"

#include "tests/system/events.h"
#include "tests/system/schemas.h"

enum section {
    BOTH,
    BEFORE,
    AFTER
};

struct variant {
    struct server *from, *to;
    const char *log;
    bool from_behind;
    bool whole; /* `tables = *`, for a book of schema changes. */
};

struct trial {
    struct cluster *cluster;
    bool from_behind;
    bool by_events;
    enum section section;
    PGconn *first, *second, *target;
    GHashTable *source_versions, *target_versions;
};

const char *case_text(const char *name)
{
    return file_text(text_of(TAILRACE_SOURCE_DIR "/tests/cases/%s", name));
}

/* From each stored version of a row, to its table and contents. */
static GHashTable *row_versions(const char *database)
{
    GHashTable *versions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    PGconn *session = sql_connect(database);
    PGresult *tables = sql_session_query(
        session, "SELECT format('SELECT %%L || '' '' || xmin || '' '' || md5(ROW(t.*)::text), %%1$L"
                 " FROM ONLY %%1$s t', oid::regclass) FROM pg_class"
                 " WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace");
    for (int table = 0; table < PQntuples(tables); table++) {
        PGresult *rows = sql_session_query(session, "%s", PQgetvalue(tables, table, 0));
        for (int row = 0; row < PQntuples(rows); row++)
            g_hash_table_insert(versions, g_strdup(PQgetvalue(rows, row, 0)),
                                g_strdup(PQgetvalue(rows, row, 1)));
        PQclear(rows);
    }
    PQclear(tables);
    PQfinish(session);
    return versions;
}

static unsigned count_survivors(GHashTable *before, GHashTable *after, const char *table)
{
    unsigned count = 0;
    GHashTableIter walk;
    void *version = NULL;
    void *its_table = NULL;
    g_hash_table_iter_init(&walk, before);
    while (g_hash_table_iter_next(&walk, &version, &its_table))
        count += g_str_equal(its_table, table) && g_hash_table_contains(after, version);
    return count;
}

static void check_untouched_rows(const struct trial *trial, const char *name)
{
    g_autoptr(GHashTable) source = row_versions(EAST(trial->cluster)->database);
    g_autoptr(GHashTable) target = row_versions(WEST(trial->cluster)->database);
    g_autoptr(GList) tables = g_hash_table_get_values(trial->source_versions);
    for (const GList *table = tables; table != NULL; table = table->next)
        cr_expect_geq(count_survivors(trial->target_versions, target, table->data),
                      count_survivors(trial->source_versions, source, table->data),
                      "%s: untouched rows of %s were written again", name, (char *)table->data);
}

static void subscribe(struct trial *trial)
{
    cluster_start(trial->cluster, NULL);
    (trial->by_events ? cluster_wait : cluster_converge)(trial->cluster);
    trial->source_versions = row_versions(EAST(trial->cluster)->database);
    trial->target_versions = row_versions(WEST(trial->cluster)->database);
    if (trial->from_behind)
        cluster_stop(trial->cluster, NULL);
}

static void run_line(struct trial *trial, const char *line)
{
    if (g_str_equal(line, "-- both")) {
        trial->section = BOTH;
    } else if (g_str_equal(line, "-- before")) {
        trial->section = BEFORE;
    } else if (g_str_equal(line, "-- after")) {
        trial->section = AFTER;
        subscribe(trial);
    } else if (g_str_has_prefix(line, "2: ")) {
        sql_session_run(trial->second, "%s", line + 3);
    } else if (line[0] != '\0' && !g_str_has_prefix(line, "--")) {
        sql_session_run(trial->first, "%s", line);
        if (trial->section == BOTH)
            sql_session_run(trial->target, "%s", line);
    }
}

#define PUBLICATIONS                                                                   \
    "[publication json]\nsource = east\ntables = public.*\nsink = file:events.jsonl\n" \
    "snapshot = initial\nwrapper = yes\nexact_values = yes\n"                          \
    "[publication xml]\nsource = east\ntables = public.*\nsink = file:events.xml\n"    \
    "snapshot = initial\nformat = xml\nschema_messages = yes\n"

static void check_events(struct cluster *cluster)
{
    const char *json = cluster_path(cluster, "events.jsonl");
    cluster_wait(cluster);
    cluster_stop(cluster, NULL);
    events_replay(json, WEST(cluster)->database, REPLAY_STRICTLY);
    cluster_require_equal(cluster, EAST(cluster)->database, WEST(cluster)->database);
    cr_assert_geq(events_check_xml(cluster_path(cluster, "events.xml")), events_check_json(json));
}

static void check_outcome(const struct case_book *book, const struct trial *trial, const char *text,
                          const char *name)
{
    if (book->by_events) {
        check_events(trial->cluster);
        return;
    }
    if (book->changes_schemas)
        schemas_converge(trial->cluster);
    cluster_finish(trial->cluster);
    if (!book->changes_schemas ||
        (strstr(text, "\n-- in place\n") != NULL && strstr(name, "pgoutput") == NULL))
        check_untouched_rows(trial, name);
}

/* The text starts with the case's name. */
static void run_case(const struct case_book *book, const char *text, struct variant variant)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    const char *name = text_of("%d %s %s %s", server_version(variant.from), variant.log,
                               variant.from_behind ? "behind" : "live", lines[0]);
    fprintf(stderr, "%s\n", name);
    const char *source = server_create_database(variant.from, name);
    const char *target = server_create_database(variant.to, name);
    struct trial trial = {.cluster = cluster_new(ONE_PROCESS, source, target),
                          .from_behind = variant.from_behind,
                          .by_events = book->by_events,
                          .first = sql_connect(source),
                          .second = sql_connect(source),
                          .target = sql_connect(target)};
    EAST(trial.cluster)->settings = text_of("log = %s", variant.log);
    if (book->changes_schemas && (variant.whole || strstr(text, "\n-- whole\n") != NULL))
        trial.cluster->subscriptions = WHOLE_SUBSCRIPTION;
    if (book->by_events)
        trial.cluster->subscriptions = PUBLICATIONS;
    cluster_write(trial.cluster);
    for (char **line = lines + 1; *line != NULL; line++)
        run_line(&trial, *line);
    cr_assert_eq(trial.section, AFTER, "%s has no section \"after\"", name);
    if (variant.from_behind)
        cluster_start(trial.cluster, NULL);
    check_outcome(book, &trial, text, name);
    cluster_command(trial.cluster, 0, "remove", "--yes");
    g_hash_table_unref(trial.source_versions);
    g_hash_table_unref(trial.target_versions);
    PQfinish(trial.first);
    PQfinish(trial.second);
    PQfinish(trial.target);
}

static const char *const logs[] = {"pgoutput", "files", "stream"};

static GStrv read_cases(const struct case_book *book)
{
    const char *more = book->more != NULL ? strstr(case_text(book->more), "\n-- case ") : "";
    const char *both = text_of("%s%s", case_text(book->file), more);
    return g_strsplit(both, "\n-- case ", -1);
}

static void run_all(const struct case_book *book, unsigned share, GStrv cases)
{
    int version = SERVER_OLDEST_VERSION + (int)share;
    require_postgresql(version);
    struct server *from = server_new(.version = version);
    struct server *to = server_new(.version = version < 17 ? 18 : 15);
    const char *has_lz4 = sql_value(
        server_connection_string(from, "postgres"),
        "SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression'");
    for (char **each = cases + 1; *each != NULL; each++) {
        g_autoptr(GString) text = g_string_new(*each);
        if (has_lz4[0] != 't' &&
            g_string_replace(text, "compression lz4", "compression pglz", 0) > 0)
            fprintf(stderr, "this PostgreSQL %d was built without LZ4, so pglz stands in\n",
                    version);
        /* A publication cannot tell `stream` from `files`. */
        size_t log_count = G_N_ELEMENTS(logs) - (book->by_events ? 1 : 0);
        for (unsigned variant = 0; variant < 2 * log_count; variant++)
            run_case(book, text->str,
                     (struct variant){from, to, logs[variant / 2], variant % 2 != 0,
                                      (variant / 2 + variant + share) % 2 != 0});
    }
}

/* Cases take turns between pgoutput and one of the WAL sources, and the seed draws the rest. A
 * sample has half of them, or a third of the slower schema changes. A light one has half as many.
 */
static void run_sample(const struct case_book *book, unsigned share, GStrv cases)
{
    struct server *servers[] = {server_new(.version = 15), server_new(.version = 18)};
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed() + share);
    unsigned turn = test_seed() + share;
    for (unsigned index = share; index + 1 < g_strv_length(cases); index += CASE_SHARES, turn++) {
        unsigned drawn = g_rand_int(random);
        unsigned stride = (book->changes_schemas ? 3U : 2U) * (test_light() ? 2U : 1U);
        if (turn / 2 % stride != 0)
            continue;
        unsigned from = drawn & 1;
        run_case(book, cases[index + 1],
                 (struct variant){servers[from], servers[!from],
                                  logs[turn % 2 == 0 ? 0 : 1 + (drawn >> 2 & 1)],
                                  (drawn >> 1 & 1) != 0, (drawn >> 3 & 1) != 0});
    }
}

void cases_run_share(const struct case_book *book, unsigned share)
{
    require_postgresql(18);
    g_auto(GStrv) cases = read_cases(book);
    cr_assert_gt(g_strv_length(cases), book->at_least);
    if (test_full())
        run_all(book, share, cases);
    else
        run_sample(book, share, cases);
}
