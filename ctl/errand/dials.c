/* pause, resume and set. */
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#define REST_PATIENCE (15 * SECOND)
#define REST_PAUSE (2 * MILLISECOND)

#define ANY_DIAL DIAL_KIND_COUNT

static bool is_setting(const struct errand *errand)
{
    return strcmp(errand->kind->command, "set") == 0;
}

static bool is_chosen(const struct errand *errand, const struct dial *dial)
{
    const char *subject = errand->words[is_setting(errand) ? 1 : 0];
    if (errand->kind->variant == ANY_DIAL)
        return dial_kind_pauses(dial->kind) != is_setting(errand);
    struct error ignored;
    const struct subscription_config *subscription =
        dial->kind != DIAL_LINK ? config_subscription(errand->site->config, dial->subject, &ignored)
                                : NULL;
    return dial->kind == errand->kind->variant &&
           (subject[0] == '\0' || g_ascii_strcasecmp(subject, dial->subject) == 0 ||
            (subscription != NULL && subscription_answers_to(subscription, subject)));
}

static bool parse_value(const struct errand *errand, uint64_t *value, struct error *error)
{
    return g_ascii_strcasecmp(errand->words[0], "default") == 0 ||
           dial_kind_parse(errand->kind->variant, errand->words[0], value, error);
}

static bool check_value(const struct errand *errand, const struct config *config,
                        struct error *error)
{
    (void)config;
    uint64_t value = 0;
    return parse_value(errand, &value, error);
}

static void log_turn(const struct errand *errand, const json_t *report)
{
    const char *subject = member_text(report, "subject");
    log_info("ordered", errand->site->node->name, "%s%s%s is %s, as ordered",
             member_text(report, "name"), subject[0] != '\0' ? " " : "", subject,
             member_text(report, is_setting(errand) ? "value" : "state"));
}

static bool turn(const struct errand *errand, struct dial *dial, struct error *error)
{
    uint64_t value = strcmp(errand->kind->command, "pause") == 0 ? 1 : dial->configured;
    bool only_shows = is_setting(errand) && errand->kind->variant == ANY_DIAL;
    if (is_setting(errand) && !only_shows && !parse_value(errand, &value, error))
        return false;
    bool changes = !only_shows && value != atomic_load(&dial->value);
    bool stored = only_shows || dial_turn(dial, errand->site->database.state, value, error);
    json_t *report = dial_report(dial, errand->site->node->name);
    if (!is_setting(errand))
        json_object_set_new(report, "state", json_string(value != 0 ? "paused" : "resumed"));
    if (changes && errand->node != NULL)
        log_turn(errand, report);
    if (changes || is_setting(errand) || errand->kind->variant != ANY_DIAL)
        errand_add(errand, json_incref(report));
    json_decref(report);
    return stored || (errand->node != NULL &&
                      fail_within(error, "it is in force, but only until the node restarts"));
}

static bool await_rest(const struct errand *errand, struct error *error)
{
    uint64_t deadline = clock_now() + REST_PATIENCE;
    while (!node_is_resting(errand->node)) {
        if (clock_now() >= deadline || !halt_pause(errand->site->database.halt, REST_PAUSE))
            return fail(
                error, ERROR_OPERATOR,
                "the pause is stored, but a database or a sink is being waited for, and may still "
                "take what it was sent; see `tailrace status`");
    }
    return true;
}

static bool turn_dials(const struct errand *errand, struct error *error)
{
    g_autoptr(GPtrArray) dials = errand_dials(errand, error);
    bool turned = dials != NULL;
    for (unsigned index = 0; dials != NULL && index < dials->len; index++) {
        if (is_chosen(errand, dials->pdata[index]))
            turned &= turn(errand, dials->pdata[index], error);
    }
    if (errand->node == NULL)
        return turned;
    node_obey_dials(errand->node);
    return turned && (strcmp(errand->kind->command, "pause") != 0 || await_rest(errand, error));
}

static void render_pauses(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        const char *subject = member_text(item, "subject");
        g_string_append_printf(text, "Node %s has %s %s%s%s.\n", member_text(item, "node"),
                               member_text(item, "state"), member_text(item, "name"),
                               subject[0] != '\0' ? " " : "", subject);
    }
}

static void render_settings(const json_t *items, GString *text)
{
    struct grid grid = grid_new("NODE|SETTING|SUBSCRIPTION|VALUE|IN THE FILE");
    static const char *const members[] = {"node", "name", "subject", "value", "configured"};
    for (size_t index = 0; index < json_array_size(items); index++) {
        for (size_t member = 0; member < G_N_ELEMENTS(members); member++)
            grid_add_member(&grid, json_array_get(items, index), members[member]);
    }
    grid_finish(&grid, text);
}

#define NO_CAPTURE "that node is not a source; leave out -n"
#define NO_LINK "no such link: name the node that changes are sent to, and with -n their source"
#define NO_APPLY "no such apply: name a subscription, and with -n one of its targets"
#define NO_PUBLICATION "no such publication: name one of the configuration's"

#define PAUSE(name, part, dial, words, role, lack)                                        \
    {                                                                                     \
        .command = (name), .verb = (part), .list = "parts", .most_words = (words),        \
        .roles = (role), .need = NEEDS_DATA_DIR, .variant = (dial), .empty = (lack),      \
        .needs_items = (dial) != ANY_DIAL, .perform = turn_dials, .render = render_pauses \
    }

#define SETTING(key, dial, words, role)                                                    \
    {                                                                                      \
        .command = "set", .verb = (key), .list = "settings", .least_words = (words) > 0,   \
        .most_words = (words), .roles = (role), .need = NEEDS_DATA_DIR, .variant = (dial), \
        .empty = (role) == ROLE_SOURCE ? NO_CAPTURE : NO_APPLY, .needs_items = true,       \
        .check = (words) > 0 ? check_value : NULL, .perform = turn_dials,                  \
        .render = render_settings                                                          \
    }

const struct errand_kind dial_errands[] = {
    PAUSE("pause", "capture", DIAL_CAPTURE, 0, ROLE_SOURCE, NO_CAPTURE),
    PAUSE("pause", "link", DIAL_LINK, 1, ROLE_SOURCE, NO_LINK),
    PAUSE("pause", "apply", DIAL_APPLY, 1, ROLE_TARGET, NO_APPLY),
    PAUSE("pause", "publication", DIAL_PUBLICATION, 1, ANY_ROLE, NO_PUBLICATION),
    PAUSE("resume", "capture", DIAL_CAPTURE, 0, ROLE_SOURCE, NO_CAPTURE),
    PAUSE("resume", "link", DIAL_LINK, 1, ROLE_SOURCE, NO_LINK),
    PAUSE("resume", "apply", DIAL_APPLY, 1, ROLE_TARGET, NO_APPLY),
    PAUSE("resume", "publication", DIAL_PUBLICATION, 1, ANY_ROLE, NO_PUBLICATION),
    PAUSE("resume", "", ANY_DIAL, 0, ANY_ROLE, "Nothing was paused."),
    SETTING("queue_limit", DIAL_QUEUE_LIMIT, 1, ANY_ROLE),
    SETTING("retain", DIAL_RETAIN, 1, ANY_ROLE),
    SETTING("delay", DIAL_DELAY, 2, ROLE_TARGET),
    SETTING("load_rate", DIAL_LOAD_RATE, 2, ROLE_TARGET),
    SETTING("agents", DIAL_AGENTS, 2, ROLE_TARGET),
    SETTING("apply_memory", DIAL_APPLY_MEMORY, 2, ROLE_TARGET),
    SETTING("capture_memory", DIAL_CAPTURE_MEMORY, 1, ROLE_SOURCE),
    SETTING("max_retained_wal", DIAL_RETAINED_WAL, 1, ROLE_SOURCE),
    SETTING("log_level", DIAL_LOG_LEVEL, 1, ANY_ROLE),
    SETTING("mute", DIAL_MUTE, 1, ANY_ROLE),
    SETTING("", ANY_DIAL, 0, ANY_ROLE),
    {0},
};
