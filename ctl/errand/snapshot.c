/* `snapshot`, which reaches the publisher as a signal in the source's log. */
#include <inttypes.h>

#include "capture/snapshot/inventory.h"
#include "ctl/config/builder.h"
#include "ctl/config/publications.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "ctl/procedure/signal.h"
#include "store/control/marker.h"

static const char *patterns_of(const struct errand *errand)
{
    return errand->words[1][0] != '\0' ? errand->words[1] : "*";
}

static bool check(const struct errand *errand, const struct config *config, struct error *error)
{
    return config_publication(config, errand->words[0], error) != NULL &&
           check_patterns("TABLES", patterns_of(errand), error);
}

static bool count_tables(struct pg *pg, const struct subscription_config *flow,
                         const char *patterns, json_int_t *count, struct error *error)
{
    g_autoptr(selection_handle) chosen = selection_new(patterns, NULL, error);
    g_autoptr(inventory_handle) inventory =
        chosen != NULL ? inventory_take(pg, flow->selection, error) : NULL;
    if (inventory == NULL)
        return false;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        struct table *table = ((struct source_table *)inventory->tables->pdata[index])->table;
        g_ptr_array_add(tables, table);
        *count += selection_matches(chosen, &table->shape);
    }
    g_autoptr(GPtrArray) unmatched = selection_unmatched(chosen, tables);
    return unmatched->len == 0 ||
           fail(error, ERROR_OPERATOR, "`%s` matches no table of publication %s; correct it",
                (const char *)unmatched->pdata[0], flow->name);
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    const struct publication_config *publication =
        config_publication(site->config, errand->words[0], error);
    if (publication == NULL || publication->flow->source != site->node)
        return publication != NULL;
    g_autofree char *patterns = g_strdup(patterns_of(errand));
    g_autofree char *text = signal_text(&(struct signal){.verb = signal_find_verb("snapshot"),
                                                         .tables = patterns,
                                                         .cluster = site->config->cluster,
                                                         .publication = publication->flow->name});
    json_int_t count = 0;
    g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "signal", error);
    g_autofree char *position =
        pg != NULL && count_tables(pg, publication->flow, patterns, &count, error)
            ? marker_emit_signal(pg, text, error)
            : NULL;
    if (position != NULL)
        errand_add(errand, json_pack("{ss sI ss}", "publication", publication->flow->name, "tables",
                                     count, "position", position));
    return position != NULL;
}

static void render(const json_t *items, GString *text)
{
    const json_t *item = json_array_get(items, 0);
    uint64_t count = member_count(item, "tables");
    g_string_append_printf(text,
                           "Publication %s is to publish the rows of %" PRIu64
                           " table%s. `tailrace wait` returns once it has.\n",
                           member_text(item, "publication"), count, count == 1 ? "" : "s");
}

const struct errand_kind snapshot_errands[] = {
    {.command = "snapshot",
     .verb = "",
     .list = "snapshots",
     .least_words = 1,
     .most_words = 2,
     .roles = ROLE_SOURCE,
     .need = NEEDS_DATABASE,
     .empty = "that node is not the publication's source; leave out -n",
     .needs_items = true,
     .check = check,
     .perform = perform,
     .render = render},
    {0},
};
