#include "ctl/cli/plan.h"

#include <stdio.h>
#include <unistd.h>

#include "ctl/config/values.h"
#include "ctl/node/report.h"

/* In megabytes. Any less, and a slot would be lost at an ordinary checkpoint. */
enum {
    WAL_LIMIT_LEAST = 64
};

static json_t *report_sources(const struct inspection *plan)
{
    json_t *sources = json_array();
    for (unsigned index = 0; index < plan->sites->len; index++) {
        const struct inspected_site *at = plan->sites->pdata[index];
        if (g_hash_table_size(at->inventories) == 0 || at->site->plan.source == LOG_SOURCE_AUTO)
            continue;
        json_t *source = json_pack("{ss}", "node", at->site->node->name);
        report_log_plan(source, &at->site->plan);
        json_array_append_new(sources, source);
    }
    return sources;
}

void plan_render_sources(const struct inspection *plan, GString *text)
{
    json_auto_t *sources = report_sources(plan);
    for (size_t index = 0; index < json_array_size(sources); index++) {
        const json_t *source = json_array_get(sources, index);
        render_log_plan(member_text(source, "node"), source, text);
    }
}

void plan_report(const struct inspection *plan, json_t *report)
{
    json_object_set_new(report, "sources", report_sources(plan));
    for (size_t index = 0; index < FINDING_KIND_COUNT; index++)
        json_object_set_new(report, finding_lists[index], json_array());
    for (unsigned index = 0; index < plan->findings->len; index++) {
        const struct finding *finding = plan->findings->pdata[index];
        json_array_append_new(json_object_get(report, finding_lists[finding->kind]),
                              json_pack("{ss ss so*}", "node", finding->node->name, "message",
                                        finding->text, "sql",
                                        finding->sql != NULL ? report_text(finding->sql) : NULL));
    }
}

const char *plan_fix_apart(const struct finding *finding)
{
    bool has_fix = finding->kind == FINDING_PROBLEM && finding->sql != NULL;
    return has_fix && strstr(finding->text, finding->sql) == NULL ? finding->sql : NULL;
}

void plan_render(const struct inspection *plan, enum finding_kind kind, const char *heading,
                 GString *text)
{
    if (inspection_count(plan, kind) > 0)
        g_string_append_printf(text, "%s:\n", heading);
    for (unsigned index = 0; index < plan->findings->len; index++) {
        const struct finding *finding = plan->findings->pdata[index];
        if (finding->kind != kind)
            continue;
        g_string_append_printf(text, "  - %s: %s\n", finding->node->name, finding->text);
        if (plan_fix_apart(finding) != NULL)
            g_string_append_printf(text, "      %s\n", finding->sql);
    }
}

bool plan_check_problems(const struct inspection *plan, struct error *error)
{
    unsigned count = inspection_count(plan, FINDING_PROBLEM);
    if (count == 0)
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    plan_render_sources(plan, text);
    plan_render(plan, FINDING_PROBLEM, "Problems", text);
    fputs(text->str, stderr);
    return fail(error, ERROR_OPERATOR, "nothing was changed; mend the %s above, and try again",
                count == 1 ? "problem" : "problems");
}

/* A line from the terminal, for g_free; "" if none comes. */
static char *read_answer(const struct halt *halt)
{
    struct pollfd watched[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = halt_descriptor(halt), .events = POLLIN}};
    char answer[64];
    bool came = poll(watched, G_N_ELEMENTS(watched), -1) > 0 && !halt_raised(halt) &&
                fgets(answer, sizeof answer, stdin) != NULL;
    return g_strstrip(g_strdup(came ? answer : ""));
}

bool plan_ask(const struct halt *halt, struct error *error)
{
    if (!isatty(STDIN_FILENO))
        return fail(error, ERROR_USAGE,
                    "nothing was changed: there is no terminal to ask on; add --yes to go ahead");
    fputs("Go ahead? [y/N] ", stderr);
    g_autofree char *answer = read_answer(halt);
    return g_ascii_strcasecmp(answer, "y") == 0 || g_ascii_strcasecmp(answer, "yes") == 0 ||
           fail(error, ERROR_OPERATOR, "nothing was changed");
}

bool plan_parse_wal_limit(const char *text, unsigned *megabytes, struct error *error)
{
    uint64_t bytes = 0;
    if (!parse_size(text, &bytes, error))
        return false;
    if (bytes >> 20 < WAL_LIMIT_LEAST || bytes >> 20 > INT32_MAX)
        return fail(error, ERROR_USAGE, "a limit on the WAL is from %dMB to 2047TB, such as 50GB",
                    WAL_LIMIT_LEAST);
    *megabytes = (unsigned)(bytes >> 20);
    return true;
}

void plan_offer_wal_limit(const struct inspection *plan, const struct halt *halt)
{
    bool asking = isatty(STDIN_FILENO) && inspection_count(plan, FINDING_CHANGE) > 0;
    for (unsigned index = 0; asking && index < plan->sites->len; index++) {
        const struct inspected_site *at = plan->sites->pdata[index];
        while (at->can_limit_wal && at->site->wal_limit == 0) {
            fprintf(stderr,
                    "Limit the WAL that any slot keeps on the server of node %s? Give a size, such "
                    "as 50GB, or nothing for no limit: ",
                    at->site->node->name);
            g_autofree char *answer = read_answer(halt);
            struct error error;
            if (answer[0] == '\0')
                break;
            if (!plan_parse_wal_limit(answer, &at->site->wal_limit, &error))
                fprintf(stderr, "%s\n", error.text);
        }
    }
}

bool plan_confirm(const struct inspection *plan, const char *footnote, bool yes,
                  const struct halt *halt, struct error *error)
{
    bool changes = inspection_count(plan, FINDING_CHANGE) > 0;
    g_autoptr(GString) text = g_string_new(NULL);
    plan_render_sources(plan, text);
    plan_render(plan, FINDING_WARNING, "Warnings", text);
    plan_render(plan, FINDING_CHANGE, "Tailrace will", text);
    g_string_append(text, changes ? footnote : "");
    fputs(text->str, stderr);
    return !changes || yes || plan_ask(halt, error);
}

const char *plan_setup_footnote(const struct inspection *plan)
{
    for (unsigned index = 0; index < plan->sites->len; index++) {
        if (g_hash_table_size(((struct inspected_site *)plan->sites->pdata[index])->inventories) >
            0)
            return "Tables that join later will get a replica identity too, if they need one, and "
                   "under pgoutput a place in its publication. "
                   "`tailrace remove` undoes all this.\n";
    }
    return "";
}
