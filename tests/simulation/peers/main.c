/* `simulate_peers`: runs seeds of a group (group.h). */
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "tests/simulation/peers/group.h"

enum {
    STEP_COUNT = 6000,
    STEPS_A_SEASON = 300,
    ROUND_LIMIT = 100000,
    /* With this many seeds, every kind of event must have happened. */
    TELLING_COUNT = 500
};

enum actor {
    ACTOR_USER,
    ACTOR_CAPTURE,
    ACTOR_INDEX,
    ACTOR_BARRIER,
    ACTOR_RECEIVE, /* These three once for each stream. */
    ACTOR_APPLY,
    ACTOR_FLUSH,
    ACTOR_COUNT = ACTOR_RECEIVE + 3 * (PEER_LIMIT - 1)
};

struct group group;

void group_fail(const char *promise)
{
    fprintf(stderr, "Seed %u has broken a promise: %s\n", group.seed, promise);
    _Exit(EXIT_FAILURE);
}

/* All that the parts have to say is that versions were lost. */
void log_line(enum log_level level, const char *code, const char *subject, const char *format, ...)
{
    (void)level, (void)subject, (void)format;
    group_fail(code);
}

static void describe_tables(void)
{
    static const char *const names[] = {"plain", "counted", "enduring"};
    enum {
        INT4_TYPE = 23
    };
    const struct column columns[] = {
        {.name = "key",
         .type = {"pg_catalog", "int4"},
         .flags = COLUMN_KEY,
         .base_type = INT4_TYPE},
        {.name = "amount", .type = {"pg_catalog", "int4"}, .base_type = INT4_TYPE},
        {.name = "note", .type = {"pg_catalog", "int4"}, .base_type = INT4_TYPE}};
    for (size_t index = 0; index < TABLE_COUNT; index++)
        group.tables[index] =
            table_new(&(struct table_shape){.name = {"public", names[index]},
                                            .columns = columns,
                                            .column_count = G_N_ELEMENTS(columns)});
}

static void form_group(const struct selection *all, GPtrArray *no_mappings)
{
    static const char *const names[] = {"north", "east", "west", "south"};
    group.count = 2 + below(PEER_LIMIT - 1);
    group.now = 1000 * SECOND;
    group.is_polite = below(3) == 0;
    memset(group.sums, 0, sizeof group.sums);
    memset(group.writes, 0, sizeof group.writes);
    for (unsigned index = 0; index < group.count; index++) {
        struct peer *peer = &group.peers[index];
        *peer = (struct peer){.name = names[index],
                              .log = g_array_new(FALSE, FALSE, sizeof(struct commit)),
                              .queue = memory_queue_new(),
                              .health = health_new("versions", names[index])};
        for (unsigned key = 0; key < KEY_COUNT; key++)
            peer->rows[ENDURING][key].is_present = true;
        for (unsigned step = 1; step < group.count; step++)
            peer->others[step - 1] = names[(index + step) % group.count];
    }
    for (unsigned pair = 0; pair < group.count * (group.count - 1); pair++) {
        struct peer *peer = &group.peers[pair % group.count];
        struct peer *from = &group.peers[(pair + 1 + pair / group.count) % group.count];
        peer->intakes[pair / group.count] =
            (struct intake){.from = from,
                            .queue = memory_queue_new(),
                            .sending = queue_cursor(from->queue, peer->name, NULL),
                            .filter = log_filter_new(&(struct log_filter_options){
                                all,
                                peer->name,
                                {.all = no_mappings, .whole_rows = true, .for_peers = true},
                                "",
                                "",
                                from->others,
                                false}),
                            .progress = {.position = 1}};
    }
    for (unsigned index = 0; index < group.count; index++)
        peer_start(&group.peers[index]);
}

static void dissolve_group(void)
{
    for (struct peer *peer = group.peers; peer < group.peers + group.count; peer++) {
        peer_stop(peer);
        for (unsigned index = 0; index + 1 < group.count; index++) {
            log_filter_free(peer->intakes[index].filter);
            memory_queue_free(peer->intakes[index].queue);
        }
        memory_queue_free(peer->queue);
        health_free(peer->health);
        g_array_unref(peer->log);
    }
}

static bool act(struct peer *peer, unsigned actor)
{
    static bool (*const own[])(struct peer *) = {NULL, peer_capture, peer_index,
                                                 peer_commit_barrier};
    if (actor == ACTOR_USER)
        peer_write_at_random(peer);
    if (actor < ACTOR_RECEIVE)
        return actor == ACTOR_USER || own[actor](peer);
    unsigned stream = (actor - ACTOR_RECEIVE) / 3;
    if (stream + 1 >= group.count)
        return false;
    struct intake *intake = &peer->intakes[stream];
    actor -= 3 * stream;
    return actor == ACTOR_RECEIVE ? intake_receive(intake)
           : actor == ACTOR_APPLY ? intake_apply(peer, intake)
                                  : intake_flush(intake);
}

/* In each season some actors stand still, which makes partitions, and the clocks jump. Polite users
 * wait for each other, so their seasons are longer. */
static void run_season(void)
{
    uint32_t idle[PEER_LIMIT];
    uint32_t haste = 1 + below(12);
    for (unsigned index = 0; index < PEER_LIMIT; index++) {
        idle[index] = below(2) * (1U << below(ACTOR_COUNT));
        group.peers[index].skew = below(3) == 0 ? (int64_t)below(20000000) - 10000000 : 0;
    }
    for (int step = 0; step < (group.is_polite ? 8 : 1) * STEPS_A_SEASON; step++) {
        unsigned index = below(group.count);
        unsigned actor = below(ACTOR_COUNT);
        group.now += below(4) * MILLISECOND;
        for (uint32_t turns = actor == ACTOR_USER ? 1 : 1 + below(haste);
             turns > 0 && (idle[index] >> actor & 1) == 0; turns--)
            act(&group.peers[index], actor);
        if (below(400) == 0) {
            peer_stop(&group.peers[index]);
            peer_start(&group.peers[index]);
            group.events.crashes++;
        }
    }
}

static void come_to_rest(void)
{
    for (int round = 0, work = 1; work > 0; round++) {
        if (round == ROUND_LIMIT)
            group_fail("the peers never come to rest");
        group.now += SECOND;
        work = 0;
        for (unsigned turn = 0; turn < group.count * ACTOR_COUNT; turn++)
            work += turn % ACTOR_COUNT != ACTOR_USER &&
                    act(&group.peers[turn / ACTOR_COUNT], turn % ACTOR_COUNT);
    }
}

static bool is_same(struct row left, struct row right)
{
    return left.is_present == right.is_present && left.amount == right.amount &&
           left.note == right.note;
}

static void check_peer(struct peer *peer)
{
    for (unsigned index = 0; index + 1 < group.count; index++) {
        if (peer->intakes[index].progress.position !=
            log_writer_position(peer->intakes[index].from->writer))
            group_fail("a stream is stuck");
        intake_flush(&peer->intakes[index]);
    }
    if (queue_report(peer->queue).messages > 0)
        group_fail("a write is kept although every peer has passed it");
    for (unsigned place = 0; place < TABLE_COUNT * KEY_COUNT; place++) {
        unsigned table = place / KEY_COUNT;
        unsigned key = place % KEY_COUNT;
        struct row ours = peer->rows[table][key];
        if (!is_same(ours, group.peers[0].rows[table][key]))
            group_fail(table == PLAIN ? "the peers differ" : "the peers' counted rows differ");
        if (group.is_polite && group.writes[table][key] > 0 &&
            !is_same(ours, group.latest[table][key]))
            group_fail("a write is lost although nothing crossed it");
        if (table == ENDURING && ours.amount != group.sums[key])
            group_fail("a counter is not the sum of its deltas");
    }
}

static void run_seed(const struct selection *all, GPtrArray *no_mappings)
{
    g_rand_set_seed(group.random, group.seed);
    form_group(all, no_mappings);
    for (uint32_t seasons = 1 + below(STEP_COUNT / STEPS_A_SEASON); seasons > 0; seasons--)
        run_season();
    come_to_rest();
    for (unsigned index = 0; index < group.count; index++)
        check_peer(&group.peers[index]);
    dissolve_group();
}

static bool parse(int count, char **words, int *first, int *seeds)
{
    const GOptionEntry entries[] = {
        {"seed", 0, 0, G_OPTION_ARG_INT, first, "The first seed (1)", "N"},
        {"seeds", 0, 0, G_OPTION_ARG_INT, seeds, "How many (1000)", "N"},
        {NULL, 0, 0, 0, NULL, NULL, NULL},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("- simulate peers under faults");
    g_option_context_add_main_entries(context, entries, NULL);
    return g_option_context_parse(context, &count, &words, NULL) && count == 1 && *first >= 0 &&
           *seeds > 0;
}

int main(int count, char **words)
{
    int first = 1;
    int seeds = 1000;
    if (!parse(count, words, &first, &seeds)) {
        fprintf(stderr, "usage: simulate_peers [--seed N] [--seeds N]\n");
        return 2;
    }
    struct error error;
    g_autoptr(selection_handle) all = selection_new("public.*", NULL, &error);
    g_autoptr(GPtrArray) no_mappings = g_ptr_array_new();
    group.random = g_rand_new();
    describe_tables();
    for (group.seed = (uint32_t)first; group.seed < (uint32_t)first + (uint32_t)seeds; group.seed++)
        run_seed(all, no_mappings);
    bool is_telling = true;
#define REPORT(name)                                        \
    printf("%12" PRIu64 " %s\n", group.events.name, #name); \
    is_telling &= group.events.name > 0 || seeds < TELLING_COUNT;
    GROUP_EVENTS(REPORT)
#undef REPORT
    printf("%d seeds from %d kept every promise%s\n", seeds, first,
           is_telling ? "" : ", but some kind of event never happened");
    return is_telling ? EXIT_SUCCESS : EXIT_FAILURE;
}
