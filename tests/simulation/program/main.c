/* `simulate` and `simulate_mirrors`: run seeds of a deterministic simulation (world.h), each worker
 * in a process of its own, so that the seed is named however it fails. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/simulation/program/world.h"

enum {
    JOB_LIMIT = 64,
    /* With this many seeds, every kind of event must have happened. */
    TELLING_COUNT = 200,
    SEED_PATIENCE_SECONDS = 120
};

struct plan {
    int first;
    int count;
    int jobs;
};

/* In memory that it shares with the parent. */
struct worker {
    pid_t process;
    uint32_t seed;
    uint64_t trace;
    struct events events;
};

static void work(const struct plan *plan, int job, const char *parent, struct worker *worker)
{
    g_autofree char *folder = g_strdup_printf("%s/%d", parent, job);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int index = job; index < plan->count; index += plan->jobs) {
        worker->seed = world.seed = (uint32_t)plan->first + (uint32_t)index;
        alarm(SEED_PATIENCE_SECONDS);
        world_run(folder);
        worker->trace += world.trace;
    }
    worker->events = world.events;
}

static bool await_workers(const struct plan *plan, struct worker *workers, const char *program)
{
    bool passed = true;
    for (int left = plan->jobs; left > 0; left--) {
        int status = 0;
        pid_t ended = wait(&status);
        for (struct worker *worker = workers; worker < workers + plan->jobs; worker++) {
            if (worker->process == ended && status != 0 && passed)
                fprintf(stderr, "Seed %u failed. To replay it: %s --seed %u --seeds 1 --verbose\n",
                        worker->seed, program, worker->seed);
            if (worker->process == ended)
                worker->process = 0;
            else if (status != 0 && worker->process != 0)
                kill(worker->process, SIGKILL);
        }
        passed &= status == 0;
    }
    return passed;
}

static bool report_event(const char *name, size_t offset, const struct plan *plan,
                         const struct worker *workers)
{
    uint64_t sum = 0;
    for (int job = 0; job < plan->jobs; job++)
        sum += *(const uint64_t *)(const void *)((const char *)&workers[job].events + offset);
    printf("%12" PRIu64 " %s\n", sum, name);
    return sum > 0 || plan->count < TELLING_COUNT;
}

static bool report(const struct plan *plan, const struct worker *workers)
{
    bool telling = true;
    uint64_t trace = 0;
#define REPORT(name) telling &= report_event(#name, offsetof(struct events, name), plan, workers);
    WORLD_EVENTS(REPORT)
#undef REPORT
    for (int job = 0; job < plan->jobs; job++)
        trace += workers[job].trace;
    printf("%d seeds from %d kept every promise, with the trace %016" PRIx64 "%s\n", plan->count,
           plan->first, trace, telling ? "" : ", but some kind of event never happened");
    return telling;
}

static bool parse(int count, char **words, struct plan *plan)
{
    gboolean verbose = FALSE;
    const GOptionEntry entries[] = {
        {"seed", 0, 0, G_OPTION_ARG_INT, &plan->first, "The first seed (1)", "N"},
        {"seeds", 0, 0, G_OPTION_ARG_INT, &plan->count, "How many (1000)", "N"},
        {"jobs", 0, 0, G_OPTION_ARG_INT, &plan->jobs, "Processes (one for each core)", "N"},
        {"verbose", 0, 0, G_OPTION_ARG_NONE, &verbose, "Print what happens", NULL},
        {NULL, 0, 0, 0, NULL, NULL, NULL},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("- simulate Tailrace under faults");
    g_option_context_add_main_entries(context, entries, NULL);
    bool parsed = g_option_context_parse(context, &count, &words, NULL);
    world.verbose = verbose;
    return parsed && count == 1 && plan->count > 0 && plan->jobs > 0 && plan->jobs <= JOB_LIMIT;
}

int main(int count, char **words)
{
    struct plan plan = {1, 1000, (int)MIN(g_get_num_processors(), JOB_LIMIT)};
    if (!parse(count, words, &plan)) {
        fprintf(stderr, "%s: wrong arguments; see --help\n", words[0]);
        return 2;
    }
    char folder[] = "/dev/shm/tailrace-simulation-XXXXXX";
    struct worker *workers = mmap(NULL, JOB_LIMIT * sizeof *workers, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (workers == MAP_FAILED || mkdtemp(folder) == NULL)
        g_error("cannot make a folder in /dev/shm");
    for (int job = 0; job < plan.jobs; job++) {
        pid_t process = fork();
        if (process == 0) {
            work(&plan, job, folder, &workers[job]);
            return EXIT_SUCCESS;
        }
        if (process < 0)
            g_error("cannot start a worker");
        workers[job].process = process;
    }
    bool passed = await_workers(&plan, workers, words[0]) && report(&plan, workers);
    g_spawn_sync(NULL, (char *[]){"rm", "-r", folder, NULL}, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL,
                 NULL, NULL, NULL, NULL);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
