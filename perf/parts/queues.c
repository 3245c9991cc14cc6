/* Small messages from one durable queue to another, until both have them all on disk, beside the
 * rate at which LMDB alone takes them. */
#include <inttypes.h>
#include <lmdb.h>

#include "dataplane/base/clock.h"
#include "dataplane/message/log_format.h"
#include "dataplane/runtime/memory.h"
#include "perf/parts/appliance.h"
#include "perf/parts/parts.h"
#include "tests/support/child.h"
#include "tests/support/scratch.h"

enum {
    FULL_COUNT = 2000000,
    QUICK_COUNT = 100000,
    MESSAGE_SIZE = 256,
    FILLING_SIZE = MESSAGE_SIZE - MESSAGE_FRAME_SIZE - LOG_HEADER_SIZE,
    BURST = 32,
    BARE_BATCH = 4000,
    GOAL_PERCENT = 40,
};

struct passage {
    struct appliance *appliance;
    uint64_t count;
    _Atomic uint64_t began;
    uint64_t produced;
    uint64_t consumed;
    uint64_t released;
    uint64_t ended;
    atomic_bool done;
};

/* Message n covers (n - 1, n], and is filled with n's lowest byte. */
static struct message *make_message(uint64_t number)
{
    uint8_t body[LOG_HEADER_SIZE + FILLING_SIZE];
    log_header_write(&(struct log_header){.incarnation = PART_INCARNATION,
                                          .after = number - 1,
                                          .through = number},
                     body);
    memset(body + LOG_HEADER_SIZE, (uint8_t)number, FILLING_SIZE);
    return message_new(MESSAGE_LOG, &(struct slice){body, sizeof body}, 1);
}

static unsigned produce(void *self, uint64_t now)
{
    (void)now;
    struct passage *passage = self;
    struct appender *input = passage->appliance->input;
    unsigned count = 0;
    for (; atomic_load(&passage->began) != 0 && count < BURST &&
           passage->produced < passage->count && appender_has_room(input);
         count++)
        appender_append_log(input, make_message(++passage->produced));
    return count;
}

/* The receiver has checked its checksum. */
static void verify_message(const struct message *message, uint64_t number)
{
    struct log_header header;
    struct error error;
    require(log_header_read(message, &header, &error), &error);
    if (header.through != number || message->size != MESSAGE_SIZE ||
        message->bytes[MESSAGE_SIZE - 1] != (uint8_t)number)
        test_abort("message %" PRIu64 " arrived in place of %" PRIu64, header.through, number);
}

/* Whatever both queues have on disk is let go, as when a target has flushed it. */
static void release(struct passage *passage)
{
    struct appliance *appliance = passage->appliance;
    uint64_t durable = MIN(appender_durable_position(appliance->input),
                           appender_durable_position(queue_appender(appliance->target.queue)));
    uint64_t through = MIN(durable, passage->consumed);
    if (through == passage->released)
        return;
    passage->released = through;
    cursor_release(appliance->output, through);
    receiver_release(appliance->receiver, through);
    if (through < passage->count)
        return;
    passage->ended = clock_now();
    atomic_store(&passage->done, true);
}

static unsigned consume(void *self, uint64_t now)
{
    (void)now;
    struct passage *passage = self;
    unsigned count = 0;
    for (; count < BURST; count++) {
        g_autoptr(message_handle) message = cursor_next(passage->appliance->output);
        if (message == NULL)
            break;
        verify_message(message, ++passage->consumed);
    }
    release(passage);
    return count;
}

/* Nothing tells this node of the other's last commit. */
static void rest_consumer(void *self, uint64_t now, struct rest *rest)
{
    const struct passage *passage = self;
    if (passage->consumed == passage->count)
        rest_no_later_than(rest, now + MILLISECOND);
}

static double time_queues(uint64_t count)
{
    struct passage passage = {.count = count};
    passage.appliance = appliance_new(&(struct appliance_options){
        .producer = {.self = &passage, .poll = produce},
        .consumer = {&passage, consume, rest_consumer},
    });
    appliance_start(passage.appliance);
    atomic_store(&passage.began, clock_now());
    appliance_await(passage.appliance, &passage.done);
    appliance_free(passage.appliance);
    return (double)(passage.ended - passage.began) / (double)SECOND;
}

static void require_lmdb(int code)
{
    if (code != 0)
        test_abort("LMDB: %s", mdb_strerror(code));
}

static void commit_batch(MDB_env *environment, uint64_t first, uint64_t end)
{
    MDB_txn *transaction = NULL;
    MDB_dbi shelf = 0;
    require_lmdb(mdb_txn_begin(environment, NULL, 0, &transaction));
    require_lmdb(mdb_dbi_open(transaction, NULL, 0, &shelf));
    for (uint64_t number = first; number < end; number++) {
        uint8_t key[sizeof number];
        MDB_val value = {.mv_size = MESSAGE_SIZE};
        store_be64(key, number);
        require_lmdb(mdb_put(transaction, shelf, &(MDB_val){sizeof key, key}, &value,
                             MDB_APPEND | MDB_RESERVE));
        memset(value.mv_data, (uint8_t)number, MESSAGE_SIZE);
    }
    require_lmdb(mdb_txn_commit(transaction));
}

static double time_bare(uint64_t count)
{
    const char *folder = scratch_path("bare");
    MDB_env *environment = NULL;
    g_mkdir_with_parents(folder, 0700);
    require_lmdb(mdb_env_create(&environment));
    require_lmdb(mdb_env_set_mapsize(environment, (size_t)4 << 30));
    require_lmdb(mdb_env_open(environment, folder, 0, 0600));
    g_autoptr(GTimer) timer = g_timer_new();
    for (uint64_t first = 0; first < count; first += BARE_BATCH)
        commit_batch(environment, first, MIN(first + BARE_BATCH, count));
    double seconds = g_timer_elapsed(timer, NULL);
    MDB_stat stored;
    require_lmdb(mdb_env_stat(environment, &stored));
    if (stored.ms_entries != count)
        test_abort("LMDB holds %zu messages of %" PRIu64, stored.ms_entries, count);
    mdb_env_close(environment);
    child_check(.arguments = STRINGS("rm", "-rf", folder));
    return seconds;
}

void benchmark_queues(const struct run *run)
{
    static double (*const turns[])(uint64_t) = {time_queues, time_bare};
    uint64_t count = run->quick ? QUICK_COUNT : FULL_COUNT;
    report_progress("queue to queue: %" PRIu64 " messages", count);
    memory_keep_freed();
    struct samples rates[2] = {0};
    for (unsigned turn = 0; turn < 2 * run->rounds; turn++) {
        unsigned whose = (turn + turn / 2) % 2;
        samples_add(&rates[whose], (double)count / turns[whose](count));
    }
    struct figure ours = median_figure(&rates[0], "msg/s", 0);
    struct figure bare = median_figure(&rates[1], "msg/s", 0);
    struct figure share = {.unit = "%", .value = 100 * ours.value / bare.value};
    report_add(run->report, ours, "queue to queue: Tailrace");
    report_add(run->report, bare, "queue to queue: bare LMDB");
    report_add(run->report, with_goal(share, GOAL_OVER, GOAL_PERCENT), "queue to queue: share");
}
