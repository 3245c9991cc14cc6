/* Seeded faults of every kind against a bank (bank.h), on real servers and disks. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/volume.h"
#include "tests/system/bank.h"

enum {
    DISK_MEGABYTES = 400,
    /* Fewer faults than this between the two measurements say nothing about growth. */
    TELLING_FAULTS = 100,
    HEAP_SLACK_KILOBYTES = 4 << 10,
    DESCRIPTOR_SLACK = 2
};

struct trial {
    struct bank bank;
    const char *disks[2];
    const char *copy;          /* Changes if the tables are loaded again. */
    struct cluster_node *node; /* The next fault's. */
    bool at_source;
};

static unsigned below(struct trial *trial, unsigned limit)
{
    return g_rand_int(trial->bank.random) % limit;
}

static void linger(struct trial *trial, unsigned milliseconds)
{
    g_usleep((gulong)below(trial, milliseconds) * 1000);
}

static const char *queue_name(const struct trial *trial)
{
    return trial->at_source ? "send" : "receive-orders";
}

static const char *queue_file(const struct trial *trial)
{
    return node_queue_file(trial->node, queue_name(trial));
}

/* ---- Faults that a node lives through ---- */

/* Now and then for longer than its link lasts. */
static void freeze_node(struct trial *trial)
{
    child_signal(trial->node->process, SIGSTOP);
    linger(trial, below(trial, 10) == 0 ? 12000 : 1000);
    child_signal(trial->node->process, SIGCONT);
}

static void drop_connections(struct trial *trial)
{
    sql_run(trial->node->database, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                                   " WHERE application_name LIKE 'tailrace %%'");
}

static void kill_server(struct trial *trial)
{
    struct bank *bank = &trial->bank;
    struct server *server = trial->at_source ? bank->source_server : bank->target_server;
    server_kill(server);
    server_start(server);
    if (trial->at_source) {
        child_kill(bank->pgbench);
        bank_start_pgbench(bank);
    }
}

static void fill_disk(struct trial *trial)
{
    const char *disk = trial->disks[!trial->at_source];
    volume_fill(disk);
    PGconn *holder = sql_connect(trial->bank.target);
    /* It makes a backlog, for which the queues have to grow. A deadlock only ends it early. */
    PQclear(PQexec(holder, "BEGIN; LOCK pgbench_history IN SHARE MODE"));
    linger(trial, 3000);
    PQfinish(holder);
    volume_relieve(disk);
}

static void delete_queue_in_use(struct trial *trial)
{
    unlink(queue_file(trial));
}

static void purge_queue(struct trial *trial)
{
    cluster_command(trial->bank.cluster, 0, "-n", trial->node->name, "pause",
                    trial->at_source ? "link" : "apply");
    linger(trial, 500);
    cluster_command(trial->bank.cluster, 0, "queue", "purge", queue_name(trial), "-n",
                    trial->node->name, "--yes");
    cluster_command(trial->bank.cluster, 0, "-n", trial->node->name, "resume");
}

static void truncate_queue(struct trial *trial)
{
    if (truncate(queue_file(trial), below(trial, 30000)) != 0)
        cr_assert_eq(errno, ENOENT);
}

/* ---- Faults between a kill and a start ---- */

static void only_wait(struct trial *trial)
{
    linger(trial, 500);
}

static void delete_queue(struct trial *trial)
{
    child_check(.arguments = STRINGS("rm", "-rf", text_of("%s/queues", trial->node->data_dir)));
}

static void delete_data_dir(struct trial *trial)
{
    child_check(.arguments = STRINGS("rm", "-rf", trial->node->data_dir));
}

static void flip_bit(struct trial *trial)
{
    struct stat file;
    int descriptor = open(queue_file(trial), O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return;
    uint8_t byte = 0;
    cr_assert_eq(fstat(descriptor, &file), 0);
    off_t offset = below(trial, (unsigned)MAX(file.st_size, 1));
    if (pread(descriptor, &byte, 1, offset) == 1)
        cr_assert_eq(pwrite(descriptor, &(uint8_t){byte ^ 4}, 1, offset), 1);
    close(descriptor);
}

/* ---- The run ---- */

static void strike(struct trial *trial, unsigned number, bool may_kill)
{
#define FAULT(name, kills) \
    {                      \
#name, name, kills \
    }
    static const struct {
        const char *name;
        void (*inject)(struct trial *trial);
        bool kills;
    } faults[] = {
        FAULT(freeze_node, false),    FAULT(drop_connections, false),
        FAULT(kill_server, false),    FAULT(fill_disk, false),
        FAULT(purge_queue, false),    FAULT(delete_queue_in_use, false),
        FAULT(truncate_queue, false), FAULT(only_wait, true),
        FAULT(only_wait, true),       FAULT(delete_queue, true),
        FAULT(delete_data_dir, true), FAULT(flip_bit, true),
        FAULT(truncate_queue, true),
    };
#undef FAULT
    unsigned choice;
    do
        choice = below(trial, G_N_ELEMENTS(faults));
    while (faults[choice].kills && !may_kill);
    trial->at_source = below(trial, 2) == 0;
    trial->node = &trial->bank.cluster->nodes[!trial->at_source];
    fprintf(stderr, "fault %u: %s%s at %s\n", number, faults[choice].kills ? "kill and " : "",
            faults[choice].name, trial->node->name);
    if (faults[choice].kills)
        cluster_kill(trial->bank.cluster, trial->node);
    faults[choice].inject(trial);
    if (faults[choice].kills)
        cluster_start(trial->bank.cluster, trial->node);
}

struct usage {
    unsigned long heap_kilobytes;
    unsigned descriptors;
};

static struct usage measure(const struct cluster_node *node)
{
    struct usage usage = {0};
    const char *status = file_text(text_of("/proc/%d/status", child_pid(node->process)));
    usage.heap_kilobytes = strtoul(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10);
    g_autoptr(GDir) open = g_dir_open(text_of("/proc/%d/fd", child_pid(node->process)), 0, NULL);
    while (g_dir_read_name(open) != NULL)
        usage.descriptors++;
    return usage;
}

/* With no load, and apply's further agents dismissed. */
static void measure_at_rest(struct trial *trial, struct usage usages[2])
{
    struct cluster *cluster = trial->bank.cluster;
    child_kill(trial->bank.pgbench);
    cluster_await(cluster, "healthy", "true");
    cluster_wait(cluster);
    cluster_command(cluster, 0, "pause", "apply");
    cluster_command(cluster, 0, "resume");
    g_usleep((gulong)5 * G_USEC_PER_SEC);
    for (unsigned index = 0; index < 2; index++) {
        usages[index] = measure(&cluster->nodes[index]);
        fprintf(stderr, "%s has a heap of %lu kB, and %u descriptors\n", cluster->nodes[index].name,
                usages[index].heap_kilobytes, usages[index].descriptors);
    }
    bank_start_pgbench(&trial->bank);
}

static const char *copy_number(const struct trial *trial)
{
    return sql_value(trial->bank.target,
                     "SELECT string_agg(position::text, ' ' ORDER BY table_name)"
                     " FROM tailrace.tables WHERE contents = 'ours'");
}

static void open_trial(struct trial *trial)
{
    struct bank *bank = &trial->bank;
    bank_open(bank, OVER_SOCKETS, test_seed() % 2 == 0 ? 15 : 18);
    /* So that what the send queue loses can always be captured again. */
    sql_run(bank->source, "ALTER SYSTEM SET wal_keep_size = '256MB'");
    sql_run(bank->source, "SELECT pg_reload_conf()");
    for (unsigned index = 0; index < 2; index++)
        trial->disks[index] = node_give_disk(&bank->cluster->nodes[index], DISK_MEGABYTES);
    cluster_write(bank->cluster);
    cluster_start(bank->cluster, NULL);
    cluster_wait(bank->cluster);
    trial->copy = copy_number(trial);
}

/* The last two fifths kill no node, and must not make either grow. */
static void soak(unsigned faults)
{
    struct trial trial = {0};
    struct usage before[2] = {0};
    struct usage after[2] = {0};
    unsigned last_kill = faults / 5 * 3;
    unsigned warmed_up = last_kill + (faults - last_kill) / 4;
    bool measures = faults - warmed_up >= TELLING_FAULTS;
    open_trial(&trial);
    for (unsigned number = 1; number <= faults; number++) {
        strike(&trial, number, number <= last_kill);
        cluster_await(trial.bank.cluster, "nodes/0/state", "running");
        cluster_await(trial.bank.cluster, "nodes/1/state", "running");
        if (below(&trial, 3) != 0) /* Otherwise the next one meets the recovery from this. */
            bank_await_new_sums(&trial.bank);
        if (measures && number == warmed_up)
            measure_at_rest(&trial, before);
    }
    if (measures)
        measure_at_rest(&trial, after);
    for (unsigned index = 0; measures && index < 2; index++) {
        cr_assert_leq(after[index].heap_kilobytes,
                      before[index].heap_kilobytes + HEAP_SLACK_KILOBYTES);
        cr_assert_leq(after[index].descriptors, before[index].descriptors + DESCRIPTOR_SLACK);
    }
    cluster_await(trial.bank.cluster, "healthy", "true");
    cr_assert_str_eq(copy_number(&trial), trial.copy, "a reload has hidden what was lost");
    bank_close(&trial.bank, faults);
}

/* tests/soak asks for more. */
Test(soak, faults_of_every_kind_lose_double_and_tear_nothing)
{
    const char *asked = g_getenv("TAILRACE_TEST_FAULTS");
    unsigned usual = test_full() ? 60 : test_light() ? 8 : 15;
    soak(asked != NULL ? (unsigned)strtoul(asked, NULL, 10) : usual);
}
