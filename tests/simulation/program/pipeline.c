#include "tests/simulation/program/pipeline.h"

#include "tests/simulation/program/world.h"

enum {
    ARRAY_HEAD_SIZE = 20,
    COPY_HEAD_SIZE = 19
};

struct pipeline {
    struct session *session;
    unsigned unanswered;
    unsigned room; /* The most that may be. */
    bool failed;
    struct pipeline_failure failure;
};

/* ---- From statements to orders ---- */

static uint64_t read_number(struct reader *parameters)
{
    return load_be64(field_value(read_field(parameters)).bytes);
}

static void read_advance(struct slice bytes, struct order *order)
{
    struct reader parameters = reader_of(bytes);
    read_field(&parameters);
    read_field(&parameters);
    order->kind = ORDER_ADVANCE;
    order->epoch = read_number(&parameters);
    order->position = read_number(&parameters);
    uint64_t through = read_number(&parameters);
    struct reader anchor = reader_of(field_value(read_field(&parameters)));
    order->anchor = anchor_read(&anchor);
    if (order->anchor.position != through)
        world_fail("the progress row's anchor is not of its position");
}

/* The key that is matched counts as one column more. */
static void read_value(struct reader *fields, struct order *order, unsigned row, unsigned column)
{
    if (row >= order->rows->len)
        g_array_set_size(order->rows, row + 1);
    struct order_row *values = &g_array_index(order->rows, struct order_row, row);
    *(column < COLUMN_COUNT ? &values->values.of[column] : &values->key) =
        tables_value(order->table, column % COLUMN_COUNT, read_field(fields));
}

static void read_copy(struct slice bytes, struct order *order)
{
    struct reader data = reader_of(bytes);
    read_slice(&data, COPY_HEAD_SIZE);
    for (unsigned row = 0; read_slice(&data, sizeof(uint16_t)).bytes[1] == COLUMN_COUNT; row++) {
        for (unsigned column = 0; column < COLUMN_COUNT; column++)
            read_value(&data, order, row, column);
    }
}

static void read_parameters(struct slice bytes, bool is_set, struct order *order)
{
    struct reader parameters = reader_of(bytes);
    unsigned given = order->written | (order->kind != ORDER_INSERT ? 1U << COLUMN_COUNT : 0);
    for (unsigned column = 0; column <= COLUMN_COUNT; column++) {
        if ((given >> column & 1) == 0)
            continue;
        struct slice field = read_field(&parameters);
        struct reader fields = reader_of(is_set ? field_value(field) : field);
        read_slice(&fields, is_set ? ARRAY_HEAD_SIZE : 0);
        for (unsigned row = 0; fields.left > 0; row++)
            read_value(&fields, order, row, column);
    }
    if (!reader_finished(&parameters))
        world_fail("a statement's parameters do not match it");
}

static void read_rows(const struct request *request, const char *sql, struct order *order)
{
    static const char *const assignments[] = {" c0 = ", " c1 = ", " c2 = "};
    order->table = (enum table_number)(strstr(sql, "public.t")[strlen("public.t")] - '0');
    order->rows = g_array_new(FALSE, TRUE, sizeof(struct order_row));
    for (unsigned column = 0; column < COLUMN_COUNT; column++) {
        if (order->kind == ORDER_INSERT || strstr(sql, assignments[column]) != NULL)
            order->written |= 1U << column;
    }
    if (request->statement->is_copy)
        read_copy(request->parameters, order);
    else
        read_parameters(request->parameters, strstr(sql, "unnest(") != NULL, order);
}

static enum order_kind kind_of(const char *sql)
{
    static const struct {
        const char *start;
        enum order_kind kind;
    } forms[] = {
        {"INSERT INTO public.", ORDER_INSERT},
        {"COPY public.", ORDER_INSERT},
        {"UPDATE public.", ORDER_UPDATE},
        {"DELETE FROM public.", ORDER_DELETE},
        {"SELECT t.ctid FROM public.", ORDER_FIND},
        {"UPDATE tailrace.progress", ORDER_ADVANCE},
        {"SELECT FROM pg_catalog.pg_locks", ORDER_CHECK},
        {"SELECT pg_catalog.pg_logical_emit_message", ORDER_NOTHING},
        {"BEGIN", ORDER_BEGIN},
        {"COMMIT", ORDER_COMMIT},
        {"SAVEPOINT", ORDER_SAVE},
        {"RELEASE", ORDER_NOTHING},
        {"ROLLBACK TO", ORDER_RETREAT},
        {"ROLLBACK", ORDER_ROLLBACK},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(forms); index++) {
        if (g_str_has_prefix(sql, forms[index].start))
            return forms[index].kind;
    }
    world_fail("apply sent a statement that nothing here calls for: %.80s", sql);
}

/* ---- The interface ---- */

struct pipeline *pipeline_on(struct session *session)
{
    struct pipeline *pipeline = g_new0(struct pipeline, 1);
    pipeline->session = session;
    pipeline->room = one_in(4) ? 8 : 256;
    return pipeline;
}

struct pipeline *pipeline_new(struct pg *pg, struct error *error)
{
    (void)pg, (void)error;
    world_fail("there is no real server here");
}

void pipeline_free(struct pipeline *pipeline)
{
    session_close(pipeline->session);
    g_free(pipeline);
}

bool pipeline_has_room(const struct pipeline *pipeline)
{
    return pipeline->unanswered < pipeline->room;
}

static void send_order(struct pipeline *pipeline, struct order order)
{
    pipeline->unanswered++;
    session_send(pipeline->session, g_memdup2(&order, sizeof order));
}

void pipeline_send(struct pipeline *pipeline, struct request request)
{
    static const char checked[] = "WITH w AS (";
    const char *sql = request.statement->sql;
    struct order order = {.tag = request.tag,
                          .expected_rows = request.expected_rows,
                          .checks_count = g_str_has_prefix(sql, checked)};
    sql += order.checks_count ? strlen(checked) : 0;
    order.kind = kind_of(sql);
    if (order.kind == ORDER_ADVANCE)
        read_advance(request.parameters, &order);
    else if (order.kind >= ORDER_INSERT)
        read_rows(&request, sql, &order);
    send_order(pipeline, order);
}

void pipeline_sync(struct pipeline *pipeline)
{
    send_order(pipeline, (struct order){.kind = ORDER_SYNC, .expected_rows = ANY_ROW_COUNT});
}

void pipeline_end_transaction(struct pipeline *pipeline)
{
    (void)pipeline; /* There is one encoding. */
}

static void judge(struct pipeline *pipeline, const struct order *answer)
{
    bool ran = answer->sqlstate == NULL;
    if (pipeline->failed ||
        (ran && (answer->expected_rows == ANY_ROW_COUNT || answer->expected_rows == answer->count)))
        return;
    struct pipeline_failure *failure = &pipeline->failure;
    pipeline->failed = true;
    failure->tag = answer->tag;
    failure->wrong_count = ran;
    g_strlcpy(failure->sqlstate, ran ? "" : answer->sqlstate, sizeof failure->sqlstate);
    fail(&failure->error, failure->sqlstate[0] == '4' ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%s",
         ran ? "a wrong row count" : answer->sqlstate);
}

bool pipeline_poll(struct pipeline *pipeline)
{
    unsigned before = pipeline->unanswered;
    for (struct order *answer; (answer = session_receive(pipeline->session)) != NULL;
         pipeline->unanswered--) {
        judge(pipeline, answer);
        order_free(answer);
    }
    return pipeline->unanswered != before;
}

void pipeline_rest(const struct pipeline *pipeline, struct rest *rest)
{
    rest_no_later_than(rest, session_next_answer(pipeline->session));
}

bool pipeline_is_quiet(const struct pipeline *pipeline)
{
    return pipeline->unanswered == 0;
}

const struct pipeline_failure *pipeline_failure(const struct pipeline *pipeline)
{
    return pipeline->failed ? &pipeline->failure : NULL;
}

void pipeline_forgive(struct pipeline *pipeline)
{
    pipeline->failed = false;
}

bool pipeline_is_connected(struct pipeline *pipeline, struct error *error)
{
    return session_is_alive(pipeline->session) ||
           fail(error, ERROR_UNAVAILABLE, "the connection is lost");
}

bool pipeline_is_inflated(const struct pipeline *pipeline)
{
    (void)pipeline;
    return false;
}
