#include "tests/simulation/program/faults.h"

#include "tests/simulation/program/database.h"
#include "tests/simulation/program/east.h"
#include "tests/simulation/program/history.h"

static struct east_state backed_up_state;

static struct machine *either(struct scene *scene)
{
    return one_in(2) ? &scene->east : &scene->west;
}

/* ---- Those that destroy nothing ---- */

static void crash(struct scene *scene)
{
    either(scene)->disk.steps_left = 1 + span_within(200);
}

static void freeze(struct scene *scene)
{
    struct node *node = either(scene)->node;
    node->frozen = !node->frozen && node->endpoint != NULL;
}

static void partition(struct scene *scene)
{
    struct node *node = either(scene)->node;
    node->mute = !node->mute && node->endpoint != NULL;
}

static void spoil_network(struct scene *scene)
{
    (void)scene;
    world.network->loss = below(20) / 100.0;
    world.network->duplication = below(20) / 100.0;
    world.network->delay = span_within(50 * MILLISECOND);
    world.network->jitter = span_within(20 * MILLISECOND);
}

static void fill_disk(struct scene *scene)
{
    struct disk *disk = &either(scene)->disk;
    disk->full = !disk->full;
}

static void set_limits(struct scene *scene)
{
    struct queue *queue = either(scene)->queue;
    world.quota = 4000 + span_within(1 << 20);
    world.retain = one_in(2) ? span_within(20 * SECOND) : 0;
    if (queue != NULL) {
        queue_set_quota(queue, world.quota);
        queue_set_retain(queue, world.retain);
    }
}

static void pause_link(struct scene *scene)
{
    (void)scene;
    atomic_store(&east_link_paused, !atomic_load(&east_link_paused));
}

static void trouble_database(struct scene *scene)
{
    (void)scene;
    unsigned choice = below(4);
    if (choice == 0)
        database_crash(span_within(SECOND));
    else if (choice == 1)
        database_cut_session();
    else if (choice == 2)
        database_set_latency(span_within(400 * MILLISECOND));
    else
        database_back_up();
}

/* ---- Those that do ---- */

static void spoil_file(struct machine *machine)
{
    unsigned choice = below(4);
    world_note("%s's file is spoilt in way %u", machine->name, choice);
    if (choice == 0)
        disk_write(&machine->disk, NULL);
    else if (choice == 1)
        disk_truncate(&machine->disk);
    else
        disk_flip_bit(&machine->disk);
}

static void lose_data_dir(struct machine *machine)
{
    world_note("east's data_dir is lost");
    disk_write(&machine->disk, NULL);
    east_state = (struct east_state){east_state.incarnation + 1, history_end()};
}

/* The first time it is backed up, and the second time restored. */
static void travel_in_time(struct machine *east)
{
    struct scene *scene = (struct scene *)east;
    if (scene->backup_position == 0) {
        world_note("east is backed up");
        scene->backup_position = history_end().position;
        scene->backup_queue = disk_read(&east->disk);
        backed_up_state = east_state;
    } else if (!scene->went_back && backed_up_state.incarnation == east_state.incarnation) {
        world_note("east is restored");
        scene->went_back = true;
        history_go_back(scene->backup_position);
        disk_write(&east->disk, scene->backup_queue);
        east_state = backed_up_state;
        for (unsigned count = one_in(2) ? below(200) : 0; count > 0; count--)
            history_commit();
    }
}

static void doom(struct machine *machine, void (*aftermath)(struct machine *))
{
    machine->aftermath = aftermath;
    machine->disk.steps_left = 1 + below(20);
}

static void spoil_queue(struct scene *scene)
{
    struct machine *machine = either(scene);
    world.may_mend |= machine == &scene->east;
    if (machine->queue != NULL && one_in(4))
        queue_purge(machine->queue);
    else if (one_in(4))
        disk_truncate(&machine->disk);
    else
        doom(machine, spoil_file);
}

static void lose_source(struct scene *scene)
{
    world.may_mend = true;
    doom(&scene->east, one_in(3) ? lose_data_dir : travel_in_time);
}

static void restore_target(struct scene *scene)
{
    (void)scene;
    world.may_mend = true;
    world.events.restores++;
    database_restore(span_within(SECOND));
}

void faults_inject(struct scene *scene)
{
#define FAULT(name) \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*inject)(struct scene *scene);
    } faults[] = {
        FAULT(crash),
        FAULT(crash),
        FAULT(crash),
        FAULT(freeze),
        FAULT(partition),
        FAULT(spoil_network),
        FAULT(fill_disk),
        FAULT(set_limits),
        FAULT(pause_link),
        FAULT(trouble_database),
        FAULT(trouble_database),
        FAULT(trouble_database),
        /* The harsh ones. */
        FAULT(spoil_queue),
        FAULT(spoil_queue),
        FAULT(lose_source),
        FAULT(lose_source),
        FAULT(restore_target),
    };
#undef FAULT
    enum {
        HARSH_COUNT = 5
    };
    unsigned choice = below(G_N_ELEMENTS(faults) - (scene->harsh ? 0 : HARSH_COUNT));
    world_note("fault: %s", faults[choice].name);
    faults[choice].inject(scene);
}

void faults_end(struct scene *scene)
{
    struct machine *const machines[] = {&scene->east, &scene->west};
    for (size_t index = 0; index < G_N_ELEMENTS(machines); index++) {
        machines[index]->node->frozen = machines[index]->node->mute = false;
        machines[index]->disk.full = false;
    }
    world.network->loss = 0;
    atomic_store(&east_link_paused, false);
    database_set_latency(MILLISECOND);
}
