#include "store/mirror/replica.h"

#include <unistd.h>

#include "dataplane/message/log_format.h"
#include "store/lmdb/folder.h"
#include "store/mirror/adoption.h"
#include "store/mirror/steps.h"
#include "store/state/file.h"
#include "store/topology/course.h"

/* A tenure that differs only in its time is saved this often. */
#define SAVE_SPAN (10 * G_TIME_SPAN_SECOND)

enum {
    QUEUE_COUNT_LIMIT = 1024
};

struct copy {
    char *name;
    char *directory;
    struct queue *queue;
    struct cursor *cursor;
    uint64_t goal; /* What the round waits for. */
};

struct replica {
    struct replica_options options;
    struct tenure tenure;
    int64_t saved_time;
    GPtrArray *copies;

    struct lane *lane; /* Of the feeder that it follows, or NULL. */
    uint32_t epoch;
    bool owes_holdings;
    bool has_failed;
    struct copy *selected;
    uint64_t beginnings;
    uint64_t steps;
    struct buffer parcel;
    uint64_t round; /* The number of the one that is not over, or 0. */
    int64_t round_time;
    uint64_t last_round; /* That is over. */
    uint64_t work_told;
    uint64_t round_told;
};

static void free_copy(void *item)
{
    struct copy *copy = item;
    queue_close(copy->queue);
    g_free(copy->name);
    g_free(copy->directory);
    g_free(copy);
}

struct replica *replica_new(const struct replica_options *options)
{
    struct replica *replica = g_new0(struct replica, 1);
    replica->options = *options;
    replica->tenure = options->tenure;
    replica->saved_time = options->tenure.time;
    replica->copies = g_ptr_array_new_with_free_func(free_copy);
    return replica;
}

static bool save_tenure(struct replica *replica, struct tenure tenure, struct error *error)
{
    if (!tenure_save(replica->options.state, &tenure, error))
        return false;
    replica->tenure = tenure;
    replica->saved_time = tenure.time;
    return true;
}

void replica_free(struct replica *replica)
{
    if (replica == NULL)
        return;
    g_ptr_array_unref(replica->copies);
    buffer_free(&replica->parcel);
    g_free(replica);
}

struct tenure replica_tenure(const struct replica *replica)
{
    return replica->tenure;
}

static char *queue_directory(const struct replica *replica, const char *name)
{
    return g_build_filename(state_directory(replica->options.state), QUEUES_FOLDER, name, NULL);
}

static struct copy *find_copy(const struct replica *replica, const char *name)
{
    for (unsigned index = 0; index < replica->copies->len; index++) {
        struct copy *copy = replica->copies->pdata[index];
        if (strcmp(copy->name, name) == 0)
            return copy;
    }
    return NULL;
}

uint64_t replica_position(struct replica *replica, const char *queue)
{
    const struct copy *copy = find_copy(replica, queue);
    if (copy != NULL && copy->queue != NULL)
        return queue_report(copy->queue).durable_position;
    g_autofree char *directory = queue_directory(replica, queue);
    struct error ignored;
    struct queue *stored =
        g_file_test(directory, G_FILE_TEST_IS_DIR)
            ? queue_open(&(struct queue_options){.directory = directory, .subject = queue},
                         &ignored)
            : NULL;
    uint64_t position = stored != NULL ? queue_report(stored).durable_position : 0;
    queue_close(stored);
    return position;
}

/* ---- The feeder's steps ---- */

/* The feeder's queue bounds it, so it needs no quota. */
static bool open_copy(struct replica *replica, struct copy *copy, struct error *error)
{
    const struct replica_options *options = &replica->options;
    g_autofree char *subject =
        g_strconcat(health_subject(options->health), " queue ", copy->name, NULL);
    copy->queue = queue_open(
        &(struct queue_options){copy->directory, subject, UINT64_MAX, options->waker}, error);
    if (copy->queue == NULL)
        return false;
    copy->cursor = queue_disk_cursor(copy->queue, "mirror", NULL);
    copy->goal = 0;
    if (!options->has_no_threads)
        queue_start(copy->queue);
    return true;
}

static bool is_queue_name(const char *name)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-@");
    return length > 0 && length <= NAME_MAX && name[length] == '\0';
}

/* Opening a queue again commits what it had, and discards a unit that was left unfinished. */
static bool take_offer(struct replica *replica, struct lane *lane, struct reader *body,
                       struct error *error)
{
    uint32_t epoch = read_u32(body);
    if (epoch < MAX(replica->tenure.epoch, replica->epoch))
        return true;
    g_ptr_array_set_size(replica->copies, 0);
    buffer_free(&replica->parcel);
    replica->lane = lane;
    replica->epoch = epoch;
    replica->selected = NULL;
    replica->has_failed = false;
    replica->beginnings = replica->round = replica->last_round = replica->round_told = 0;
    while (body->left > 0) {
        const char *name = read_string(body);
        if (!is_queue_name(name) || find_copy(replica, name) != NULL ||
            replica->copies->len == QUEUE_COUNT_LIMIT)
            return step_fail_malformed(error);
        struct copy *copy = g_new0(struct copy, 1);
        copy->name = g_strdup(name);
        copy->directory = queue_directory(replica, name);
        g_ptr_array_add(replica->copies, copy);
        if (!open_copy(replica, copy, error))
            return false;
    }
    replica->owes_holdings = true;
    return true;
}

static bool mark_torn(struct replica *replica, struct error *error)
{
    struct tenure torn = replica->tenure;
    torn.is_whole = false;
    return !replica->tenure.is_whole || save_tenure(replica, torn, error);
}

/* What lies before the feeder's start is needed by nobody. */
static bool begin_copy(struct replica *replica, struct reader *body, struct error *error)
{
    struct copy *copy = replica->selected;
    struct queue_extent extent;
    extent.start = read_u64(body);
    extent.position = read_u64(body);
    struct slice head = read_slice(body, sizeof extent.head);
    if (copy == NULL || !reader_finished(body))
        return step_fail_malformed(error);
    memcpy(extent.head, head.bytes, head.size);
    if (queue_report(copy->queue).position > extent.start && !mark_torn(replica, error))
        return false;
    replica->beginnings++;
    g_clear_pointer(&copy->queue, queue_close);
    return queue_begin_at(copy->directory, &extent, error) && open_copy(replica, copy, error);
}

static bool take_round(struct replica *replica, struct reader *body, struct error *error)
{
    replica->round = read_u64(body);
    replica->round_time = (int64_t)read_u64(body);
    if (body->left != replica->copies->len * sizeof(uint64_t) || replica->round == 0)
        return step_fail_malformed(error);
    for (unsigned index = 0; index < replica->copies->len; index++) {
        struct copy *copy = replica->copies->pdata[index];
        struct queue_report report = queue_report(copy->queue);
        cursor_release(copy->cursor, read_u64(body));
        copy->goal = report.position;
        if (report.durable_position < report.position)
            queue_hurry(copy->queue);
    }
    return true;
}

static bool take_step(struct replica *replica, enum mirror_step step, struct reader *body,
                      struct error *error)
{
    if (step == STEP_BEGIN)
        return begin_copy(replica, body, error);
    if (step == STEP_ROUND)
        return take_round(replica, body, error);
    if (step == STEP_PART && replica->round == 0 &&
        replica->parcel.size + body->left <= PARCEL_SIZE_LIMIT) {
        put_slice(&replica->parcel, read_slice(body, body->left));
        return true;
    }
    uint32_t index = read_u32(body);
    if (step != STEP_SELECT || !reader_finished(body) || index >= replica->copies->len)
        return step_fail_malformed(error);
    replica->selected = replica->copies->pdata[index];
    return true;
}

static bool take_message(struct replica *replica, struct lane *lane, struct message *message,
                         struct error *error)
{
    if (!message_verify(message, error))
        return false;
    struct reader body = reader_of(message_body(message));
    bool is_step = message_kind(message) == MESSAGE_MIRROR;
    enum mirror_step step = read_u8(&body);
    if (is_step && step == STEP_OFFER)
        return take_offer(replica, lane, &body, error);
    if (lane != replica->lane || replica->has_failed)
        return true;
    replica->steps += is_step && step != STEP_SELECT && step != STEP_ROUND;
    if (is_step)
        return take_step(replica, step, &body, error);
    struct log_header header;
    if (!log_header_read(message, &header, error))
        return false;
    if (replica->selected == NULL || header.through > UINT64_MAX / 8 ||
        header.through <= queue_report(replica->selected->queue).position)
        return step_fail_malformed(error);
    appender_append_log(queue_appender(replica->selected->queue), message_retain(message));
    return true;
}

static void give_up(struct replica *replica, const struct error *cause)
{
    health_set(replica->options.health, cause);
    replica->has_failed = true;
}

static bool hear_feeder(struct replica *replica, struct lane *lane)
{
    bool is_followed = lane == replica->lane && !replica->has_failed;
    bool wants = !is_followed || replica->selected == NULL ||
                 appender_has_room(queue_appender(replica->selected->queue));
    g_autoptr(message_handle) message = NULL;
    enum lane_event event = lane_receive(lane, wants ? &message : NULL);
    struct error error;
    if (event == LANE_MESSAGE && !take_message(replica, lane, message, &error))
        give_up(replica, &error);
    else if ((event == LANE_OPENED || event == LANE_CLOSED) && lane == replica->lane)
        replica->lane = NULL;
    return event != LANE_IDLE;
}

/* ---- Ending a round ---- */

/* A new mirror goes down to its node's version, or taking over would migrate the others. */
static bool follow_format(struct state *state, struct slice bytes, struct error *error)
{
    struct reader reader = reader_of(bytes);
    uint32_t version = read_u32(&reader);
    if (!version_range_has(STORE_FORMAT_RANGE, version))
        return step_fail_malformed(error);
    g_autoptr(GPtrArray) names = state_names(state, "", error);
    return names != NULL &&
           ((names->len > 0 && version < data_dir_version(state_directory(state))) ||
            data_dir_set_version(state_directory(state), version, error));
}

static bool unpack_item(struct replica *replica, enum parcel_item kind, struct slice bytes,
                        struct error *error)
{
    struct state *state = replica->options.state;
    if (kind == PARCEL_FORMAT)
        return follow_format(state, bytes, error);
    if (kind == PARCEL_STATE)
        return state_import(state, bytes, error);
    g_autofree char *text = g_strndup((const char *)bytes.bytes, bytes.size);
    if (kind == PARCEL_CONFIGURATION)
        return adoption_save(state_directory(state), replica->options.configuration, text, error);
    g_autofree char *path = g_build_filename(state_directory(state), COURSES_FILE, NULL);
    if (bytes.size == 0)
        unlink(path);
    return kind == PARCEL_COURSES ? bytes.size == 0 || file_replace(path, text, error)
                                  : step_fail_malformed(error);
}

static bool unpack_parcel(struct replica *replica, struct error *error)
{
    for (struct reader parcel = reader_of(buffer_slice(&replica->parcel)); parcel.left > 0;) {
        enum parcel_item kind = read_u8(&parcel);
        struct slice bytes = read_slice(&parcel, read_u32(&parcel));
        if (parcel.failed ? !step_fail_malformed(error) : !unpack_item(replica, kind, bytes, error))
            return false;
    }
    buffer_free(&replica->parcel);
    return true;
}

static bool delete_other_queues(const struct replica *replica, struct error *error)
{
    g_autofree char *parent = queue_directory(replica, NULL);
    g_autoptr(GDir) folders = g_dir_open(parent, 0, NULL);
    for (const char *name = NULL; folders != NULL && (name = g_dir_read_name(folders)) != NULL;) {
        g_autofree char *directory = queue_directory(replica, name);
        if (find_copy(replica, name) == NULL && !folder_delete(directory, error))
            return false;
    }
    return true;
}

static bool end_round(struct replica *replica, struct error *error)
{
    struct tenure next = replica->tenure;
    next.epoch = replica->epoch;
    next.latest = MAX(next.latest, next.epoch);
    next.is_whole = true;
    next.time = replica->round_time;
    bool is_first = replica->last_round == 0;
    if (!unpack_parcel(replica, error) || (is_first && !delete_other_queues(replica, error)))
        return false;
    if ((is_first || !replica->tenure.is_whole || next.time > replica->saved_time + SAVE_SPAN) &&
        !save_tenure(replica, next, error))
        return false;
    replica->tenure = next;
    replica->last_round = replica->round;
    replica->round = 0;
    replica->steps++;
    health_clear(replica->options.health);
    return true;
}

/* What a damaged queue has lost comes again after a new offer. So does a state that was deleted. */
static bool tend(struct replica *replica, struct error *error)
{
    bool is_stored = replica->round != 0;
    for (unsigned index = 0; index < replica->copies->len; index++) {
        const struct copy *copy = replica->copies->pdata[index];
        struct queue_report report = queue_report(copy->queue);
        if (report.damages > 0)
            return mark_torn(replica, error) &&
                   fail(error, ERROR_UNAVAILABLE, "its queue %s was damaged, and is copied again",
                        copy->name);
        if (health_read(queue_health(copy->queue), error))
            health_set(replica->options.health, error);
        is_stored &= report.durable_position >= copy->goal;
    }
    return !is_stored || end_round(replica, error);
}

/* ---- Answering ---- */

static void send_holdings(struct replica *replica)
{
    struct buffer body = {0};
    for (unsigned index = 0; index < replica->copies->len; index++) {
        const struct copy *copy = replica->copies->pdata[index];
        put_u64(&body, queue_report(copy->queue).position);
        put_slice(&body, queue_last_head(copy->queue));
    }
    step_send(replica->lane, STEP_HOLDINGS, &body);
    replica->owes_holdings = false;
}

/* A queue that begins again counts from 0, so the work can come back to what was last told. */
static void send_standing(struct replica *replica)
{
    uint64_t work = replica->steps;
    for (unsigned index = 0; index < replica->copies->len; index++)
        work += queue_report(((struct copy *)replica->copies->pdata[index])->queue).stored;
    if (work == replica->work_told && replica->last_round == replica->round_told)
        return;
    struct buffer body = {0};
    put_u64(&body, replica->last_round);
    put_u64(&body, work);
    put_u64(&body, replica->beginnings);
    for (unsigned index = 0; index < replica->copies->len; index++)
        put_u64(
            &body,
            queue_report(((struct copy *)replica->copies->pdata[index])->queue).durable_position);
    step_send(replica->lane, STEP_STANDING, &body);
    replica->work_told = work;
    replica->round_told = replica->last_round;
}

static void answer(struct replica *replica)
{
    if (replica->lane == NULL || !lane_has_room(replica->lane))
        return;
    if (replica->has_failed)
        step_send(g_steal_pointer(&replica->lane), STEP_AGAIN, &(struct buffer){0});
    else if (replica->owes_holdings)
        send_holdings(replica);
    else
        send_standing(replica);
}

unsigned replica_poll(struct replica *replica, uint64_t now)
{
    const struct replica_options *options = &replica->options;
    unsigned work = 0;
    for (unsigned index = 0; index < options->lanes->len; index++) {
        for (unsigned count = 0;
             count < MIRROR_BURST && hear_feeder(replica, options->lanes->pdata[index]); count++)
            work++;
    }
    bool is_sound = replica->lane != NULL && !replica->has_failed;
    for (unsigned index = 0; is_sound && options->has_no_threads && index < replica->copies->len;
         index++)
        work += queue_work(((struct copy *)replica->copies->pdata[index])->queue, now) <= now;
    struct error error;
    if (is_sound && !tend(replica, &error))
        give_up(replica, &error);
    answer(replica);
    return work;
}
