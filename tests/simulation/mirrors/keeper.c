/* Capture's keeper, and the source's slots: one for each epoch, as in capture/slot.c. */
#include <inttypes.h>

#include "store/state/file.h"
#include "store/topology/course.h"
#include "tests/simulation/mirrors/scene.h"

struct slot {
    uint32_t epoch;
    uint64_t position;
};

static GArray *slots; /* By rising epoch, and never empty. */

static struct slot *slot_at(unsigned index)
{
    return &g_array_index(slots, struct slot, index);
}

void slots_open(void)
{
    slots = g_array_new(FALSE, TRUE, sizeof(struct slot));
    g_array_set_size(slots, 1);
}

void slots_close(void)
{
    g_array_unref(slots);
}

uint64_t slots_position(void)
{
    return slot_at(slots->len - 1)->position;
}

uint64_t checkpoint_of(struct state *state)
{
    g_autofree char *text = NULL;
    struct error error;
    if (!state_get_text(state, "checkpoint", &text, &error))
        world_fail("%s", error.text);
    return text != NULL ? g_ascii_strtoull(text, NULL, 10) : 0;
}

/* The copy and the drop are separate statements, and the earlier slot can move between them. */
static void succeed(struct instance *instance)
{
    struct process *process = &instance->process;
    struct slot latest = *slot_at(slots->len - 1);
    if (latest.epoch > process->tenure.epoch) {
        process->successor = latest.epoch;
        process->has_slot = false;
        return;
    }
    if (!process->has_slot)
        promises_check_slot(instance, latest.epoch, latest.position);
    if (latest.epoch < process->tenure.epoch) {
        latest.epoch = process->tenure.epoch;
        g_array_append_val(slots, latest);
        return;
    }
    g_array_remove_range(slots, 0, slots->len - 1);
    process->has_slot = true;
}

static void move_slot(struct instance *instance)
{
    struct process *process = &instance->process;
    for (unsigned index = 0; index < slots->len; index++) {
        struct slot *slot = slot_at(index);
        if (slot->epoch != process->tenure.epoch || slot->position >= process->allowed)
            continue;
        world_note("%s moves its slot to %" PRIu64, instance->name, process->allowed);
        promises_check_move(instance, process->allowed);
        slot->position = process->allowed;
        world.events.slot_moves++;
    }
}

static void save_checkpoint(struct process *process)
{
    uint64_t position = queue_report(process->streams[SEND_QUEUE].queue).durable_position;
    g_autofree char *text = g_strdup_printf("%" PRIu64, position);
    struct error ignored; /* It is tried again. */
    if (position <= process->checkpoint ||
        !state_put_text(process->state, "checkpoint", text, &ignored))
        return;
    process->checkpoint = position;
    promises_note_state(process->state);
}

/* The slot moves a turn after that was allowed, since anything can happen in between. */
void keeper_poll(struct instance *instance)
{
    struct process *process = &instance->process;
    if (!one_in(3) || process->is_dead)
        return;
    if (world_now() >= instance->source_cut_until) {
        move_slot(instance);
        if (!process->has_slot || one_in(30))
            succeed(instance);
    }
    if (!process->has_slot)
        return;
    if (one_in(10))
        save_checkpoint(process);
    process->allowed = state_allow_release(process->state, &process->gate, process->checkpoint);
    world.events.held_slots +=
        process->allowed < process->checkpoint && process->office.problem.kind != ERROR_NONE;
}

void keeper_scribble(struct instance *instance)
{
    struct state *state = instance->process.state;
    g_autofree char *name = g_strdup_printf("table %u", below(4));
    g_autofree char *padding = g_strnfill(scene.is_heavy && one_in(8) ? 300 << 10 : 0, '.');
    g_autofree char *value = g_strdup_printf("%" PRId64 "%s", ++scene.stamps, padding);
    g_autofree char *path = g_build_filename(instance->folder, COURSES_FILE, NULL);
    struct error ignored; /* Nothing depends on them. */
    if (one_in(10))
        file_replace(path, value, &ignored);
    else if (one_in(10))
        state_delete_all(state, (const char *[]){"table ", NULL}, &ignored);
    else if (one_in(4))
        state_delete(state, name, &ignored);
    else
        state_put_text(state, name, one_in(8) ? "" : value, &ignored);
    promises_note_state(state);
}
