#include "ctl/node/publisher/standing.h"

#include "ctl/node/publisher/agenda.h"
#include "ctl/node/report.h"

enum {
    STANDING_VERSION = 1
};

static const char *const phase_names[PUBLISHER_PHASE_COUNT] = {"new",     "opening", "awaiting",
                                                               "flowing", "closing", "away"};

#define NUMBER(member)                             \
    {                                              \
#member, offsetof(struct standing, member) \
    }

/* Each has 64 bits. */
static const struct {
    const char *name;
    size_t offset;
} numbers[] = {
    NUMBER(term),
    NUMBER(incarnation),
    NUMBER(definition),
    NUMBER(whole_from),
    NUMBER(anchor.position),
    NUMBER(anchor.time),
    NUMBER(anchor.restart),
    NUMBER(anchor.clock),
    NUMBER(written.position),
    NUMBER(written.ordinal),
    NUMBER(mark.path),
    NUMBER(mark.inode),
    NUMBER(mark.size),
    NUMBER(mark.serial),
    NUMBER(mark.born),
    NUMBER(left_in),
    NUMBER(closed_in),
};

void standing_clear(struct standing *standing)
{
    g_free(standing->database);
    json_decref(standing->agenda);
    *standing = (struct standing){0};
}

/* Sets `*record`, as a new reference, or to NULL if there is none. */
static bool read_record(struct state *state, const char *key, json_t **record, struct error *error)
{
    g_autofree char *text = NULL;
    if (!state_get_text(state, key, &text, error))
        return false;
    *record = text != NULL ? json_loads(text, 0, NULL) : NULL;
    return text == NULL || member_count(*record, "version") == STANDING_VERSION ||
           fail(error, ERROR_OPERATOR,
                "what %s holds of %s is in a format that this release does not know; run the "
                "release that wrote it",
                state_directory(state), key);
}

bool standings_check_format(struct state *state, struct error *error)
{
    g_autoptr(GPtrArray) keys = state_names(state, STANDING_PREFIX, error);
    for (unsigned index = 0; keys != NULL && index < keys->len; index++) {
        json_auto_t *record = NULL;
        if (!read_record(state, keys->pdata[index], &record, error))
            return false;
    }
    return keys != NULL;
}

bool standing_load(struct state *state, const char *name, struct standing *standing,
                   struct error *error)
{
    g_autofree char *key = g_strconcat(STANDING_PREFIX, name, NULL);
    json_auto_t *record = NULL;
    if (!read_record(state, key, &record, error))
        return false;
    standing_clear(standing);
    for (enum publisher_phase phase = 0; phase < PUBLISHER_PHASE_COUNT; phase++) {
        if (strcmp(phase_names[phase], member_text(record, "phase")) == 0)
            standing->phase = phase;
    }
    for (size_t index = 0; index < G_N_ELEMENTS(numbers); index++) {
        json_int_t number = json_integer_value(json_object_get(record, numbers[index].name));
        memcpy((char *)standing + numbers[index].offset, &number, sizeof number);
    }
    standing->database = g_strdup(member_text(record, "database"));
    standing->opens_with_stream = member_flag(record, "opens_with_stream");
    standing->follows_gap = member_flag(record, "follows_gap");
    standing->is_redefined = member_flag(record, "is_redefined");
    standing->is_reading = member_flag(record, "is_reading");
    standing->agenda =
        record != NULL ? json_incref(json_object_get(record, "agenda")) : agenda_new();
    return true;
}

bool standing_store(struct state *state, const char *name, const struct standing *standing,
                    struct error *error)
{
    json_auto_t *record =
        json_pack("{si ss so sb sb sb sb sO}", "version", STANDING_VERSION, "phase",
                  phase_names[standing->phase], "database", report_text(standing->database),
                  "opens_with_stream", standing->opens_with_stream, "follows_gap",
                  standing->follows_gap, "is_reading", standing->is_reading, "is_redefined",
                  standing->is_redefined, "agenda", standing->agenda);
    for (size_t index = 0; index < G_N_ELEMENTS(numbers); index++) {
        json_int_t number = 0;
        memcpy(&number, (const char *)standing + numbers[index].offset, sizeof number);
        json_object_set_new(record, numbers[index].name, json_integer(number));
    }
    g_autofree char *key = g_strconcat(STANDING_PREFIX, name, NULL);
    g_autofree char *text = json_dumps(record, JSON_COMPACT);
    return state_put_text(state, key, text, error);
}

/* ---- Phases ---- */

/* Another node may write to the same file from now on, so the mark is no longer of its end. */
static void leave(struct standing *standing)
{
    standing->phase = PUBLISHER_AWAY;
    standing->mark = (struct file_mark){.serial = standing->mark.serial};
    standing->is_reading = false;
    agenda_set_bookmark(standing->agenda, NULL, NULL);
}

static void arrive(struct standing *standing, const struct circumstances *now)
{
    bool was_known = standing->phase != PUBLISHER_NEW;
    bool has_moved = was_known && standing->term < now->term && now->opening != 0;
    struct standing next = {.phase = has_moved ? PUBLISHER_AWAITING : PUBLISHER_OPENING,
                            .incarnation = now->incarnation,
                            .database = g_strdup(""),
                            .opens_with_stream = now->is_stream_new,
                            .follows_gap = was_known,
                            .anchor = {.position = has_moved ? now->opening : 0},
                            .mark = {.serial = standing->mark.serial},
                            .agenda = agenda_new()};
    standing_clear(standing);
    *standing = next;
}

void standing_adapt(struct standing *standing, const struct circumstances *now)
{
    bool is_at_home = now->is_source && standing->incarnation == now->incarnation;
    if (standing->phase == PUBLISHER_FLOWING && !is_at_home) {
        standing->phase = PUBLISHER_CLOSING;
        standing->left_in = standing->term;
    }
    bool has_not_begun = standing->phase < PUBLISHER_FLOWING;
    if ((has_not_begun && !now->is_source) ||
        (standing->phase == PUBLISHER_CLOSING && now->is_stranded) ||
        (standing->phase == PUBLISHER_AWAITING && !is_at_home))
        leave(standing);
    if (standing->phase == PUBLISHER_OPENING && !is_at_home) {
        standing->incarnation = now->incarnation;
        standing->opens_with_stream = now->is_stream_new;
    }
    if (now->is_source && (standing->phase == PUBLISHER_NEW || standing->phase == PUBLISHER_AWAY))
        arrive(standing, now);
    standing->is_redefined |=
        standing->phase == PUBLISHER_FLOWING && standing->definition != now->definition;
    standing->definition = now->definition;
    standing->term = now->term;
}

bool standing_is_overtaken(const struct standing *standing, const struct circumstances *now,
                           uint64_t queued)
{
    return standing->phase == PUBLISHER_CLOSING && standing->left_in < now->term &&
           (standing->left_in + 1 < now->term ||
            MAX(queued, standing->anchor.position) < now->parting);
}

void standing_close(struct standing *standing, const struct circumstances *now)
{
    standing->closed_in = now->term;
    leave(standing);
    standing_adapt(standing, now);
}
