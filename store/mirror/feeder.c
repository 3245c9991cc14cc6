#include "store/mirror/feeder.h"

#include "dataplane/base/clock.h"
#include "dataplane/message/log_format.h"
#include "store/lmdb/format.h"
#include "store/mirror/steps.h"
#include "store/topology/course.h"

#define ROUND_SPAN (200 * MILLISECOND) /* While nobody waits for one. */
#define RETRY_SPAN SECOND

enum copy_phase {
    COPY_MATCHING, /* It looks for the message that the mirror's queue ends with. */
    COPY_BEGINNING,
    COPY_FLOWING,
};

/* One queue's. */
struct copy {
    const char *name;
    struct queue *queue;
    struct cursor *cursor;
    enum copy_phase phase;
    uint64_t rewinds;
    uint8_t head[QUEUE_HEAD_SIZE]; /* The mirror's, while matching. */
    uint64_t sent;
    uint64_t stored; /* By the mirror. */
    uint64_t goal;   /* What the round must follow. */
    uint64_t start;  /* From before that, so that the mirror has whatever allowed the deleting. */
};

enum feeder_phase {
    FEEDER_OFFERING,
    FEEDER_OFFERED,
    FEEDER_FEEDING,
};

enum round_phase {
    ROUND_NONE,
    ROUND_TAKEN,
    ROUND_SENT
};

struct round {
    enum round_phase phase;
    uint64_t number;
    uint64_t serial;
    uint64_t began;
    int64_t time;
    struct buffer parcel;
    size_t parcel_sent;
};

struct feeder {
    struct feeder_options options;
    struct feeder_counters counters;
    struct copy *copies;
    uint32_t copy_count;

    enum feeder_phase phase;
    uint64_t offer_at;
    const struct copy *selected;
    uint32_t turn;
    unsigned burst;
    uint64_t beginnings;
    uint64_t work_seen;
    uint64_t worked_at;
    unsigned offers; /* Since a round last ended. */
    uint64_t round_count;
    struct round round; /* Its serial is 0 until the session's first. */
    char *courses;      /* These two: as last sent. */
    uint32_t format;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

struct feeder *feeder_new(const struct feeder_options *options, uint64_t now)
{
    struct feeder *feeder = g_new0(struct feeder, 1);
    g_autofree char *cursor_name = g_strconcat("mirror ", options->mirror, NULL);
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(options->queues), compare_names);
    feeder->options = *options;
    feeder->copies = g_new0(struct copy, g_list_length(names));
    for (const GList *name = names; name != NULL; name = name->next) {
        struct queue *queue = g_hash_table_lookup(options->queues, name->data);
        feeder->copies[feeder->copy_count++] =
            (struct copy){.name = name->data,
                          .queue = queue,
                          .cursor = queue_mirror_cursor(queue, cursor_name, options->waker)};
    }
    counter_set(&feeder->counters.progress_at, now);
    return feeder;
}

void feeder_free(struct feeder *feeder)
{
    buffer_free(&feeder->round.parcel);
    g_free(feeder->courses);
    g_free(feeder->copies);
    g_free(feeder);
}

const struct feeder_counters *feeder_counters(const struct feeder *feeder)
{
    return &feeder->counters;
}

bool feeder_keeps_up(const struct feeder *feeder, uint64_t now)
{
    return now < counter_read(&feeder->counters.progress_at) + FEEDER_PATIENCE;
}

/* ---- The replica's steps ---- */

static void start_again(struct feeder *feeder, uint64_t when)
{
    feeder->phase = FEEDER_OFFERING;
    feeder->offer_at = when;
    feeder->selected = NULL;
    feeder->beginnings = 0;
    buffer_free(&feeder->round.parcel);
    feeder->round = (struct round){0};
}

static void take_holdings(struct feeder *feeder, struct reader *body, uint64_t now)
{
    for (struct copy *copy = feeder->copies; copy < feeder->copies + feeder->copy_count; copy++) {
        copy->sent = read_u64(body);
        struct slice head = read_slice(body, QUEUE_HEAD_SIZE);
        memcpy(copy->head, head.bytes, head.size);
        struct queue_report report = queue_report(copy->queue);
        bool may_match = copy->sent > report.start && copy->sent <= report.durable_position;
        copy->phase = may_match ? COPY_MATCHING : COPY_BEGINNING;
        copy->rewinds = report.rewinds;
        copy->stored = 0;
        cursor_seek(copy->cursor, may_match ? copy->sent - 1 : 0);
    }
    feeder->phase = FEEDER_FEEDING;
    feeder->worked_at = now;
}

/* A mirror that fails before each round's end, as on a full disk, is at work but gets nowhere. */
static void note_work(struct feeder *feeder, uint64_t work, uint64_t now)
{
    if (work == feeder->work_seen)
        return;
    feeder->work_seen = work;
    feeder->worked_at = now;
    if (feeder->offers <= 1)
        counter_set(&feeder->counters.progress_at, now);
}

/* The positions of a replica that has yet to begin a queue again are of the old one. One that has
 * just begun it has no position, but needs nothing from before the start that it was given. */
static void take_standing(struct feeder *feeder, struct reader *body, uint64_t now)
{
    struct round *round = &feeder->round;
    uint64_t number = read_u64(body);
    uint64_t work = read_u64(body);
    bool is_current = read_u64(body) == feeder->beginnings;
    for (struct copy *copy = feeder->copies; copy < feeder->copies + feeder->copy_count; copy++) {
        uint64_t position = read_u64(body);
        if (is_current && copy->phase == COPY_FLOWING)
            copy->stored = MAX(copy->stored, position);
    }
    note_work(feeder, work, now);
    if (round->phase != ROUND_SENT || number != round->number || body->failed)
        return;
    round->phase = ROUND_NONE;
    feeder->offers = 0;
    counter_set(&feeder->counters.progress_at, now);
    counter_set(&feeder->counters.current_at, round->began);
    counter_set(&feeder->counters.serial, round->serial);
    health_clear(feeder->options.health);
}

static bool obey(struct feeder *feeder, const struct message *message, uint64_t now,
                 struct error *error)
{
    if (!message_verify(message, error))
        return false;
    struct reader body = reader_of(message_body(message));
    enum mirror_step step = read_u8(&body);
    if (step == STEP_AGAIN)
        start_again(feeder, now + RETRY_SPAN);
    else if (step == STEP_HOLDINGS && feeder->phase == FEEDER_OFFERED)
        take_holdings(feeder, &body, now);
    else if (step == STEP_STANDING && feeder->phase == FEEDER_FEEDING)
        take_standing(feeder, &body, now);
    else
        return true; /* It answers an earlier offer. */
    return reader_finished(&body) || step_fail_malformed(error);
}

static void give_up(struct feeder *feeder, const struct error *cause, uint64_t now)
{
    health_set(feeder->options.health, cause);
    start_again(feeder, now + RETRY_SPAN);
}

static bool hear_replica(struct feeder *feeder, uint64_t now)
{
    g_autoptr(message_handle) message = NULL;
    enum lane_event event = lane_receive(feeder->options.lane, &message);
    struct error error;
    if (event == LANE_OPENED || event == LANE_CLOSED)
        start_again(feeder, now);
    else if (event == LANE_MESSAGE && !obey(feeder, message, now, &error))
        give_up(feeder, &error, now);
    return event != LANE_IDLE;
}

/* ---- Queues ---- */

static void send_offer(struct feeder *feeder)
{
    struct buffer body = {0};
    put_u32(&body, feeder->options.epoch);
    for (uint32_t index = 0; index < feeder->copy_count; index++)
        put_string(&body, feeder->copies[index].name);
    step_send(feeder->options.lane, STEP_OFFER, &body);
    feeder->phase = FEEDER_OFFERED;
    feeder->offers++;
}

static void select_copy(struct feeder *feeder, const struct copy *copy)
{
    struct buffer body = {0};
    put_u32(&body, (uint32_t)(copy - feeder->copies));
    step_send(feeder->options.lane, STEP_SELECT, &body);
    feeder->selected = copy;
}

/* The disk differs from the report only while the committer is at work. */
static bool begin_copy(struct feeder *feeder, struct copy *copy)
{
    struct queue_report report = queue_report(copy->queue);
    struct queue_extent extent;
    struct error ignored; /* The queue tells of it, and mends itself. */
    cursor_release(copy->cursor, report.start);
    if (!queue_read_extent(copy->queue, &extent, &ignored) || extent.start != report.start ||
        extent.position != report.durable_position)
        return false;
    struct buffer body = {0};
    put_u64(&body, extent.start);
    put_u64(&body, extent.position);
    put_bytes(&body, extent.head, sizeof extent.head);
    step_send(feeder->options.lane, STEP_BEGIN, &body);
    feeder->beginnings++;
    copy->phase = COPY_FLOWING;
    copy->rewinds = report.rewinds;
    copy->sent = copy->stored = copy->start = extent.start;
    cursor_seek(copy->cursor, extent.start);
    return true;
}

/* A head has the message's checksum, and the time when it was captured. */
static void match(struct copy *copy, const struct message *message, const struct log_header *header)
{
    if (header->through < copy->sent || (header->flags & LOG_MORE) != 0)
        return;
    bool is_same = header->through == copy->sent &&
                   memcmp(message->bytes, copy->head, MIN(message->size, sizeof copy->head)) == 0;
    copy->phase = is_same ? COPY_FLOWING : COPY_BEGINNING;
    copy->stored = is_same ? copy->sent : 0;
}

/* Sends one message at most, and returns whether it did anything. */
static bool advance_copy(struct feeder *feeder, struct copy *copy)
{
    struct queue_report report = queue_report(copy->queue);
    if (copy->phase == COPY_FLOWING && feeder->selected != copy && copy->goal == 0 &&
        report.durable_position == copy->sent && report.rewinds == copy->rewinds)
        return false;
    if (feeder->selected != copy) {
        select_copy(feeder, copy);
        return true;
    }
    if (copy->phase == COPY_BEGINNING)
        return begin_copy(feeder, copy);
    g_autoptr(message_handle) message = cursor_next(copy->cursor);
    report = queue_report(copy->queue);
    struct log_header header;
    struct error ignored; /* The queue's readers tell of it. */
    if (report.rewinds != copy->rewinds || report.start > copy->sent ||
        (message == NULL && copy->phase == COPY_MATCHING)) {
        copy->phase = COPY_BEGINNING;
    } else if (message == NULL) {
        copy->goal = 0;
        return false;
    } else if (!log_header_read(message, &header, &ignored)) {
        return true;
    } else if (copy->phase == COPY_MATCHING) {
        match(copy, message, &header);
    } else if (header.through > copy->sent) {
        copy->sent = (header.flags & LOG_MORE) == 0 ? header.through : copy->sent;
        lane_send(feeder->options.lane, g_steal_pointer(&message));
    }
    return true;
}

static void hold_queues(struct feeder *feeder, bool is_awaited, uint64_t now)
{
    bool is_fed = feeder->phase == FEEDER_FEEDING && now < feeder->worked_at + FEEDER_PATIENCE;
    uint64_t behind = 0;
    for (struct copy *copy = feeder->copies; copy < feeder->copies + feeder->copy_count; copy++) {
        struct queue_report report = queue_report(copy->queue);
        bool holds = is_awaited || (is_fed && !report.full);
        cursor_release(copy->cursor, holds ? MAX(copy->stored, report.start) : UINT64_MAX);
        uint64_t stored = copy->stored != 0 ? copy->stored : report.start;
        behind += stored != 0 && report.position > stored ? report.position - stored : 0;
    }
    counter_set(&feeder->counters.behind, behind);
}

/* ---- Rounds ---- */

static void put_item(struct buffer *parcel, enum parcel_item kind, struct slice bytes)
{
    put_u8(parcel, (uint8_t)kind);
    put_u32(parcel, (uint32_t)bytes.size);
    put_slice(parcel, bytes);
}

static void put_text_item(struct buffer *parcel, enum parcel_item kind, const char *text)
{
    put_item(parcel, kind, (struct slice){(const uint8_t *)text, strlen(text)});
}

static void put_format(struct feeder *feeder, bool is_first)
{
    uint32_t format = data_dir_version(state_directory(feeder->options.state));
    uint8_t bytes[sizeof format];
    store_u32(bytes, format);
    if (is_first || format != feeder->format)
        put_item(&feeder->round.parcel, PARCEL_FORMAT, (struct slice){bytes, sizeof bytes});
    feeder->format = format;
}

static bool pack_parcel(struct feeder *feeder, uint64_t since, struct error *error)
{
    struct state *state = feeder->options.state;
    struct buffer *parcel = &feeder->round.parcel;
    struct buffer changes = {0};
    bool is_exported = state_export(state, since, &changes, error);
    put_format(feeder, since == 0);
    if (is_exported && changes.size > 0)
        put_item(parcel, PARCEL_STATE, buffer_slice(&changes));
    buffer_free(&changes);
    g_autofree char *path = g_build_filename(state_directory(state), COURSES_FILE, NULL);
    char *courses = NULL;
    g_file_get_contents(path, &courses, NULL, NULL);
    if (since == 0 || (courses != NULL && g_strcmp0(courses, feeder->courses) != 0))
        put_text_item(parcel, PARCEL_COURSES, courses != NULL ? courses : "");
    g_free(feeder->courses);
    feeder->courses = courses;
    if (since == 0)
        put_text_item(parcel, PARCEL_CONFIGURATION, feeder->options.configuration);
    return is_exported &&
           (parcel->size <= PARCEL_SIZE_LIMIT ||
            fail(error, ERROR_OPERATOR, "the restart state is over the %d MB that can be mirrored",
                 PARCEL_SIZE_LIMIT >> 20));
}

static void take_round(struct feeder *feeder, uint64_t now, int64_t wall)
{
    struct round *round = &feeder->round;
    uint64_t since = round->serial;
    *round = (struct round){.phase = ROUND_TAKEN,
                            .number = ++feeder->round_count,
                            .serial = state_serial(feeder->options.state),
                            .began = now,
                            .time = wall};
    struct error error;
    if (!pack_parcel(feeder, since, &error))
        give_up(feeder, &error, now);
    for (struct copy *copy = feeder->copies; copy < feeder->copies + feeder->copy_count; copy++) {
        copy->start = queue_report(copy->queue).start;
        uint64_t position = queue_report(copy->queue).durable_position;
        copy->goal = position > copy->sent || copy->phase != COPY_FLOWING ? position : 0;
    }
}

static bool is_round_due(const struct feeder *feeder, uint64_t now)
{
    const struct round *round = &feeder->round;
    return round->phase == ROUND_NONE && (round->serial != state_serial(feeder->options.state) ||
                                          now >= round->began + ROUND_SPAN);
}

static bool is_round_ready(const struct feeder *feeder)
{
    for (struct copy *copy = feeder->copies; copy < feeder->copies + feeder->copy_count; copy++) {
        if (copy->phase != COPY_FLOWING || copy->sent < copy->goal)
            return false;
    }
    return feeder->round.phase == ROUND_TAKEN;
}

static void send_round(struct feeder *feeder)
{
    struct round *round = &feeder->round;
    struct buffer body = {0};
    size_t size = MIN(round->parcel.size - round->parcel_sent, (size_t)PARCEL_PART_SIZE);
    if (size > 0) {
        put_bytes(&body, round->parcel.bytes + round->parcel_sent, size);
        round->parcel_sent += size;
        step_send(feeder->options.lane, STEP_PART, &body);
        return;
    }
    put_u64(&body, round->number);
    put_u64(&body, (uint64_t)round->time);
    for (struct copy *copy = feeder->copies; copy < feeder->copies + feeder->copy_count; copy++) {
        put_u64(&body, MIN(copy->start, copy->sent));
        copy->goal = 0;
    }
    step_send(feeder->options.lane, STEP_ROUND, &body);
    buffer_free(&round->parcel);
    round->phase = ROUND_SENT;
}

/* Each queue has a burst in turn, so that a busy one starves no other. */
static unsigned feed(struct feeder *feeder, uint64_t now, int64_t wall)
{
    struct lane *lane = feeder->options.lane;
    unsigned work = 0;
    if (is_round_due(feeder, now))
        take_round(feeder, now, wall);
    for (; feeder->phase == FEEDER_FEEDING && is_round_ready(feeder) && lane_has_room(lane); work++)
        send_round(feeder);
    for (uint32_t turn = 0; feeder->phase == FEEDER_FEEDING && turn < feeder->copy_count; turn++) {
        struct copy *copy = &feeder->copies[feeder->turn];
        for (; feeder->burst < MIRROR_BURST; feeder->burst++, work++) {
            if (!lane_has_room(lane))
                return work;
            if (!advance_copy(feeder, copy))
                break;
        }
        feeder->burst = 0;
        feeder->turn = (feeder->turn + 1) % feeder->copy_count;
    }
    return work;
}

unsigned feeder_poll(struct feeder *feeder, bool is_awaited, uint64_t now, int64_t wall)
{
    struct lane *lane = feeder->options.lane;
    unsigned work = 0;
    while (work < MIRROR_BURST && hear_replica(feeder, now))
        work++;
    if (feeder->phase == FEEDER_OFFERING && now >= feeder->offer_at && lane_is_open(lane) &&
        lane_has_room(lane))
        send_offer(feeder);
    hold_queues(feeder, is_awaited, now);
    return work + (feeder->phase == FEEDER_FEEDING ? feed(feeder, now, wall) : 0);
}
