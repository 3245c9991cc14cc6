#include "tests/simulation/program/machine.h"

void machine_init(struct machine *machine, unsigned index, const struct duties *duties,
                  const char *folder)
{
    *machine = (struct machine){.name = index == 0 ? "east" : "west",
                                .node = &world.network->nodes[index],
                                .duties = duties,
                                .disk_latency = span_within(300 * MILLISECOND)};
    disk_init(&machine->disk, folder, machine->name);
}

/* The queue's thread, which a slow disk holds up. */
static unsigned work_on_queue(struct machine *machine, uint64_t now)
{
    if (now < machine->disk_busy_until)
        return 0;
    struct queue_report before = queue_report(machine->queue);
    machine->queue_due = queue_work(machine->queue, now);
    struct queue_report after = queue_report(machine->queue);
    if (after.durable_position != before.durable_position)
        machine->disk_busy_until = now + span_within(machine->disk_latency);
    world.events.full_queues += after.full && !machine->was_full;
    machine->was_full = after.full;
    return machine->queue_due <= now;
}

static unsigned poll_machine(void *self, uint64_t now)
{
    struct machine *machine = self;
    struct disk *disk = &machine->disk;
    disk_enter(disk);
    unsigned work = disk->dead ? 0 : work_on_queue(machine, now);
    work += disk->dead ? 0 : machine->duties->poll(now);
    disk_enter(NULL);
    if (work > 0)
        disk_step(disk);
    machine->node->mute |= disk->dead;
    return disk->dead ? 0 : work;
}

static void rest_machine(void *self, uint64_t now, struct rest *rest)
{
    struct machine *machine = self;
    rest_no_later_than(rest, machine->disk_busy_until > now ? machine->disk_busy_until
                                                            : machine->queue_due);
    if (machine->disk.dead)
        rest_no_later_than(rest, now);
    else
        machine->duties->rest(now, rest);
}

static void start(struct machine *machine)
{
    struct error error;
    disk_enter(&machine->disk);
    machine->queue = queue_open(
        &(struct queue_options){machine->disk.folder, machine->name, world.quota, NULL}, &error);
    disk_enter(NULL);
    if (machine->queue == NULL) {
        if (!machine->disk.full && !machine->disk.dead)
            world_fail("%s cannot start: %s", machine->name, error.text);
        machine->disk.dead = false;
        machine->starts_at = world_now() + 200 * MILLISECOND;
        return;
    }
    world_note("%s starts", machine->name);
    bool is_east = machine->node == world.network->nodes;
    simulation_start(world.network, is_east ? 0 : 1, is_east ? EAST : WEST);
    machine->node->user = (struct stage){machine, poll_machine, rest_machine};
    machine->health = health_new("test", machine->name);
    machine->queue_due = machine->disk_busy_until = 0;
    queue_set_retain(machine->queue, world.retain);
    machine->duties->start(machine);
}

static void stop(struct machine *machine)
{
    node_kill(machine->node);
    machine->duties->stop();
    world.events.damages += queue_report(machine->queue).damages;
    g_clear_pointer(&machine->queue, queue_close);
    health_free(machine->health);
}

uint64_t machine_tend(struct machine *machine)
{
    if (machine->queue != NULL && machine->disk.dead) {
        world_note("%s dies", machine->name);
        world.events.crashes++;
        stop(machine);
        if (one_in(2))
            disk_lose_power(&machine->disk);
        if (machine->aftermath != NULL)
            machine->aftermath(machine);
        machine->aftermath = NULL;
        machine->disk.dead = false;
        machine->disk.steps_left = one_in(8) ? 1 + below(20) : 0;
        machine->starts_at = world_now() + span_within(2 * SECOND);
    }
    if (machine->queue == NULL && world_now() >= machine->starts_at)
        start(machine);
    return machine->queue == NULL ? machine->starts_at : NEVER;
}

void machine_clear(struct machine *machine)
{
    if (machine->queue != NULL)
        stop(machine);
    disk_clear(&machine->disk);
}
