/* What a survey of the source means for the book. */
#include "ctl/node/target/clerk.h"

#include "apply/schema/contents.h"
#include "apply/schema/rules.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "store/control/foreign_keys.h"

enum fit clerk_bind(const struct clerk *clerk, struct table *table, struct binding **binding,
                    struct error *error)
{
    const struct subscription_config *subscription = clerk->subscription;
    enum fit fit =
        binding_new(clerk->pg, table, subscription_follows(subscription_lead(subscription), table),
                    binding, error);
    if (fit != FIT_GOOD)
        return fit;
    const struct mapping *mapping = mappings_find(&subscription->mappings, &table->shape);
    for (size_t index = 0; index < table->shape.column_count; index++)
        (*binding)->columns[index].counter =
            mapping_has_counter(mapping, table->shape.columns[index].name);
    fit = binding_add_rules(clerk->pg, *binding, &subscription->policy, clerk->checks_keys, error);
    if (fit != FIT_GOOD)
        g_clear_pointer(binding, binding_free);
    return fit;
}

bool clerk_require_detached(const struct clerk *clerk, const char *label, struct error *error)
{
    struct book_entry entry = book_find(clerk->book, label);
    return entry.life.contents != CONTENTS_OURS || table_is_halted(entry.life.phase) ||
           (clerk->subscription->ddl == DDL_APPLY && clerk->subscription->mappings.all->len == 0) ||
           binding_require_detached(clerk->pg, label, entry.oid, error);
}

const char *clerk_fate_of_copy(const struct clerk *clerk)
{
    return clerk->subscription->ddl == DDL_APPLY ? "" : "; its copy here is left as it is";
}

static bool note_unlisted(const struct clerk *clerk, const char *label, uint64_t snapshot,
                          struct error *error)
{
    struct table_life life = book_find(clerk->book, label).life;
    if (!table_needs_copy(life.phase) || life.position > snapshot)
        return true;
    if (!clerk_require_detached(clerk, label, error)) {
        g_autofree char *reason = g_strdup(error->text);
        return error->kind == ERROR_OPERATOR && clerk_refuse(clerk, label, reason, 0, error);
    }
    if (life.contents == CONTENTS_OURS)
        log_warning("table_gone", clerk->subject, "%s is gone from the source%s", label,
                    clerk_fate_of_copy(clerk));
    return clerk_note(clerk, label, error, .event = TABLE_UNLISTED, .position = snapshot,
                      .detail = "");
}

static bool note_listed(const struct clerk *clerk, const char *label, uint64_t snapshot,
                        struct error *error)
{
    struct table_life life = book_find(clerk->book, label).life;
    if (snapshot != 0 && snapshot < life.position)
        return true; /* The log has said more of it since. */
    return clerk_note(clerk, label, error, .event = TABLE_LISTED,
                      .detail = life.phase == PHASE_GONE ? "is back on the source" : NULL);
}

bool clerk_note_survey(const struct clerk *clerk, const struct survey *survey, GPtrArray *news,
                       struct error *error)
{
    g_autoptr(GPtrArray) known = book_tables(clerk->book, PHASE_COUNT);
    bool noted = true;
    for (unsigned index = 0; noted && survey->position != 0 && index < known->len; index++)
        noted = g_hash_table_contains(survey->by_label, known->pdata[index]) ||
                note_unlisted(clerk, known->pdata[index], survey->position, error);
    for (unsigned index = 0; noted && index < survey->labels->len; index++) {
        char *label = survey->labels->pdata[index];
        if (news != NULL && clerk_phase_of(clerk, label) == PHASE_UNKNOWN)
            g_ptr_array_add(news, label);
        noted = note_listed(clerk, label, survey->position, error);
    }
    return noted;
}

/* A table that already holds rows has had its load, and its keys can stay. */
static bool await_load(const struct clerk *clerk, struct table *table, GString *empty,
                       struct error *error)
{
    g_autoptr(binding_handle) binding = NULL;
    bool occupied = true;
    enum fit fit = clerk_bind(clerk, table, &binding, error);
    if (fit == FIT_UNKNOWN ||
        (fit == FIT_GOOD && !binding_has_rows(clerk->pg, binding, &occupied, error)))
        return false;
    if (!occupied)
        g_string_append_printf(empty, ",%u", binding->oid);
    g_autofree char *label = qualified_name_text(table->shape.name);
    return clerk_note(clerk, label, error, .event = TABLE_AWAITED) &&
           tables_store_destination(clerk->pg, clerk->key, table, false, error);
}

bool clerk_enrol(const struct clerk *clerk, const struct survey *survey, const GPtrArray *labels,
                 struct error *error)
{
    enum first_load load = clerk->subscription->load;
    /* The user's load would be sent to the other nodes as new writes. */
    if (load == FIRST_LOAD_MANUAL && clerk->circle != NULL && circle_is_open(clerk->circle))
        load = FIRST_LOAD_AUTO;
    g_autoptr(GString) empty = g_string_new("{0");
    bool noted = true;
    for (unsigned index = 0; noted && load != FIRST_LOAD_AUTO && index < labels->len; index++) {
        struct table *table = g_hash_table_lookup(survey->by_label, labels->pdata[index]);
        struct table_life life = book_find(clerk->book, labels->pdata[index]).life;
        if (table == NULL || table->shape.destination.loadless || life.phase != PHASE_WAITING ||
            life.contents != CONTENTS_FOREIGN ||
            (load == FIRST_LOAD_MANUAL && destination_takes_events(&table->shape.destination)))
            continue;
        noted = load == FIRST_LOAD_NONE
                    ? clerk_note(clerk, labels->pdata[index], error, .event = TABLE_WAIVED)
                    : await_load(clerk, table, empty, error);
    }
    return noted && (load != FIRST_LOAD_MANUAL ||
                     foreign_keys_set_aside(clerk->pg, clerk->key->cluster,
                                            g_string_append_c(empty, '}')->str, error));
}

bool clerk_refuse(const struct clerk *clerk, const char *table, const char *reason, uint64_t pause,
                  struct error *error)
{
    return clerk_note(clerk, table, error, .event = TABLE_REFUSED, .detail = reason,
                      .retry_after = pause > 0 ? clock_wall() + (int64_t)(pause / MICROSECOND) : 0);
}

enum table_phase clerk_phase_of(const struct clerk *clerk, const char *label)
{
    return book_find(clerk->book, label).life.phase;
}

bool clerk_is_news(const struct clerk *clerk, const char *label, uint64_t position)
{
    return position > book_find(clerk->book, label).life.position;
}

bool clerk_doubt(const struct clerk *clerk, const char *label, uint64_t position,
                 const char *reason, struct error *error)
{
    bool was_flowing = table_in_main_stream(clerk_phase_of(clerk, label));
    if (!clerk_note(clerk, label, error, .event = TABLE_DOUBTED, .position = position,
                    .detail = reason))
        return false;
    if (was_flowing && clerk_phase_of(clerk, label) == PHASE_WAITING)
        log_warning("table_reload", clerk->subject, "%s %s, and will be reloaded", label, reason);
    return true;
}
