#include "ctl/compare/comparison.h"

enum {
    /* A list of so many costs about what splitting its range would. */
    LISTED_PRINTS = 200,
    /* If more of a range's parts differ, one list of it all saves the round trips. */
    NARROWED_PARTS = 64
};

struct narrowing {
    struct comparison *comparison;
    struct prints *prints;
    GArray *theirs; /* Scratch, of struct print. */
};

struct reading comparison_reading(const struct binding *binding, struct buffer *wanted)
{
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        put_u8(wanted, binding->columns[index].written || binding->columns[index].key);
    return (struct reading){.table = binding->table,
                            .rows = binding->sql_rows,
                            .condition = binding->sql_share,
                            .wanted = buffer_slice(wanted),
                            .as_lines = true,
                            .with_partition = binding->partitioned};
}

static bool ask_about(const struct narrowing *narrowing, enum load_step step,
                      struct print_range range, struct error *error)
{
    struct surveyor *surveyor = narrowing->comparison->surveyor;
    struct buffer *request = surveyor_draft(surveyor, narrowing->comparison->position);
    put_u64(request, range.first);
    put_u8(request, (uint8_t)range.depth);
    return surveyor_request(surveyor, step, error);
}

static bool receive_sums(struct surveyor *surveyor, struct print_sum *sums, size_t count,
                         struct error *error)
{
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer;
    if (!surveyor_receive(surveyor, &answer, &holder, error))
        return false;
    struct reader content = reader_of(answer.content);
    for (size_t index = 0; index < count; index++) {
        sums[index].count = read_u64(&content);
        sums[index].sum = read_u64(&content);
    }
    return (answer.step == LOAD_SUMS && reader_finished(&content)) || load_fail_malformed(error);
}

static bool receive_prints(const struct narrowing *narrowing, struct error *error)
{
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer;
    while (surveyor_receive(narrowing->comparison->surveyor, &answer, &holder, error)) {
        struct reader content = reader_of(answer.content);
        while (answer.step == LOAD_PRINTS && content.left > 0 && !content.failed) {
            struct print print = {.key = read_u64(&content)};
            print.row = read_u64(&content);
            print.place = read_u64(&content);
            g_array_append_val(narrowing->theirs, print);
        }
        if (answer.step != LOAD_PRINTS || content.failed)
            return answer.step == LOAD_END || load_fail_malformed(error);
    }
    return false;
}

/* ---- Lists ---- */

struct list {
    const struct print *prints;
    size_t count;
    size_t next;
};

static const struct print *peek(const struct list *list, size_t ahead)
{
    return list->next + ahead < list->count ? &list->prints[list->next + ahead] : NULL;
}

static bool is_alone(const struct list *list)
{
    const struct print *print = peek(list, 0);
    return (list->next == 0 || print[-1].key != print->key) &&
           (peek(list, 1) == NULL || print[1].key != print->key);
}

/* Twins are counted off against each other. Two rows are one that has changed only if no other has
 * that key. */
static bool match_lists(const struct comparison *comparison, struct list source, struct list target,
                        struct error *error)
{
    bool keeps_extras = binding_destination(comparison->binding)->kind == DESTINATION_ARCHIVE;
    while (peek(&source, 0) != NULL || peek(&target, 0) != NULL) {
        const struct print *theirs = peek(&source, 0);
        const struct print *ours = peek(&target, 0);
        int order = theirs == NULL ? 1 : ours == NULL ? -1 : print_compare(theirs, ours);
        bool paired = theirs != NULL && ours != NULL && theirs->key == ours->key &&
                      (order == 0 || (is_alone(&source) && is_alone(&target)));
        struct difference difference = {0};
        if (paired || order < 0)
            difference.source = source.prints[source.next++].place;
        if (paired || order > 0) {
            difference.target = target.prints[target.next].place;
            difference.partition = (uint32_t)target.prints[target.next++].partition;
        }
        if (order != 0 && !(keeps_extras && difference.source == 0) &&
            !comparison->found(comparison->context, difference, error))
            return false;
    }
    return true;
}

static bool compare_lists(const struct narrowing *narrowing, struct print_range range,
                          uint64_t their_count, struct error *error)
{
    struct list ours = {0};
    g_array_set_size(narrowing->theirs, 0);
    if (their_count > 0 &&
        !(ask_about(narrowing, LOAD_LIST, range, error) && receive_prints(narrowing, error)))
        return false;
    const struct list theirs = {(struct print *)narrowing->theirs->data, narrowing->theirs->len, 0};
    return prints_list(narrowing->prints, range, &ours.prints, &ours.count, error) &&
           match_lists(narrowing->comparison, theirs, ours, error);
}

/* ---- Ranges ---- */

static bool differ(struct print_sum one, struct print_sum other)
{
    return one.count != other.count || one.sum != other.sum;
}

static bool narrow(const struct narrowing *narrowing, struct print_range range,
                   struct print_sum their_sum, struct print_sum our_sum, struct error *error)
{
    if (!differ(their_sum, our_sum))
        return true;
    uint64_t size = range.depth == 0 ? MAX(their_sum.count, our_sum.count) : their_sum.count;
    if (size <= LISTED_PRINTS || range.depth == PRINT_DEPTH_LIMIT)
        return compare_lists(narrowing, range, their_sum.count, error);
    struct print_sum theirs[PRINT_FANOUT];
    struct print_sum ours[PRINT_FANOUT];
    if (!ask_about(narrowing, LOAD_SPLIT, range, error) ||
        !receive_sums(narrowing->comparison->surveyor, theirs, PRINT_FANOUT, error) ||
        !prints_split(narrowing->prints, range, ours, error))
        return false;
    unsigned differing = 0;
    for (unsigned part = 0; part < PRINT_FANOUT; part++)
        differing += differ(theirs[part], ours[part]);
    if (range.depth > 0 && differing > NARROWED_PARTS)
        return compare_lists(narrowing, range, their_sum.count, error);
    for (unsigned part = 0; part < PRINT_FANOUT; part++) {
        if (!narrow(narrowing, print_range_part(range, part), theirs[part], ours[part], error))
            return false;
    }
    return true;
}

static struct prints *take_prints(const struct comparison *comparison, struct error *error)
{
    struct buffer wanted = {0};
    const struct print_order order = {comparison_reading(comparison->binding, &wanted),
                                      comparison->binding->oid,
                                      comparison->pg,
                                      comparison->snapshot,
                                      comparison->workers,
                                      (uint64_t)g_random_int() << 32 | g_random_int()};
    struct buffer *request = surveyor_draft(comparison->surveyor, comparison->position);
    surveyor_put_table(request, comparison->index, order.reading.wanted);
    put_u64(request, order.seed);
    struct prints *prints = surveyor_request(comparison->surveyor, LOAD_PRINT, error)
                                ? prints_take(&order, error)
                                : NULL;
    buffer_free(&wanted);
    return prints;
}

bool comparison_run(struct comparison *comparison, struct error *error)
{
    g_autoptr(prints_handle) prints = take_prints(comparison, error);
    g_autoptr(GArray) theirs = g_array_new(FALSE, FALSE, sizeof(struct print));
    struct print_sum total;
    if (prints == NULL || !receive_sums(comparison->surveyor, &total, 1, error))
        return false;
    comparison->rows = total.count;
    return narrow(&(struct narrowing){comparison, prints, theirs}, (struct print_range){0}, total,
                  prints_total(prints), error);
}
