#include "ctl/cli/plan.h"

#include <stdio.h>
#include <unistd.h>

#include "ctl/node/report.h"

void plan_report(const struct inspection *plan, json_t *report)
{
    static const char *const lists[] = {[FINDING_PROBLEM] = "problems",
                                        [FINDING_WARNING] = "warnings",
                                        [FINDING_CHANGE] = "changes"};
    for (size_t index = 0; index < G_N_ELEMENTS(lists); index++)
        json_object_set_new(report, lists[index], json_array());
    for (unsigned index = 0; index < plan->findings->len; index++) {
        const struct finding *finding = plan->findings->pdata[index];
        json_array_append_new(json_object_get(report, lists[finding->kind]),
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
    plan_render(plan, FINDING_PROBLEM, "Problems", text);
    fputs(text->str, stderr);
    return fail(error, ERROR_OPERATOR, "nothing was changed; mend the %s above, and try again",
                count == 1 ? "problem" : "problems");
}

static bool ask(const struct halt *halt, struct error *error)
{
    if (!isatty(STDIN_FILENO))
        return fail(error, ERROR_USAGE,
                    "nothing was changed: there is no terminal to ask on; add --yes to go ahead");
    fputs("Go ahead? [y/N] ", stderr);
    struct pollfd watched[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = halt_descriptor(halt), .events = POLLIN}};
    char answer[64] = "";
    if (poll(watched, G_N_ELEMENTS(watched), -1) > 0 && !halt_raised(halt) &&
        fgets(answer, sizeof answer, stdin) != NULL &&
        (g_ascii_strcasecmp(g_strstrip(answer), "y") == 0 ||
         g_ascii_strcasecmp(answer, "yes") == 0))
        return true;
    return fail(error, ERROR_OPERATOR, "nothing was changed");
}

bool plan_confirm(const struct inspection *plan, const char *footnote, bool yes,
                  const struct halt *halt, struct error *error)
{
    bool changes = inspection_count(plan, FINDING_CHANGE) > 0;
    g_autoptr(GString) text = g_string_new(NULL);
    plan_render(plan, FINDING_WARNING, "Warnings", text);
    plan_render(plan, FINDING_CHANGE, "Tailrace will", text);
    g_string_append(text, changes ? footnote : "");
    fputs(text->str, stderr);
    return !changes || yes || ask(halt, error);
}

const char *plan_setup_footnote(const struct inspection *plan)
{
    for (unsigned index = 0; index < plan->sites->len; index++) {
        if (g_hash_table_size(((struct inspected_site *)plan->sites->pdata[index])->inventories) >
            0)
            return "Tables that join later will get a replica identity too, if they need one. "
                   "`tailrace remove` undoes all this.\n";
    }
    return "";
}
