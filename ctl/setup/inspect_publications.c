#include "ctl/setup/inspect_publications.h"

#include "apply/sink/kafka.h"
#include "ctl/config/publications.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

#define PROBE_PATIENCE (2 * SECOND)

bool takeover_find_position(const struct site *site, struct pg *pg, const char *slot,
                            uint64_t *position, struct error *error)
{
    *position = 0;
    if (g_strcmp0(site->node->slot, slot) == 0)
        return true;
    if (site->plan.source == LOG_SOURCE_PGOUTPUT)
        return fail(error, ERROR_OPERATOR,
                    "under `log = pgoutput` only the slot %s itself has its changes; give node %s "
                    "`slot = %s`, and that slot's `publication`",
                    slot, site->node->name, slot);
    g_autoptr(PGresult) row =
        pg_query(pg,
                 "SELECT confirmed_flush_lsn, active, wal_status = 'lost' FROM pg_replication_slots"
                 " WHERE slot_name = $1 AND database = current_database()",
                 PG_ARGUMENTS(slot), error);
    if (row == NULL)
        return false;
    if (PQntuples(row) == 0 || pg_flag(row, 0, 2))
        return fail(error, ERROR_OPERATOR,
                    "the database has no logical slot %s that still has its WAL; correct "
                    "`take_over`, or begin with `snapshot = initial` instead",
                    slot);
    *position = lsn_parse(PQgetvalue(row, 0, 0));
    return !pg_flag(row, 0, 1) ||
           fail(error, ERROR_OPERATOR, "the slot %s is still being read; stop its connector first",
                slot);
}

static bool check_sink(const struct publication_config *publication, const struct halt *halt,
                       struct error *error)
{
    const struct sink_config *sink = &publication->sink;
    *error = sink->problem;
    if (sink->kind != SINK_KAFKA || error->kind != ERROR_NONE)
        return error->kind == ERROR_NONE &&
               (sink->kind != SINK_FILE ||
                file_sink_check(sink->place, event_opener(publication->style.format), error));
    return kafka_probe(&(struct kafka_options){sink->place, (const char *const *)sink->settings,
                                               publication->flow->name, halt, NULL},
                       clock_now() + PROBE_PATIENCE, error);
}

static void inspect_values(struct inspection *inspection, const struct inspected_site *at,
                           const struct publication_config *publication)
{
    const struct inventory *inventory = g_hash_table_lookup(at->inventories, publication->flow);
    for (unsigned index = 0;
         publication->style.format == EVENTS_JSON && index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        for (size_t place = 0; source->projection != NULL && place < source->projection->count;
             place++) {
            const struct table *table = source->projection->table;
            struct event_value *value =
                event_value_new(table, place, publication->style.value_choices);
            bool is_lossy = event_value_is_lossy(value);
            event_value_free(value);
            if (!is_lossy)
                continue;
            inspection_add(
                inspection, FINDING_WARNING, at,
                "publication %s has columns such as \"%s\" of %s, whose values Debezium's "
                "form does not keep whole; `exact_values = yes` does",
                publication->flow->name, table->shape.columns[place].name, source->label);
            return;
        }
    }
}

static void inspect_keys(struct inspection *inspection, const struct inspected_site *at,
                         const struct publication_config *publication)
{
    const struct inventory *inventory = g_hash_table_lookup(at->inventories, publication->flow);
    for (unsigned index = 0; publication->style.has_keys && index < inventory->tables->len;
         index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        if (source->projection == NULL || table_has_key(source->projection->table))
            continue;
        inspection_add(
            inspection, FINDING_WARNING, at,
            "publication %s has tables such as %s with no key, or only a deferrable one, whose "
            "events are in no order among a topic's partitions; name a `key` in a [table] section",
            publication->flow->name, source->label);
        return;
    }
}

void inspect_publications(struct inspection *inspection, const struct inspected_site *at)
{
    const struct site *site = at->site;
    for (unsigned index = 0; index < site->config->publications->len; index++) {
        const struct publication_config *publication = site->config->publications->pdata[index];
        const char *name = publication->flow->name;
        struct error fault;
        uint64_t position = 0;
        if (publication->flow->source != site->node)
            continue;
        if (!check_sink(publication, site->database.halt, &fault))
            inspection_add(inspection, FINDING_WARNING, at,
                           "publication %s will wait for its sink: %s", name, fault.text);
        if (strcmp(pg_identity(at->pg)->encoding, ENCODING_SQL_ASCII) == 0)
            inspection_add(inspection, FINDING_WARNING, at,
                           "the database is SQL_ASCII, so publication %s writes each byte that is "
                           "not UTF-8 as \\xNN",
                           name);
        inspect_values(inspection, at, publication);
        inspect_keys(inspection, at, publication);
        /* Once it has begun, the slot is no longer needed. */
        bool is_first = (site->approved & ROLE_SOURCE) == 0 && !site->has_chosen &&
                        strcmp(publication->named_source, site->node->name) == 0;
        if (is_first && publication->take_over != NULL &&
            !takeover_find_position(site, at->pg, publication->take_over, &position, &fault))
            inspection_add(inspection, FINDING_PROBLEM, at, "publication %s: %s", name, fault.text);
    }
}
