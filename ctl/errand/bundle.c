/* A node's part in `support-bundle`. Its item has what only its own machine can tell. */
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "ctl/errand/errand.h"
#include "ctl/monitor/logbook.h"
#include "ctl/monitor/scribe.h"
#include "ctl/node/report.h"

static const char database_sql[] =
    "SELECT json_build_object('version', version(), 'in_recovery', pg_is_in_recovery(),"
    " 'encoding', getdatabaseencoding(),"
    " 'settings', (SELECT json_object_agg(name, setting) FROM pg_settings"
    " WHERE name ~ '^(wal_(level|compression|segment_size)"
    "|max_(conn|wal_|repl|slot|locks_per_t|prep)|shared_buffers$|synchronous_commit$|fsync$)'),"
    " 'extensions', (SELECT json_object_agg(extname, extversion) FROM pg_extension),"
    " 'slots', (SELECT json_agg(slot) FROM pg_replication_slots slot))";

static json_t *describe_database(const struct site *site)
{
    struct error error;
    g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "support", &error);
    g_autofree char *text = pg != NULL ? pg_value(pg, database_sql, NULL, &error) : NULL;
    return text != NULL ? json_loads(text, 0, NULL)
                        : json_pack("{ss ss}", "kind", "retrying", "message", error.text);
}

static json_t *describe_machine(const struct site *site)
{
    struct utsname system = {0};
    struct statvfs disk = {0};
    uname(&system);
    statvfs(site->node->data_dir, &disk);
    g_autofree char *distribution = g_get_os_info(G_OS_INFO_KEY_PRETTY_NAME);
    return json_pack("{ss si ss? ss ss si sI}", "tailrace", TAILRACE_VERSION, "libpq",
                     PQlibVersion(), "distribution", distribution, "kernel", system.release,
                     "architecture", system.machine, "cores", g_get_num_processors(),
                     "free_disk_bytes", (json_int_t)disk.f_bavail * (json_int_t)disk.f_frsize);
}

/* A running node has stored all but the last few seconds of it. */
static json_t *gather_log(const struct errand *errand)
{
    json_t *log = scribe_read_log(errand->site);
    uint64_t next = 0;
    json_auto_t *latest = errand->node != NULL ? logbook_read(&next) : NULL;
    while (json_array_size(latest) > 0 && json_array_size(log) > 0 &&
           strcmp(member_text(json_array_get(log, json_array_size(log) - 1), "time"),
                  member_text(json_array_get(latest, 0), "time")) >= 0)
        json_array_remove(log, json_array_size(log) - 1);
    json_array_extend(log, latest);
    return log;
}

/* Without their values, which may be secret. */
static json_t *list_overrides(const struct config *config)
{
    json_t *keys = json_array();
    for (char **each = config->overrides; each != NULL && *each != NULL; each++)
        json_array_append_new(keys, json_stringn(*each, strcspn(*each, "=")));
    return keys;
}

static bool perform(const struct errand *errand, struct error *error)
{
    g_autoptr(GPtrArray) dials = errand_dials(errand, error);
    if (dials == NULL)
        return false;
    json_t *settings = json_array();
    for (unsigned index = 0; index < dials->len; index++) {
        const struct dial *dial = dials->pdata[index];
        if (atomic_load(&dial->value) != dial->configured)
            json_array_append_new(settings, dial_report(dial, errand->site->node->name));
    }
    errand_add(errand, json_pack("{sb so so? so so so}", "running", errand->node != NULL, "machine",
                                 describe_machine(errand->site), "database",
                                 describe_database(errand->site), "set", settings, "overridden",
                                 list_overrides(errand->site->config), "log", gather_log(errand)));
    return true;
}

static void render(const json_t *items, GString *text)
{
    g_string_append_printf(text, "Nodes in it: %zu\n", json_array_size(items));
}

const struct errand_kind bundle_errands[] = {
    {.command = "support-bundle",
     .verb = "",
     .list = "nodes",
     .most_words = 1,
     .roles = ANY_ROLE,
     .need = NEEDS_DATA_DIR,
     .empty = "Nodes in it: 0",
     .perform = perform,
     .render = render},
    {0},
};
