/* A large table's copy, which is made in parts that each commit, and can be resumed. */
#include <inttypes.h>

#include "apply/load/loader.h"
#include "ctl/node/load/round.h"
#include "dataplane/base/log.h"
#include "store/control/copies.h"
#include "store/pg/matching.h"

static uint64_t bytes_of(const struct parcel *parcel, struct page_range pages)
{
    uint64_t count = MIN(pages.end, parcel->pages) - MIN(pages.first, parcel->pages);
    return count > 0 ? (uint64_t)((double)parcel->bytes * (double)count / (double)parcel->pages)
                     : 0;
}

/* Rows keep their places only within one file. */
static uint64_t fingerprint_of(const struct parcel *parcel)
{
    return (parcel->binding->table->outline ^ (uint64_t)parcel->file << 32 ^ parcel->binding->oid) +
           (parcel->stage != NULL);
}

/* These two: where the copy's rows are, as SQL. The name is for g_free. */
static char *name_rows(const struct parcel *parcel)
{
    return parcel->stage != NULL ? g_strconcat("tailrace.", parcel->stage, NULL)
                                 : g_strdup(parcel->binding->sql_rows);
}

static const char *share_of(const struct parcel *parcel)
{
    return parcel->stage != NULL ? "true" : parcel->binding->sql_share;
}

/* With the book. The log or the operator may have had their say since the snapshot. */
static bool is_still_wanted(const struct hand *hand, const struct parcel *parcel)
{
    struct table_life life = book_find(hand->clerk.book, parcel->binding->label).life;
    return life.phase == PHASE_COPYING && life.position == hand->round->survey->position;
}

/* With the book, whose copy of that table is from `since` unless that is 0. Ends the transaction.
 */
static bool commit_choice(struct hand *hand, struct parcel *parcel, uint64_t since, uint64_t rows,
                          struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    const char *label = parcel->binding->label;
    const struct partial_copy copy = {hand->round->survey->position, fingerprint_of(parcel), NULL,
                                      rows};
    struct table_life life = book_find(clerk->book, label).life;
    if ((since != 0 && life.position != since) ||
        table_step(life, TABLE_CHOSEN, copy.position, (struct table_rules){0}).request !=
            parcel->request)
        return hand_drop(hand, parcel, error);
    return copies_store(clerk->pg, clerk->key, label, &copy,
                        parcel->stage != NULL ? parcel->stage : "", error) &&
           clerk_note(clerk, label, error, .event = TABLE_CHOSEN, .position = copy.position) &&
           hand_commit(hand, error);
}

/* ---- Resuming ---- */

struct resumption {
    struct hand *hand;
    struct parcel *parcel;
    struct matching *matching;
    GArray *places;
    uint64_t rows; /* That the copy should have. */
};

static bool begin_matching(struct resumption *resumption, struct error *error)
{
    const struct parcel *parcel = resumption->parcel;
    const struct table_shape *shape = &parcel->binding->table->shape;
    struct pg *pg = resumption->hand->clerk.pg;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t index = 0; index < shape->column_count; index++) {
        if (parcel->binding->columns[index].key)
            g_ptr_array_add(names, (char *)shape->columns[index].name);
    }
    if (names->len == 0)
        return load_fail_malformed(error);
    resumption->matching = matching_new(pg, parcel->binding->oid, names, error);
    return resumption->matching != NULL &&
           (parcel->stage == NULL || loader_index_stage(pg, parcel->binding, parcel->stage, error));
}

static bool delete_keys(struct resumption *resumption, struct slice keys, struct error *error)
{
    const struct parcel *parcel = resumption->parcel;
    if (resumption->matching == NULL && !begin_matching(resumption, error))
        return false;
    g_autofree char *rows = name_rows(parcel);
    g_autofree char *sql = g_strconcat("DELETE FROM ", rows, " t USING", NULL);
    g_autoptr(PGresult) deleted = matching_query(resumption->matching, sql, share_of(parcel), keys,
                                                 parcel->binding->table->shape.encoding, error);
    if (deleted != NULL)
        resumption->rows -= pg_row_count(deleted);
    return deleted != NULL;
}

/* Those in other pages come with their own parts. */
static void keep_places(const struct resumption *resumption, struct slice places)
{
    const GArray *done = resumption->parcel->done;
    for (struct reader reader = reader_of(places); reader.left >= sizeof(uint64_t);) {
        uint64_t place = read_u64(&reader);
        for (unsigned index = 0; index < done->len; index++) {
            struct page_range range = g_array_index(done, struct page_range, index);
            if (place >> PLACE_ITEM_BITS >= range.first && place >> PLACE_ITEM_BITS < range.end)
                g_array_append_val(resumption->places, place);
        }
    }
}

static bool take_trace(struct resumption *resumption, struct error *error)
{
    struct hand *hand = resumption->hand;
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer;
    while (surveyor_receive(hand->surveyor, &answer, &holder, error)) {
        struct reader content = reader_of(answer.content);
        if (answer.step == LOAD_LOST)
            return fail(error, ERROR_OPERATOR, "%s", read_string(&content));
        if (answer.step == LOAD_PLACES)
            keep_places(resumption, answer.content);
        else if (answer.step != LOAD_KEYS)
            return answer.step == LOAD_END || load_fail_malformed(error);
        else if (!delete_keys(resumption, answer.content, error))
            return false;
    }
    return false;
}

/* All keys are deleted before any is copied again, so that a unique value is free before it is
 * taken. */
static bool resume(struct hand *hand, struct parcel *parcel, const struct partial_copy *copy,
                   struct error *error)
{
    g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct resumption resumption = {hand, parcel, NULL, places, copy->rows};
    struct buffer *request = surveyor_draft(hand->surveyor, hand->round->survey->position);
    surveyor_put_table(request, parcel->index, (struct slice){0});
    put_u64(request, copy->position);
    bool traced = surveyor_request(hand->surveyor, LOAD_TRACE, error) && hand_begin(hand, error) &&
                  take_trace(&resumption, error);
    matching_free(resumption.matching);
    if (!traced || !hand_fetch(hand, parcel, places, &resumption.rows, error) ||
        !hand_open_book(hand, error) ||
        !commit_choice(hand, parcel, copy->position, resumption.rows, error))
        return false;
    uint64_t bytes = 0;
    for (unsigned index = 0; index < parcel->done->len; index++)
        bytes += bytes_of(parcel, g_array_index(parcel->done, struct page_range, index));
    gauge_advance(&hand->round->load->counters->gauge, bytes, true);
    parcel->begun = parcel->resumed = true;
    log_info("load_resumed", hand->clerk.subject,
             "resumes %s at %" PRIu64 "%%, after copying %u changed rows again",
             parcel->binding->label, 100 * bytes / MAX(parcel->bytes, 1), places->len);
    return true;
}

/* The TRUNCATE commits with the forgetting, and holds no other table's lock. */
static bool start_afresh(struct hand *hand, struct parcel *parcel, struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    g_array_set_size(parcel->done, 0);
    return hand_begin(hand, error) &&
           (parcel->request != TABLE_REFILL || parcel->stage != NULL ||
            loader_truncate(clerk->pg, parcel->binding, error)) &&
           copies_forget(clerk->pg, clerk->key, parcel->binding->label, error) &&
           (parcel->stage == NULL ||
            loader_create_stage(clerk->pg, parcel->binding, parcel->stage, error)) &&
           hand_open_book(hand, error) && commit_choice(hand, parcel, 0, 0, error);
}

/* The same might happen at every renewal, and the load would never end. */
static void note_restart(const struct hand *hand, const struct parcel *parcel, const char *reason)
{
    atomic_store(&hand->round->load->keeps_snapshot, true);
    log_warning("load_restarted", hand->clerk.subject, "starts the copy of %s again, because %s",
                parcel->binding->label, reason);
}

bool job_prepare(struct hand *hand, const struct job *job, struct error *error)
{
    struct parcel *parcel = parcel_at(hand->round, job->first);
    struct partial_copy copy;
    bool read = copies_read(hand->clerk.pg, hand->clerk.key, parcel->binding->label, &copy, error);
    g_array_unref(parcel->done);
    parcel->done = copy.pages;
    if (!read || copy.position == 0)
        return read && start_afresh(hand, parcel, error);
    if (copy.fingerprint != fingerprint_of(parcel))
        fail(error, ERROR_OPERATOR,
             "it was truncated, rewritten or altered, or has another mapping");
    else if (copy.position != parcel->position ||
             (parcel->stage == NULL && parcel->request != TABLE_REFILL))
        fail(error, ERROR_OPERATOR, "it had a change that rows do not describe");
    else if (resume(hand, parcel, &copy, error))
        return true;
    else if (error->kind == ERROR_UNAVAILABLE || !hand_reconnect(hand, error))
        return false;
    note_restart(hand, parcel, error->text);
    return start_afresh(hand, parcel, error);
}

/* ---- Copying ---- */

/* A crash of the target may lose the last parts, but only together with the record of them. */
bool job_copy_part(struct hand *hand, const struct job *job, struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    struct parcel *parcel = parcel_at(hand->round, job->first);
    const char *label = parcel->binding->label;
    struct buffer *request = surveyor_draft(hand->surveyor, hand->round->survey->position);
    surveyor_put_table(request, parcel->index, buffer_slice(&parcel->wanted));
    put_u64(request, job->pages.first);
    put_u64(request, job->pages.end);
    uint64_t rows = 0;
    if (!surveyor_request(hand->surveyor, LOAD_COPY, error) || !hand_begin(hand, error) ||
        !pg_run(clerk->pg, "SET LOCAL synchronous_commit = off", NULL, error) ||
        !hand_pour(hand, parcel, &rows, error) || !hand_open_book(hand, error))
        return false;
    if (!is_still_wanted(hand, parcel))
        return hand_drop(hand, parcel, error);
    if (!copies_add_pages(clerk->pg, clerk->key, label, job->pages, rows, error) ||
        (parcel->stage == NULL &&
         !clerk_note(clerk, label, error, .event = TABLE_ADVANCED, .oid = parcel->binding->oid)) ||
        !hand_commit(hand, error))
        return false;
    gauge_advance(&hand->round->load->counters->gauge, bytes_of(parcel, job->pages), false);
    atomic_fetch_sub(&parcel->parts_left, 1);
    return true;
}

/* Somebody may have tidied the target up while the load was interrupted. The parcel is then
 * dropped, for the next round to start again. */
static bool count_copy(struct hand *hand, struct parcel *parcel, struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    struct partial_copy copy;
    bool read = copies_read(clerk->pg, clerk->key, parcel->binding->label, &copy, error);
    g_array_unref(copy.pages);
    g_autofree char *rows = name_rows(parcel);
    g_autofree char *sql =
        g_strdup_printf("SELECT pg_catalog.count(*) FROM %s WHERE %s", rows, share_of(parcel));
    g_autofree char *count = read ? pg_value(clerk->pg, sql, NULL, error) : NULL;
    if (count == NULL || g_ascii_strtoull(count, NULL, 10) == copy.rows)
        return count != NULL;
    note_restart(hand, parcel, "something else has changed its rows on the target");
    atomic_store(&parcel->dropped, true);
    return copies_forget(clerk->pg, clerk->key, parcel->binding->label, error);
}

bool job_finish(struct hand *hand, const struct job *job, struct error *error)
{
    const struct clerk *clerk = &hand->clerk;
    struct parcel *parcel = parcel_at(hand->round, job->first);
    const struct binding *binding = parcel->binding;
    if (parcel->resumed && !count_copy(hand, parcel, error))
        return false;
    if (atomic_load(&parcel->dropped))
        return true;
    if (!hand_begin(hand, error) ||
        (parcel->stage != NULL &&
         !((parcel->request != TABLE_REPLACE ||
            loader_retire_rows(clerk->pg, binding, hand->round->survey->position, error)) &&
           loader_empty_stage(clerk->pg, binding, parcel->stage, binding->overwrites, error))) ||
        !hand_tidy(hand, parcel, true, error) || !hand_open_book(hand, error))
        return false;
    if (!is_still_wanted(hand, parcel))
        return hand_drop(hand, parcel, error);
    return copies_forget(clerk->pg, clerk->key, binding->label, error) &&
           hand_note_copied(hand, parcel, error) && hand_commit(hand, error);
}
