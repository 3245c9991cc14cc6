#include "apply/peer/clash.h"

#include "apply/peer/plea.h"
#include "store/control/marker.h"

struct rival {
    struct identity identity;
    char *json;
    struct buffer bytes;
    struct slice key[];
};

static void free_rival(void *item)
{
    struct rival *rival = item;
    g_free(rival->json);
    buffer_free(&rival->bytes);
    g_free(rival);
}

static void add_search(struct bench *bench, const struct merged_write *write)
{
    const struct binding *binding = write->row->binding;
    struct statement *statement = statement_new("", binding->rules.rivals_sql, NULL);
    statement->encoding = binding->table->shape.encoding;
    g_ptr_array_add(bench->part->own_statements, statement);
    struct buffer *parameters = batch_add(bench->part, (struct step){.statement = statement,
                                                                     .expected_rows = ANY_ROW_COUNT,
                                                                     .late = true,
                                                                     .asks = true});
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (!binding->columns[index].written)
            continue;
        g_array_append_val(statement->types, binding->columns[index].type);
        pg_put_parameter(parameters, write->new_fields[index]);
    }
}

/* All but its key is null. */
static struct rival *read_rival(const struct binding *binding, const PGresult *found, int row)
{
    const struct table_shape *shape = &binding->table->shape;
    struct rival *rival = g_malloc0(sizeof *rival + shape->column_count * sizeof(struct slice));
    rival->json = encoding_to_utf8(shape->encoding, PQgetvalue(found, row, 0));
    int place = 0;
    for (size_t index = 0; index < shape->column_count; index++) {
        bool is_key = binding->columns[index].key;
        size_t size = is_key ? (size_t)PQgetlength(found, row, ++place) : 0;
        put_be32(&rival->bytes, is_key ? (uint32_t)size : FIELD_NULL);
        put_bytes(&rival->bytes, PQgetvalue(found, row, place), size);
    }
    row_split(buffer_slice(&rival->bytes), shape->column_count, rival->key);
    rival->identity = identity_of_row(binding->table, binding->rules.identity, rival->key);
    return rival;
}

/* The clash may just be with a local insert of its own key. */
static bool find_rivals(struct bench *bench, const struct merged_write *write, GPtrArray *rivals)
{
    const struct binding *binding = write->row->binding;
    unsigned first = bench->part->steps->len;
    merge_lock(bench, write->row);
    if (binding->rules.rivals_sql != NULL)
        add_search(bench, write);
    if (!bench_await_barrier(bench))
        return false;
    bool was_present = write->row->is_present;
    write->row->is_present = batch_step(bench->done, first)->answer != NULL;
    if (binding->rules.rivals_sql == NULL || write->row->is_present != was_present)
        return true;
    const PGresult *found = batch_step(bench->done, first + 1)->answer;
    for (int row = 0; row < PQntuples(found); row++)
        g_ptr_array_add(rivals, read_rival(binding, found, row));
    return true;
}

static bool give_way(struct bench *bench, const struct merged_write *write,
                     const struct rival *winner)
{
    g_autofree char *plea =
        plea_text(bench->batch->origin, write->row->binding->table, write->new_fields);
    bench_signal(bench, MARKER_PLEA, plea);
    return bench_record(
        bench, write->change,
        (struct exception){.reason = REASON_OLDER_VERSION,
                           .state = EXCEPTION_KEPT,
                           .sqlstate = "23505",
                           .message = "a row that was written later has one of its unique values",
                           .target_row = winner->json});
}

static bool bury(struct bench *bench, const struct merged_write *write, const struct rival *loser,
                 GHashTable *rows)
{
    struct merged_row *row = g_hash_table_lookup(rows, &loser->identity);
    if (row != NULL)
        row->is_present = false;
    merge_bury(bench, write->change, loser->key);
    return bench_record(
        bench, write->change,
        (struct exception){.reason = REASON_DUPLICATE,
                           .state = EXCEPTION_FORCED,
                           .sqlstate = "23505",
                           .message =
                               "a row that was written earlier had one of its unique values, "
                               "and is deleted on every peer",
                           .target_row = loser->json});
}

bool clash_settle(struct bench *bench, const struct merged_write *write, GHashTable *rows,
                  bool *is_lost)
{
    g_autoptr(GPtrArray) rivals = g_ptr_array_new_with_free_func(free_rival);
    if (!find_rivals(bench, write, rivals))
        return false;
    /* A third peer may have freed the value, in a write that is still to come. */
    if (rivals->len > 0 && !seat_is_settled(bench->seat, write->change->version))
        return bench_fail(bench, write->change, AGENT_LATER_SQLSTATE, "it may be early");
    stamp given = seat_stamp(bench->seat, write->change->version);
    for (unsigned index = 0; index < rivals->len; index++) {
        const struct rival *rival = rivals->pdata[index];
        *is_lost = stamp_beats(seat_find(bench->seat, rival->identity).latest, given);
        if (*is_lost)
            return give_way(bench, write, rival);
    }
    bool buried = true;
    for (unsigned index = 0; buried && index < rivals->len; index++)
        buried = bury(bench, write, rivals->pdata[index], rows);
    return buried;
}
