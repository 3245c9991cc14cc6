/* An instance's process, as ctl/cli/run.c and ctl/ha/instance.c run it: a new role is saved as the
 * process stops, and taken as it starts again. */
#include <ftw.h>
#include <stdio.h>

#include "tests/simulation/mirrors/scene.h"

static const char configuration[] = "[cluster]\n";

static bool have_reached(void *context, uint64_t serial)
{
    const struct process *process = context;
    for (unsigned index = 0; index < scene.count; index++) {
        if ((atomic_load(&process->office.awaited) & 1U << index) != 0 &&
            counter_read(&feeder_counters(process->contacts[index].feeder)->serial) < serial)
            return false;
    }
    return true;
}

static void attach_feeders(struct instance *instance)
{
    struct process *process = &instance->process;
    g_autoptr(GHashTable) queues = g_hash_table_new(g_str_hash, g_str_equal);
    streams_open(instance);
    promises_check_start(instance);
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++)
        g_hash_table_insert(queues, (char *)queue_names[kind], process->streams[kind].queue);
    for (struct instance *mirror = scene.instances; mirror < scene_end(); mirror++) {
        struct contact *contact = &process->contacts[mirror->index];
        if (mirror != instance)
            contact->feeder = feeder_new(
                &(struct feeder_options){mirror->name, process->tenure.epoch, process->state,
                                         queues, configuration, contact->lanes[MIRROR_LANE], NULL,
                                         process->health},
                world_now());
    }
    state_set_mirrors(process->state, (struct state_mirrors){have_reached, process, NULL});
}

void process_attach(struct instance *instance)
{
    struct process *process = &instance->process;
    world_note("%s starts as %s of epoch %u%s", instance->name,
               process->is_active ? "the active one" : "a mirror", process->tenure.epoch,
               process->tenure.is_whole ? "" : ", torn");
    for (unsigned index = 0; index < scene.count; index++) {
        if (index == instance->index)
            continue;
        for (unsigned lane = 0; lane < LANE_COUNT; lane++)
            process->contacts[index].lanes[lane] = lane_new("sibling");
        g_ptr_array_add(process->lanes, process->contacts[index].lanes[MIRROR_LANE]);
    }
    if (process->is_active)
        attach_feeders(instance);
    else
        process->replica =
            replica_new(&(struct replica_options){process->state, process->tenure, configuration,
                                                  process->lanes, NULL, process->health, true});
    process->born = world_now();
    process->is_running = true;
}

static void start(struct instance *instance)
{
    struct process *process = &instance->process;
    struct error error;
    if ((process->state = state_open(instance->folder, &error)) == NULL)
        world_fail("%s", error.text);
    process->health = health_new("mirror", instance->name);
    process->lanes = g_ptr_array_new();
    process->officer = fiber_new(officer_run, instance);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void instance_destroy_folder(const struct instance *instance)
{
    nftw(instance->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void process_bury(struct instance *instance)
{
    struct process *process = &instance->process;
    if (process->state == NULL)
        return;
    process->is_dead = true;
    fiber_finish(process->officer);
    replica_free(process->replica);
    for (struct contact *each = process->contacts; each < process->contacts + scene.count; each++) {
        g_clear_pointer(&each->feeder, feeder_free);
        for (unsigned lane = 0; lane < LANE_COUNT; lane++)
            lane_free(each->lanes[lane]);
    }
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++)
        queue_close(process->streams[kind].queue);
    g_ptr_array_unref(process->lanes);
    health_free(process->health);
    state_close(process->state);
    if (process->told != 0)
        promises_note_failed_handover(instance);
    memset(process, 0, sizeof *process);
    instance->frozen_until = 0;
}

static void die(struct instance *instance)
{
    world_note("%s dies%s", instance->name, instance->loses_folder ? ", with its data_dir" : "");
    world.events.kills++;
    world.events.unsaved_roles += instance->process.stops_at != 0;
    world.events.destroyed_folders += instance->loses_folder;
    process_bury(instance);
    if (instance->loses_folder)
        instance_destroy_folder(instance);
    instance->loses_folder = false;
    uint64_t absence = one_in(2) ? below(7000) * MILLISECOND : span_within(SECOND);
    instance->starts_at = world_now() + (scene.is_stormy ? absence : 0);
}

static void stop(struct instance *instance)
{
    struct process *process = &instance->process;
    struct error error;
    if (!tenure_save(process->state, &process->office.tenure, &error)) {
        process->is_dead = true;
        return;
    }
    process->told = 0;
    process_bury(instance);
    instance->starts_at = world_now() + span_within(200 * MILLISECOND);
}

/* As instance_hand_over in ctl/ha/orders.c. */
static void tend_handover(struct instance *instance)
{
    struct process *process = &instance->process;
    if (process->heir == 0 || process->stops_at != 0)
        return;
    if (world_now() >= process->handover_ends) {
        world_note("%s gives up its handover", instance->name);
        promises_note_failed_handover(instance);
        process->heir = 0;
    }
    process->told = process->office.fresh & process->office.heir & process->heir;
}

static void serve(struct instance *instance)
{
    struct process *process = &instance->process;
    streams_poll(process);
    keeper_poll(instance);
    tend_handover(instance);
    for (unsigned index = 0; index < scene.count; index++) {
        if (index != instance->index && !one_in(4))
            feeder_poll(process->contacts[index].feeder,
                        (atomic_load(&process->office.awaited) & 1U << index) != 0, world_now(),
                        wall_of(instance));
    }
}

static void keep_copy(struct instance *instance)
{
    struct process *process = &instance->process;
    bool was_whole = process->tenure.is_whole;
    for (unsigned turns = below(4); turns > 0; turns--)
        replica_poll(process->replica, world_now());
    process->tenure = replica_tenure(process->replica);
    if (was_whole && !process->tenure.is_whole) {
        world_note("%s is torn", instance->name);
        world.events.torn_copies++;
    }
    if (process->serial_seen != state_serial(process->state))
        promises_check_copy(instance);
    process->serial_seen = state_serial(process->state);
}

static void run(struct instance *instance)
{
    struct process *process = &instance->process;
    if (world_now() >= process->officer_due || (process->is_officer_idle && process->has_news))
        fiber_resume(process->officer);
    if (!is_awake(instance) || process->is_dead)
        return;
    greetings_exchange(instance);
    if (process->is_active)
        serve(instance);
    else if (process->stops_at == 0) /* The copy stays as it is from the decision to take over. */
        keep_copy(instance);
    if (process->stops_at != 0 && world_now() >= process->stops_at)
        stop(instance);
}

void process_tend(struct instance *instance)
{
    struct process *process = &instance->process;
    scene.current = instance;
    if (process->state == NULL && world_now() >= instance->starts_at)
        start(instance);
    if (process->state != NULL && !process->is_dead && world_now() >= instance->frozen_until)
        run(instance);
    if (process->is_dead)
        die(instance);
    scene.current = NULL;
}
