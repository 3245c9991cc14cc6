#include "ctl/node/target/survey.h"

#include "dataplane/base/clock.h"

#define OPEN_PATIENCE SECOND

struct surveyor surveyor_open(const struct host *host,
                              const struct subscription_config *subscription, const char *kind,
                              struct health *health, struct waker *waker)
{
    struct lane *lane = host_flow_lane(host, subscription->source, kind, subscription);
    lane_set_user(lane, waker);
    return (struct surveyor){.lane = lane,
                             .halt = host->site->database.halt,
                             .source = subscription->source->name,
                             .health = health};
}

static bool fail_unreachable(const struct surveyor *surveyor, struct error *error)
{
    return fail(error, ERROR_UNAVAILABLE,
                "node %s does not answer for this subscription; check that it runs, with the same "
                "configuration file",
                surveyor->source);
}

/* Drops the answers to earlier requests on the way. */
static bool await_open(struct surveyor *surveyor, struct error *error)
{
    uint64_t deadline = clock_now() + OPEN_PATIENCE;
    for (;;) {
        g_autoptr(message_handle) stale = NULL;
        if (lane_await(surveyor->lane, surveyor->halt, lane_is_open(surveyor->lane) ? 0 : deadline,
                       &stale) == LANE_IDLE)
            return lane_is_open(surveyor->lane) || fail_unreachable(surveyor, error);
    }
}

static bool send_step(struct surveyor *surveyor, enum load_step step, struct slice content)
{
    if (!lane_is_open(surveyor->lane) || !lane_has_room(surveyor->lane))
        return false;
    lane_send(surveyor->lane,
              load_message_new(&(struct load_message){step, ++surveyor->request, content}));
    return true;
}

struct buffer *surveyor_draft(struct surveyor *surveyor, uint64_t position)
{
    put_u64(&surveyor->draft, position);
    return &surveyor->draft;
}

void surveyor_put_table(struct buffer *request, uint32_t index, struct slice wanted)
{
    put_u32(request, index);
    put_u32(request, (uint32_t)wanted.size);
    put_slice(request, wanted);
}

bool surveyor_request(struct surveyor *surveyor, enum load_step step, struct error *error)
{
    surveyor->source_failed = false;
    bool sent =
        await_open(surveyor, error) && (send_step(surveyor, step, buffer_slice(&surveyor->draft)) ||
                                        fail_unreachable(surveyor, error));
    buffer_free(&surveyor->draft);
    return sent;
}

bool surveyor_fetch(struct surveyor *surveyor, const struct fetch *fetch, const uint64_t *places,
                    size_t count, struct error *error)
{
    struct buffer *request = surveyor_draft(surveyor, fetch->position);
    surveyor_put_table(request, fetch->index, fetch->wanted);
    put_u8(request, fetch->as_lines);
    for (size_t index = 0; index < count; index++)
        put_u64(request, places[index]);
    return surveyor_request(surveyor, LOAD_FETCH, error);
}

bool surveyor_pour(struct surveyor *surveyor,
                   bool (*take)(void *context, struct slice bytes, struct error *error),
                   void *context, struct error *error)
{
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer = {0};
    while (surveyor_receive(surveyor, &answer, &holder, error)) {
        if (answer.step != LOAD_ROWS)
            return answer.step == LOAD_END || load_fail_malformed(error);
        if (!take(context, answer.content, error))
            return false;
    }
    return false;
}

/* The end of a session cancels too. */
void surveyor_cancel(struct surveyor *surveyor)
{
    send_step(surveyor, LOAD_CANCEL, (struct slice){0});
}

static void note_delay(const struct surveyor *surveyor, struct slice content)
{
    struct reader text = reader_of(content);
    struct error delay;
    fail(&delay, ERROR_UNAVAILABLE, "%s", read_string(&text));
    health_set(surveyor->health, &delay);
    if (surveyor->on_delay != NULL)
        surveyor->on_delay(surveyor->delay_context);
}

bool surveyor_receive(struct surveyor *surveyor, struct load_message *answer,
                      struct message **holder, struct error *error)
{
    do {
        g_clear_pointer(holder, message_release);
        if (lane_await(surveyor->lane, surveyor->halt, NEVER, holder) != LANE_MESSAGE)
            return fail(error, ERROR_UNAVAILABLE, "the link to node %s was lost", surveyor->source);
        if (!load_message_read(*holder, answer, error))
            return false;
        surveyor->received += (*holder)->size;
        if (answer->step == LOAD_DELAYED && answer->request == surveyor->request)
            note_delay(surveyor, answer->content);
    } while (answer->request != surveyor->request || answer->step == LOAD_DELAYED);
    if (answer->step != LOAD_FAILED)
        return true;
    struct reader content = reader_of(answer->content);
    bool passing = read_u8(&content) == ERROR_UNAVAILABLE;
    surveyor->source_failed = true;
    surveyor->culprit = read_u32(&content);
    return fail(error, passing ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%s", read_string(&content));
}

void survey_free(struct survey *survey)
{
    if (survey == NULL)
        return;
    g_hash_table_unref(survey->by_label);
    g_hash_table_unref(survey->faults);
    g_ptr_array_unref(survey->tables);
    g_ptr_array_unref(survey->labels);
    g_free(survey->identity);
    g_free(survey->definition);
    json_decref(survey->cut);
    g_free(survey);
}

static bool add_tables(struct survey *survey, struct slice content)
{
    for (struct reader reader = reader_of(content); reader.left > 0;) {
        struct table *table = table_decode(read_slice(&reader, read_u32(&reader)));
        if (table == NULL)
            return false;
        char *label = qualified_name_text(table->shape.name);
        g_ptr_array_add(survey->tables, table);
        g_ptr_array_add(survey->labels, label);
        g_hash_table_insert(survey->by_label, label, table);
        uint8_t kind = read_u8(&reader);
        const char *text = read_string(&reader);
        if (reader.failed)
            return false;
        if (kind == ERROR_NONE)
            continue;
        struct error *fault = g_new(struct error, 1);
        fail(fault, kind == ERROR_UNAVAILABLE ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%s", text);
        g_hash_table_insert(survey->faults, label, fault);
    }
    return true;
}

static bool finish(struct survey *survey, struct slice content)
{
    struct reader reader = reader_of(content);
    survey->stream.incarnation = read_u64(&reader);
    survey->stream.beginning = read_u8(&reader);
    survey->stream.ordered_position = read_u64(&reader);
    survey->stream.start = read_u64(&reader);
    survey->identity = g_strdup(read_string(&reader));
    survey->generation = read_u64(&reader);
    survey->position = read_u64(&reader);
    survey->definition = g_strdup(read_string(&reader));
    survey->has_exact_log = read_u8(&reader) != 0;
    survey->opening = read_u64(&reader);
    survey->clock = read_u64(&reader);
    survey->cut = json_loads(read_string(&reader), 0, NULL);
    return reader_finished(&reader) && json_is_object(survey->cut) &&
           survey->stream.beginning < BEGINNING_COUNT;
}

struct survey *surveyor_ask(struct surveyor *surveyor, bool with_snapshot, struct error *error)
{
    return surveyor_ask_for(surveyor, with_snapshot, NULL, error);
}

struct survey *surveyor_ask_for(struct surveyor *surveyor, bool with_snapshot, const json_t *needs,
                                struct error *error)
{
    g_autofree char *text = needs != NULL ? json_dumps(needs, JSON_COMPACT) : NULL;
    put_u8(&surveyor->draft, with_snapshot);
    put_string(&surveyor->draft, text != NULL ? text : "");
    if (!surveyor_request(surveyor, LOAD_SURVEY, error))
        return NULL;
    g_autoptr(survey_handle) survey = g_new0(struct survey, 1);
    survey->tables = g_ptr_array_new_with_free_func(table_release);
    survey->labels = g_ptr_array_new_with_free_func(g_free);
    survey->by_label = g_hash_table_new(g_str_hash, g_str_equal);
    survey->faults = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(message_handle) holder = NULL;
    struct load_message answer = {0};
    while (surveyor_receive(surveyor, &answer, &holder, error)) {
        if (answer.step == LOAD_SURVEYED && finish(survey, answer.content))
            return g_steal_pointer(&survey);
        if (answer.step != LOAD_TABLES || !add_tables(survey, answer.content)) {
            load_fail_malformed(error);
            break;
        }
    }
    return NULL;
}
