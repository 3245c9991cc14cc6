#include "capture/standby/timelines.h"

#include "capture/history/fork.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* A line is "TIMELINE <tab> END <tab> REASON", oldest first. Only the latest are of any use. */
static void take_line(const char *line, struct wal_identity *identity)
{
    g_auto(GStrv) fields = g_strsplit(line, "\t", 3);
    if (g_strv_length(fields) < 2 || lsn_parse(fields[1]) == 0)
        return;
    if (identity->past_count == WAL_PAST_LIMIT)
        memmove(identity->past, identity->past + 1,
                --identity->past_count * sizeof *identity->past);
    identity->past[identity->past_count++] = (struct wal_timeline){
        (uint32_t)g_ascii_strtoull(fields[0], NULL, 10), lsn_parse(fields[1])};
}

bool timelines_read(struct pg *pg, struct wal_identity *identity, struct error *error)
{
    identity->past_count = 0;
    if (identity->timeline == 1)
        return true;
    g_autofree char *command = g_strdup_printf("TIMELINE_HISTORY %u", identity->timeline);
    g_autoptr(PGresult) file = pg_query(pg, command, NULL, error);
    if (file == NULL)
        return strcmp(pg_sqlstate(pg), "58P01") == 0;
    g_auto(GStrv) lines = g_strsplit(PQgetvalue(file, 0, 1), "\n", -1);
    for (char **line = lines; *line != NULL; line++)
        take_line(*line, identity);
    return true;
}

bool timelines_continue(const struct database *database, const struct wal_identity *identity,
                        uint32_t timeline, uint64_t position, bool *is_forked, struct error *error)
{
    uint64_t end = 0;
    for (unsigned index = 0; index < identity->past_count; index++)
        end = identity->past[index].number == timeline ? identity->past[index].end : end;
    if (position <= end) {
        log_info("promotion_followed", database->node,
                 "follows the source from timeline %u to %u, which began at " LSN_FORMAT, timeline,
                 identity->timeline, LSN_PARTS(end));
        return fork_dismiss_suspicion(database->state, error);
    }
    *is_forked = identity->timeline > timeline;
    (*is_forked ? fork_note : fork_suspect)(database->state, position);
    if (end != 0)
        return fail(error, ERROR_OPERATOR,
                    "the source is on timeline %u, after a promotion or a recovery at " LSN_FORMAT
                    ", and capture had read up to " LSN_FORMAT ", so the targets may have commits "
                    "that it has lost. Save what you need from them, and then " FIX_AFTER_FORK,
                    identity->timeline, LSN_PARTS(end), LSN_PARTS(position));
    return fail(error, ERROR_OPERATOR,
                "the source is on timeline %u, which does not go on from timeline %u, where "
                "capture was. If it is an old primary that has come back, stop it; "
                "otherwise " FIX_AFTER_FORK,
                identity->timeline, timeline);
}
