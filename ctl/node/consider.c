/* What becomes of a table at which apply has halted, or which the target has lost. */
#include "apply/schema/binding.h"
#include "ctl/node/load.h"
#include "dataplane/base/log.h"

static bool note(const struct load *load, const char *table, enum table_event event,
                 uint64_t position, struct error *error)
{
    return book_note(load->book, load->pg, table, event, position, error);
}

static enum fit try_binding(const struct load *load, struct table *table, struct error *error)
{
    g_autoptr(binding_handle) binding = NULL;
    return binding_new(load->pg, table, &binding, error);
}

/* The log's descriptor does not fit the target, as `*error` says. If today's does, the target was
 * altered ahead of the log, and a reload gets past the changes in between. */
static bool check_fits_today(const struct load *load, const char *label, struct error *error)
{
    struct error other;
    g_autoptr(survey_handle) survey = surveyor_ask(load->surveyor, false, &other);
    if (survey == NULL)
        return false;
    struct table *today = g_hash_table_lookup(survey->by_label, label);
    if (today == NULL || try_binding(load, today, &other) == FIT_GOOD)
        return true;
    if (other.kind == ERROR_UNAVAILABLE)
        *error = other;
    return false;
}

static bool consider_unbound(const struct load *load, struct table *table, struct error *error)
{
    g_autofree char *label = qualified_name_text(table->shape.name);
    if (book_find(load->book, label).state == TABLE_ACTIVE) {
        enum fit fit = try_binding(load, table, error);
        if (fit == FIT_GOOD || fit == FIT_UNKNOWN)
            return fit == FIT_GOOD;
        if (fit == FIT_BAD && !check_fits_today(load, label, error))
            return false;
        /* The operator may have mended it while the source was being asked. */
        if (try_binding(load, table, error) == FIT_GOOD)
            return true;
        log_warning(health_subject(load->health),
                    "%s cannot take the queued changes, and will be reloaded", label);
    }
    return note(load, label, TABLE_DOUBTED, 0, error);
}

static bool is_news(const struct load *load, const char *label, uint64_t position)
{
    return position > book_find(load->book, label).position;
}

/* The source is asked at most once, and only about a partition that the target still has. */
static bool check_partitions_followed(const struct load *load, const struct apply_outcome *halt,
                                      struct error *error)
{
    g_autoptr(survey_handle) survey = NULL;
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_autofree char *label = qualified_name_text(notice->table->shape.name);
        if (notice->kind != CHANGE_GONE || notice->table->shape.ancestor_count == 0 ||
            !is_news(load, label, halt->position) ||
            book_find(load->book, label).state != TABLE_ACTIVE ||
            binding_require_detached(load->pg, notice->table, error))
            continue;
        if (error->kind != ERROR_OPERATOR ||
            (survey == NULL && (survey = surveyor_ask(load->surveyor, false, error)) == NULL))
            return false;
        const struct table *today = g_hash_table_lookup(survey->by_label, label);
        if (today == NULL || today->shape.ancestor_count == 0)
            return false;
    }
    return true;
}

static bool note_notice(const struct load *load, const struct notice *notice, const char *label,
                        uint64_t position, struct error *error)
{
    bool gone = notice->kind == CHANGE_GONE;
    if (book_find(load->book, label).state == TABLE_ACTIVE)
        log_warning(health_subject(load->health),
                    gone ? "%s is gone from the source, where it %s; its copy here is left as it is"
                         : "%s %s on the source, and will be reloaded",
                    label, notice->reason);
    return note(load, label, gone ? TABLE_GONE : TABLE_DOUBTED, position, error);
}

/* All are judged before any is noted, and noted together: once a table is gone as of this position,
 * apply would skip the notice that it came back in the same transaction. */
static bool consider_notices(const struct load *load, const struct apply_outcome *halt,
                             struct error *error)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_autofree char *label = qualified_name_text(notice->table->shape.name);
        bool news = is_news(load, label, halt->position);
        g_ptr_array_add(labels, news ? g_steal_pointer(&label) : NULL);
    }
    bool noted =
        check_partitions_followed(load, halt, error) && pg_run(load->pg, "BEGIN", NULL, error);
    for (unsigned index = 0; noted && index < labels->len; index++)
        noted = labels->pdata[index] == NULL ||
                note_notice(load, halt->notices->pdata[index], labels->pdata[index], halt->position,
                            error);
    return noted && pg_run(load->pg, "COMMIT", NULL, error);
}

/* One that is only missing may be about to go from the source too, so the log gets its say first.
 */
static bool consider_exchanged(const struct load *load, struct error *error)
{
    g_autoptr(PGresult) exchanged = progress_exchanged_tables(load->pg, load->key, error);
    for (int row = 0; row < PQntuples(exchanged); row++) {
        const char *label = PQgetvalue(exchanged, row, 0);
        log_warning(health_subject(load->health),
                    "%s was made anew on the target, and will be loaded again", label);
        if (!note(load, label, TABLE_DOUBTED, 0, error))
            return false;
    }
    return exchanged != NULL;
}

bool load_consider(const struct load *load, const struct apply_outcome *halt, struct error *error)
{
    if ((halt->kind == APPLY_UNBOUND && !consider_unbound(load, halt->table, error)) ||
        (halt->kind == APPLY_NOTICES && !consider_notices(load, halt, error)))
        return false;
    return consider_exchanged(load, error);
}
