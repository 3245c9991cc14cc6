/* The officer's thread of ctl/ha/instance.c, as a fiber. It also runs `promote`, which takes the
 * same lock there. */
#include "tests/simulation/mirrors/scene.h"

#define OFFICER_PAUSE (400 * MILLISECOND)
#define VIGIL_PAUSE (100 * MILLISECOND)
#define LISTENING_SPAN SECOND

void officer_block(struct instance *instance, uint64_t span)
{
    struct process *process = &instance->process;
    process->officer_due = world_now() + span;
    if (!process->is_dead)
        fiber_yield(process->officer);
}

static void find_role(struct instance *instance)
{
    struct process *process = &instance->process;
    struct office *office = &process->office;
    struct tenure *tenure = &office->tenure;
    struct charter charter = {0};
    struct error error;
    *office = (struct office){.registry = scene.has_etcd ? &instance->registry : NULL,
                              .state = process->state,
                              .self = instance->index,
                              .synchronous = scene.synchronous};
    if (!tenure_load(office->state, tenure, &error))
        world_fail("%s", error.text);
    if (tenure->is_active && office->registry != NULL)
        office->registry->operations->read(office->registry, &charter, &office->problem);
    if (process->is_dead)
        return;
    tenure->is_active &= charter.epoch <= tenure->epoch;
    g_strlcpy(tenure->instance, instance->name, sizeof tenure->instance);
    process->tenure = *tenure;
    process->is_active = tenure->is_active;
    office_open(office);
    if (!tenure->is_active && !tenure_save(office->state, tenure, &error))
        world_fail("%s", error.text);
    process_attach(instance);
}

static void refresh_tenure(struct process *process)
{
    uint32_t latest = process->office.tenure.latest;
    process->office.tenure = process->tenure;
    process->office.tenure.latest = MAX(latest, process->tenure.latest);
}

static bool watch(struct instance *instance, const struct sibling *siblings)
{
    struct process *process = &instance->process;
    unsigned heard = 1;
    bool knows_of_data = false;
    refresh_tenure(process);
    uint32_t previous = process->tenure.epoch;
    process->is_heir = false;
    for (const struct sibling *sibling = siblings; sibling < siblings + scene.count; sibling++) {
        heard += sibling->is_heard;
        knows_of_data |= sibling->epoch != 0;
        process->is_heir |= sibling->is_heard && sibling->hands_over && sibling->epoch == previous;
    }
    bool resumes = scene.charter.epoch > previous && scene.charter.active == instance->index;
    bool has_listened = heard == scene.count || world_now() >= process->born + LISTENING_SPAN;
    if (!office_watch(&process->office, siblings, has_listened, wall_of(instance)))
        return false;
    world.events.resumed_takeovers += resumes;
    bool is_chartered = scene.charter.epoch == process->office.tenure.epoch;
    promises_note_takeover(instance, previous,
                           previous == 0 && !knows_of_data ? ORIGIN_FIRST
                           : is_chartered                  ? scene.charter_origin
                           : process->is_heir              ? ORIGIN_HANDOVER
                                                           : ORIGIN_ITSELF);
    return true;
}

static bool promote(struct instance *instance)
{
    struct process *process = &instance->process;
    refresh_tenure(process);
    uint32_t previous = process->tenure.epoch;
    process->is_promoted = true;
    bool is_seized = office_seize(&process->office, process->is_forced, wall_of(instance));
    process->is_promoted = process->is_to_be_promoted = false;
    if (is_seized)
        promises_note_takeover(instance, previous, ORIGIN_PROMOTION);
    return is_seized;
}

/* Returns whether the instance has a new role. */
static bool step(struct instance *instance, uint64_t *pause)
{
    struct process *process = &instance->process;
    struct sibling siblings[INSTANCE_LIMIT];
    greetings_sum_up(process, siblings);
    process->office.heir = process->heir;
    bool is_calm = process->is_active && process->heir == 0;
    for (unsigned index = 0; index < scene.count; index++)
        is_calm |= siblings[index].is_heard && siblings[index].is_active;
    *pause = is_calm ? OFFICER_PAUSE : VIGIL_PAUSE;
    if (process->is_active)
        return office_serve(&process->office, siblings, process->successor);
    return process->is_to_be_promoted ? promote(instance) : watch(instance, siblings);
}

void officer_run(void *argument)
{
    struct instance *instance = argument;
    struct process *process = &instance->process;
    if (!process->is_dead)
        find_role(instance);
    for (uint64_t pause = 0; !process->is_dead;) {
        process->has_news = false;
        if (step(instance, &pause)) {
            world.events.replacements += process->is_active;
            process->stops_at = world_now() + span_within(50 * MILLISECOND);
            faults_ambush(instance);
            return;
        }
        process->is_officer_idle = true;
        officer_block(instance, pause);
        process->is_officer_idle = false;
    }
}
