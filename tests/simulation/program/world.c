#include <inttypes.h>

#include "tests/simulation/program/database.h"
#include "tests/simulation/program/east.h"
#include "tests/simulation/program/faults.h"
#include "tests/simulation/program/history.h"
#include "tests/simulation/program/west.h"

#define STORM_SPAN (6 * SECOND)
#define RECOVERY_PATIENCE (300 * SECOND)

static void step(struct scene *scene, uint64_t limit)
{
    database_run();
    limit = MIN(limit, machine_tend(&scene->east));
    limit = MIN(limit, machine_tend(&scene->west));
    simulation_step(world.network, MIN(limit, database_next_event()));
}

/* Whether its time has come. If so, draws the next. */
static bool is_due(uint64_t *time, uint64_t longest)
{
    if (world_now() < *time)
        return false;
    *time = world_now() + span_within(longest);
    return true;
}

static void storm(struct scene *scene)
{
    uint64_t end = world_now() + STORM_SPAN;
    uint64_t fault_span = (1 + below(4)) * SECOND;
    uint64_t next_commit = 0;
    uint64_t next_user = one_in(2) ? 0 : NEVER;
    uint64_t next_fault = world_now() + span_within(fault_span);
    while (world_now() < end) {
        if (is_due(&next_commit, 600 * MILLISECOND)) {
            for (unsigned count = one_in(8) ? below(12) : 1; count > 0; count--)
                one_in(10) ? history_commit_empty() : history_commit();
        }
        if (is_due(&next_user, 3 * SECOND))
            database_add_user();
        if (is_due(&next_fault, fault_span))
            faults_inject(scene);
        step(scene, MIN(MIN(next_commit, next_user), MIN(next_fault, end)));
    }
}

static bool has_problem(const struct machine *machine, struct error *problem)
{
    return machine->queue != NULL && health_read(machine->health, problem);
}

/* A source that went back must stop, unless the target had nothing that it has lost. */
static bool has_settled(const struct scene *scene)
{
    struct error problem;
    if (has_problem(&scene->west, &problem))
        world_fail("the receiver has stopped: %s", problem.text);
    if (has_problem(&scene->east, &problem)) {
        if (!scene->went_back || strstr(problem.text, "went back in time") == NULL)
            world_fail("the sender has stopped: %s", problem.text);
        world.events.forks_found++;
        return true;
    }
    struct anchor applied = database_progress().anchor;
    return applied.position == history_end().position && history_has(applied) &&
           database_contents() == history_contents() && scene->east.queue != NULL &&
           queue_report(scene->east.queue).messages == 0;
}

void world_run(const char *folder)
{
    struct scene scene = {0};
    world.network = simulation_new(world.seed);
    world.trace = world.seed;
    world.may_mend = false;
    world.delay = one_in(10) ? span_within(2 * SECOND) : 0;
    world.quota = one_in(3) ? 4000 + span_within(1 << 18) : UINT64_MAX;
    world.retain = one_in(3) ? span_within(60 * SECOND) : 0;
    scene.harsh = one_in(2);
    history_open();
    east_state = (struct east_state){1, history_end()};
    database_open((struct progress_row){.incarnation = 1, .anchor = history_end()});
    database_set_latency(span_within(400 * MILLISECOND));
    machine_init(&scene.east, 0, &east_duties, folder);
    machine_init(&scene.west, 1, &west_duties, folder);

    storm(&scene);
    world_note("the faults end");
    faults_end(&scene);
    history_commit();
    for (uint64_t limit = world_now() + RECOVERY_PATIENCE; !has_settled(&scene);) {
        if (world_now() >= limit)
            world_fail("the target stays at %" PRIu64 " of %" PRIu64
                       ", or the send queue does not empty",
                       database_progress().anchor.position, history_end().position);
        step(&scene, limit);
    }

    machine_clear(&scene.east);
    machine_clear(&scene.west);
    database_close();
    history_close();
    g_clear_pointer(&scene.backup_queue, g_bytes_unref);
    g_clear_pointer(&world.network, simulation_free);
}
