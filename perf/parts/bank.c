#include "perf/parts/bank.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "perf/parts/allocations.h"
#include "perf/parts/parts.h"
#include "tests/support/scratch.h"
#include "tests/support/sql.h"

static bool has_room(struct appender *appender)
{
    (void)appender;
    return true;
}

static void append(struct appender *appender, struct message *message, struct log_mark mark)
{
    struct bank *bank = (struct bank *)appender;
    g_ptr_array_add(bank->messages, message);
    if (mark.last)
        counter_set(&bank->position, mark.through);
}

static uint64_t position(const struct appender *appender)
{
    return counter_read(&((const struct bank *)appender)->position);
}

static uint64_t flush(const struct bank *bank)
{
    const char *address = bank->database.connection_string;
    sql_run(address, "SELECT pg_logical_emit_message(true, 'flush', '')");
    return lsn_parse(sql_value(address, "SELECT pg_current_wal_flush_lsn()"));
}

static void prepare_capture(struct bank *bank)
{
    static const struct appender_operations operations = {has_room, append, position, position,
                                                          NULL};
    struct error error;
    bank->appender.operations = &operations;
    bank->messages = g_ptr_array_new_with_free_func(message_release);
    bank->plan = (struct log_plan){.source = LOG_SOURCE_FILES, .slot = "capture"};
    bank->database.state = state_open(scratch_path("capture%p", (void *)bank->server), &error);
    require(bank->database.state != NULL, &error);
    bank->selection = selection_new("public.*", NULL, &error);
    require(bank->selection != NULL, &error);
    bank->options = (struct capture_options){
        .cluster = "bench",
        .database = &bank->database,
        .plan = &bank->plan,
        .incarnation = PART_INCARNATION,
        .selections = (const struct selection *const *)&bank->selection,
        .selection_count = 1,
        .memory_limit = CAPTURE_USUAL_MEMORY,
        .queue = &bank->appender,
    };
}

struct bank *bank_new(int version, unsigned transactions)
{
    struct bank *bank = g_new0(struct bank, 1);
    bank->server = server_new(.version = version,
                              .settings = STRINGS("shared_buffers = 512MB", "max_wal_size = 16GB",
                                                  "checkpoint_timeout = 1h", "autovacuum = off"));
    const char *address = server_connection_string(bank->server, "postgres");
    bank->database = (struct database){.node = "east", .connection_string = address};
    tpcb_workload.create(bank->server, address);
    tpcb_workload.fill(bank->server, address, transactions);
    sql_run(address, "SELECT pg_create_physical_replication_slot('capture', true)");
    prepare_capture(bank);
    bank_capture(bank, flush(bank));
    return bank;
}

void bank_free(struct bank *bank)
{
    server_discard(bank->server);
    state_close(bank->database.state);
    selection_free(bank->selection);
    g_ptr_array_unref(bank->messages);
    g_free(bank);
}

uint64_t bank_write(struct bank *bank, unsigned transactions)
{
    tpcb_workload.write(bank->database.connection_string, transactions);
    return flush(bank);
}

/* A stage beside capture's, which notes the moment that it reaches the end. */
struct finish {
    const struct capture_counters *counters;
    uint64_t end;
    uint64_t began;
    struct capture_cost cost;
    atomic_bool reached;
};

static unsigned poll_finish(void *self, uint64_t now)
{
    (void)now;
    struct finish *finish = self;
    if (atomic_load(&finish->reached) || counter_read(&finish->counters->read) < finish->end)
        return 0;
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    finish->cost = (struct capture_cost){(double)(clock_now() - finish->began) / (double)SECOND,
                                         (double)used.tv_sec + (double)used.tv_nsec / 1e9,
                                         allocations_of_thread()};
    atomic_store(&finish->reached, true);
    return 0;
}

static void await_finish(struct finish *finish, struct capture *capture)
{
    while (!atomic_load(&finish->reached)) {
        struct error problem;
        health_read(capture_health(capture), &problem);
        require(problem.kind != ERROR_OPERATOR, &problem);
        if (clock_now() - finish->began > TEST_PATIENCE_SECONDS * SECOND)
            test_abort("capture never reached the end of the backlog");
        halt_pause(NULL, 5 * MILLISECOND);
    }
}

struct capture_cost bank_capture(struct bank *bank, uint64_t end)
{
    struct error error;
    struct halt *halt = halt_new();
    struct runner *runner = runner_new("capture", RUNNER_UNPINNED);
    bank->database.halt = halt;
    bank->options.waker = runner_waker(runner);
    struct capture *capture = capture_new(&bank->options);
    struct finish finish = {capture_counters(capture), end, .began = clock_now()};
    runner_add(runner, capture_stage(capture));
    runner_add(runner, (struct stage){.self = &finish, .poll = poll_finish});
    require(runner_start(runner, &error), &error);
    capture_start(capture);
    await_finish(&finish, capture);

    halt_raise(halt);
    runner_stop(runner);
    capture_free(capture);
    runner_free(runner);
    halt_free(halt);
    bank->database.halt = NULL;
    bank->options.waker = NULL;
    for (unsigned index = 0; index < bank->messages->len; index++)
        tally_message(&bank->captured, bank->messages->pdata[index]);
    g_ptr_array_set_size(bank->messages, 0);
    tally_verify("capture", bank->captured, tally_of_database(bank->database.connection_string));
    return finish.cost;
}
