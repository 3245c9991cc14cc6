#include "ctl/node/load.h"

#include <inttypes.h>

#include "apply/load/loader.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* A transaction keeps a lock on every table that it has touched, and the servers' lock tables hold
 * a few thousand by default. More tables than this are loaded in several rounds. */
enum {
    ROUND_TABLE_LIMIT = 1000
};

struct chosen_table {
    uint32_t index; /* In the survey. */
    struct binding *binding;
    unsigned requests;
};

static const char *subject(const struct load *load)
{
    return health_subject(load->health);
}

static bool note(const struct load *load, const char *table, enum table_event event,
                 uint64_t position, struct error *error)
{
    return book_note(load->book, load->pg, table, event, position, error);
}

/* ---- Surveys ---- */

static bool check_terms(const struct load *load, const struct survey *survey, struct error *error)
{
    const char *source = load->subscription->source->name;
    const char *definition = selection_text(load->subscription->selection);
    if (strcmp(survey->definition, definition) != 0)
        return fail(
            error, ERROR_OPERATOR,
            "the subscription covers \"%s\" here, but \"%s\" on node %s; give both the same "
            "configuration file, and restart the one that had the old",
            definition, survey->definition, source);
    if (load->progress->position != 0 && survey->incarnation != load->progress->incarnation)
        return fail(error, ERROR_OPERATOR,
                    "node %s has begun a new stream, as after losing its data_dir, so changes "
                    "since " LSN_FORMAT " may be missing; " FIX_START_AFRESH,
                    source, LSN_PARTS(load->progress->position));
    return true;
}

static bool note_known_table(const struct load *load, const struct survey *survey,
                             const char *label, struct error *error)
{
    uint64_t generation = load->progress->generation;
    bool listed = g_hash_table_contains(survey->by_label, label);
    if (!listed && survey->generation != generation)
        return note(load, label, TABLE_DESELECTED, 0, error);
    if (listed && survey->generation != generation && survey->generation != generation + 1) {
        log_warning(subject(load),
                    "%s may have been out of the subscription for a time, and will "
                    "be reloaded",
                    label);
        return note(load, label, TABLE_DOUBTED, 0, error);
    }
    if (listed || survey->position == 0)
        return true;
    if (book_find(load->book, label).state == TABLE_RELOADING)
        log_warning(subject(load), "%s is gone from the source; its copy here is left as it is",
                    label);
    return note(load, label, TABLE_UNLISTED, survey->position, error);
}

static struct survey *survey_and_note(const struct load *load, bool with_snapshot,
                                      struct error *error)
{
    g_autoptr(survey_handle) survey = surveyor_ask(load->surveyor, with_snapshot, error);
    g_autoptr(GPtrArray) known = book_tables(load->book);
    bool noted = survey != NULL && check_terms(load, survey, error) &&
                 pg_run(load->pg, "BEGIN", NULL, error);
    for (unsigned index = 0; noted && index < known->len; index++)
        noted = note_known_table(load, survey, known->pdata[index], error);
    for (unsigned index = 0; noted && index < survey->labels->len; index++)
        noted = note(load, survey->labels->pdata[index], TABLE_LISTED, 0, error);
    if (!noted)
        return NULL;
    load->progress->incarnation = survey->incarnation;
    load->progress->generation = survey->generation;
    if (!progress_store(load->pg, load->key, load->progress, error) ||
        !pg_run(load->pg, "COMMIT", NULL, error))
        return NULL;
    return g_steal_pointer(&survey);
}

/* ---- Rounds ---- */

static void clear_chosen(void *item)
{
    binding_free(((struct chosen_table *)item)->binding);
}

/* A check that calls a function may look for rows in other tables, so its table comes last. */
static int compare_chosen(const void *left, const void *right)
{
    return ((const struct chosen_table *)left)->binding->checks_by_function -
           ((const struct chosen_table *)right)->binding->checks_by_function;
}

static bool check_loadable(const struct load *load, struct chosen_table *chosen,
                           struct error *error)
{
    const struct binding *binding = chosen->binding;
    if (book_find(load->book, binding->label).oid != binding->oid &&
        !note(load, binding->label, TABLE_EXCHANGED, 0, error))
        return false;
    chosen->requests =
        table_step(book_find(load->book, binding->label).state, TABLE_CHOSEN).requests;
    if (!progress_require_sole_writer(load->pg, load->key, binding->label, error))
        return false;
    return (chosen->requests & TABLE_REQUIRE_EMPTY) != 0
               ? binding_require_empty(load->pg, binding, error)
               : binding_require_no_own_values(load->pg, binding, error);
}

/* The next round's tables, each found fit to be loaded. */
static GArray *choose(const struct load *load, const struct survey *survey, struct error *error)
{
    g_autoptr(GArray) round = g_array_new(FALSE, FALSE, sizeof(struct chosen_table));
    g_array_set_clear_func(round, clear_chosen);
    for (unsigned index = 0; index < survey->tables->len && round->len < ROUND_TABLE_LIMIT;
         index++) {
        if (!table_needs_load(book_find(load->book, survey->labels->pdata[index]).state))
            continue;
        struct chosen_table chosen = {.index = index};
        if (binding_new(load->pg, survey->tables->pdata[index], &chosen.binding, error) != FIT_GOOD)
            return NULL;
        bool loadable = check_loadable(load, &chosen, error);
        g_array_append_val(round, chosen);
        if (!loadable)
            return NULL;
    }
    g_array_sort(round, compare_chosen);
    return g_steal_pointer(&round);
}

static bool begin_writing(const struct load *load, struct error *error)
{
    return loader_begin(load->pg, load->key->cluster, load->subscription->source->name, error);
}

static bool request_rows(const struct load *load, const GArray *round, struct error *error)
{
    struct buffer request = {0};
    for (unsigned index = 0; index < round->len; index++) {
        const struct chosen_table *chosen = &g_array_index(round, struct chosen_table, index);
        put_u32(&request, chosen->index);
        put_u32(&request, (uint32_t)chosen->binding->table->shape.column_count);
        loader_put_wanted(chosen->binding, &request);
    }
    bool sent = surveyor_send(load->surveyor, LOAD_COPY, buffer_slice(&request), error);
    buffer_free(&request);
    return sent;
}

/* Each TRUNCATE commits alone, so that it cannot deadlock with a reader of several tables. */
static bool prepare_round(const struct load *load, const GArray *round, struct error *error)
{
    bool prepared = pg_run(load->pg, "BEGIN", NULL, error);
    for (unsigned index = 0; prepared && index < round->len; index++)
        prepared = note(load, g_array_index(round, struct chosen_table, index).binding->label,
                        TABLE_CHOSEN, 0, error);
    prepared = prepared && pg_run(load->pg, "COMMIT", NULL, error);
    for (unsigned index = 0; prepared && index < round->len; index++) {
        const struct chosen_table *chosen = &g_array_index(round, struct chosen_table, index);
        if ((chosen->requests & TABLE_TRUNCATE) != 0)
            prepared = begin_writing(load, error) &&
                       loader_truncate(load->pg, chosen->binding, error) &&
                       pg_run(load->pg, "COMMIT", NULL, error);
    }
    return prepared;
}

static bool copy_table(const struct load *load, const struct chosen_table *chosen,
                       struct error *error)
{
    if (((chosen->requests & TABLE_REPLACE_ROWS) != 0 &&
         !loader_delete_rows(load->pg, chosen->binding, error)) ||
        !loader_copy(load->pg, chosen->binding, error))
        return false;
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer;
    while (surveyor_receive(load->surveyor, &answer, &holder, error)) {
        health_clear(load->health);
        if (answer.step == LOAD_TABLE_END) {
            uint64_t rows = 0;
            bool ended = pg_copy_end(load->pg, &rows, error);
            counter_add(&load->counters->rows, rows);
            return ended;
        }
        if (answer.step != LOAD_ROWS)
            return load_fail_malformed(error);
        if (!pg_copy_write(load->pg, answer.content, error))
            return false;
        counter_add(&load->counters->bytes, answer.content.size);
    }
    return false;
}

static bool copy_round(const struct load *load, const GArray *round, uint64_t position,
                       struct error *error)
{
    if (!begin_writing(load, error))
        return false;
    for (unsigned index = 0; index < round->len; index++) {
        const struct chosen_table *chosen = &g_array_index(round, struct chosen_table, index);
        if (!copy_table(load, chosen, error))
            return fail_within(error, "cannot load %s", chosen->binding->label);
    }
    for (unsigned index = 0; index < round->len; index++) {
        const struct binding *binding = g_array_index(round, struct chosen_table, index).binding;
        if (!book_note_copied(load->book, load->pg, binding->label, binding->oid, position, error))
            return false;
    }
    /* The first snapshot is where the stream starts. This commit is synchronous. */
    if (load->progress->position == 0)
        load->progress->position = position;
    return progress_store(load->pg, load->key, load->progress, error) &&
           pg_run(load->pg, "COMMIT", NULL, error);
}

static bool load_round(const struct load *load, struct error *error)
{
    counter_set(&load->counters->bytes, 0);
    counter_set(&load->counters->rows, 0);
    g_autoptr(survey_handle) survey = survey_and_note(load, true, error);
    g_autoptr(GArray) round = survey != NULL ? choose(load, survey, error) : NULL;
    if (round == NULL || !request_rows(load, round, error) || !prepare_round(load, round, error))
        return false;
    if (round->len > 0)
        log_info(subject(load), "loading %u table%s as of " LSN_FORMAT, round->len,
                 round->len == 1 ? "" : "s", LSN_PARTS(survey->position));
    if (!copy_round(load, round, survey->position, error))
        return false;
    if (round->len > 0)
        log_info(subject(load), "loaded %" PRIu64 " rows", counter_read(&load->counters->rows));
    return true;
}

/* The first survey takes no snapshot, so that an unfit target costs the source little at each try.
 */
bool load_settle(const struct load *load, struct error *error)
{
    g_autoptr(survey_handle) survey = survey_and_note(load, false, error);
    g_autoptr(GArray) round = survey != NULL ? choose(load, survey, error) : NULL;
    if (round == NULL)
        return false;
    /* A failure further on stays on show until rows flow, or it would seem to come and go. */
    if (counter_read(&load->counters->failed) == 0)
        health_clear(load->health);
    bool settled = true;
    counter_set(&load->counters->active, 1);
    while (settled && (load->progress->position == 0 || book_needs_load(load->book)))
        settled = load_round(load, error);
    counter_set(&load->counters->active, 0);
    counter_set(&load->counters->failed, !settled);
    if (!settled)
        surveyor_cancel(load->surveyor);
    return settled;
}
