#include "tests/system/events.h"

#include <glob.h>

#include "tests/system/cases.h"

struct shop events_shop(const char *sections)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop.cluster->subscriptions = sections;
    cluster_write(shop.cluster);
    return shop;
}

void events_start(const struct shop *shop)
{
    cluster_write(shop->cluster);
    cluster_start(shop->cluster, NULL);
    cluster_wait(shop->cluster);
}

const char *events_path(const struct shop *shop)
{
    return cluster_path(shop->cluster, "events");
}

static char *whole_text(const char *path)
{
    glob_t files = {0};
    glob(text_of("%s.[0-9]*", path), 0, NULL, &files);
    glob(path, GLOB_APPEND, NULL, &files);
    GString *whole = g_string_new(NULL);
    for (size_t index = 0; index < files.gl_pathc; index++) {
        g_autofree char *text = NULL;
        size_t size = 0;
        cr_assert(g_file_get_contents(files.gl_pathv[index], &text, &size, NULL));
        cr_assert(strlen(text) == size && (size == 0 || text[size - 1] == '\n'), "%s is torn",
                  files.gl_pathv[index]);
        g_string_append(whole, text);
    }
    globfree(&files);
    return g_string_free(whole, FALSE);
}

char **events_lines(const char *path)
{
    char *text = scratch_keep(whole_text(path));
    GPtrArray *lines = g_ptr_array_new();
    for (char *end = NULL; (end = strchr(text, '\n')) != NULL; text = end + 1) {
        *end = '\0';
        g_ptr_array_add(lines, text);
    }
    g_ptr_array_add(lines, NULL);
    return scratch_keep(g_ptr_array_free(lines, FALSE));
}

json_t *events_read(const char *path)
{
    g_autofree char *joined = g_strjoinv(",", events_lines(path));
    g_autofree char *array = g_strconcat("{\"all\":[", joined, "]}", NULL);
    return json_object_get(report_parse(array), "all");
}

const char *events_summary(const struct shop *shop, unsigned first)
{
    cluster_wait(shop->cluster);
    const json_t *events = events_read(events_path(shop));
    GString *summary = g_string_new(NULL);
    for (size_t index = first; index < json_array_size(events); index++) {
        const json_t *event = json_array_get(events, index);
        g_autofree char *before =
            json_dumps(json_object_get(event, "before"), JSON_COMPACT | JSON_ENCODE_ANY);
        g_autofree char *after =
            json_dumps(json_object_get(event, "after"), JSON_COMPACT | JSON_ENCODE_ANY);
        g_string_append_printf(summary, "%s %s %s %s\n", report_at(event, "op"),
                               report_at(event, "source/table"), before != NULL ? before : "-",
                               after != NULL ? after : "-");
    }
    g_strdelimit(summary->str, "\"", '\'');
    return scratch_keep(g_string_free(summary, FALSE));
}

unsigned events_check_json(const char *path)
{
    g_autofree char *text = whole_text(path);
    const char *count = child_check(.arguments = STRINGS("jq", "--slurp", "length"), .input = text);
    cr_assert_eq(strtoul(count, NULL, 10), g_strv_length(events_lines(path)));
    return (unsigned)strtoul(count, NULL, 10);
}

unsigned events_check_xml(const char *path)
{
    char **lines = events_lines(path);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "xmllint", "--noout", "--nonet", "--schema",
                            TAILRACE_SOURCE_DIR "/docs/events.xsd", NULL);
    for (unsigned index = 0; lines[index] != NULL; index++)
        g_strv_builder_add(builder, scratch_write(text_of("%u.xml", index), lines[index]));
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    cr_assert_not_null(lines[0]);
    child_check(.arguments = (const char *const *)arguments);
    return g_strv_length(lines);
}

void events_replay(const char *path, const char *database, enum replay how)
{
    PGconn *session = sql_connect(database);
    sql_session_run(session, "%s", case_text("replay.sql"));
    sql_session_run(session, "BEGIN");
    for (char **line = events_lines(path); *line != NULL; line++) {
        PGresult *result = PQexecParams(session, "INSERT INTO replay.events (line) VALUES ($1)", 1,
                                        NULL, (const char *const *)line, NULL, NULL, 0);
        cr_assert_eq(PQresultStatus(result), PGRES_COMMAND_OK, "%s", PQerrorMessage(session));
        PQclear(result);
    }
    sql_session_run(session,
                    "SET session_replication_role = replica;"
                    "SELECT count(replay.apply(line, %s)) FROM (SELECT line FROM replay.events "
                    "ORDER BY number) e;"
                    "COMMIT; DROP SCHEMA replay CASCADE",
                    how == REPLAY_BY_UPSERTS ? "true" : "false");
    PQfinish(session);
}
