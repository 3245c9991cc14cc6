#include "perf/contenders/backlog.h"

#include <glib.h>

struct backlog backlog_write(const struct field *field, unsigned size)
{
    field->workload->write(field->source.address, size);
    unsigned last_mark = database_mark(&field->source);
    database_settle(&field->source);
    return (struct backlog){size, last_mark, database_digest(&field->source)};
}

static void start(void *context)
{
    struct contender *contender = context;
    contender->kind->start(contender);
}

double backlog_time(const struct backlog *backlog, struct contender *contender)
{
    struct usage before = contender_usage(contender);
    double seconds =
        database_time_arrival(&contender->target, backlog->last_mark, start, contender);
    struct usage used = contender_usage_since(contender, &before);
    report_progress("  %-9s %6.2f s; processor: source node %.2f, target node %.2f,"
                    " source's server %.2f, target's server %.2f",
                    contender->kind->name, seconds, used.nodes[NODES_SOURCE],
                    used.nodes[NODES_TARGET], used.servers[NODES_SOURCE],
                    used.servers[NODES_TARGET]);
    return seconds;
}

void backlog_finish(const struct backlog *backlog, struct contender *contender)
{
    if (contender->cluster != NULL)
        nodes_require_no_reload(contender->cluster);
    database_verify(&contender->target, backlog->digest);
    contender->kind->stop(contender);
    database_settle(&contender->target);
}

void backlog_race(struct field *field, unsigned size, unsigned round, struct samples *rates)
{
    struct backlog backlog = backlog_write(field, size);
    for (unsigned turn = 0; turn < field->count; turn++) {
        unsigned index = field_order(round, turn, field->count);
        samples_add(&rates[index], size / backlog_time(&backlog, &field->contenders[index]));
        backlog_finish(&backlog, &field->contenders[index]);
    }
}

void backlog_report(struct report *report, const struct field *field, const char *name,
                    const struct samples *rates, const struct chart *chart, double goal)
{
    for (unsigned index = 0; index < field->count; index++)
        report_add(report, median_figure(&rates[index], field->workload->unit, 0), "%s: %s", name,
                   field->contenders[index].kind->name);
    for (unsigned index = 0; field->count > 1 && index < field->count; index++) {
        const struct contender_kind *kind = field->contenders[index].kind;
        if (kind == &builtin_kind)
            continue;
        struct figure ratio =
            ratio_figure(samples_median(&rates[index]), samples_median(&rates[1]));
        ratio.bar = (struct bar){chart, field->workload->description, kind->name};
        report_add(report, index == 0 && goal > 0 ? with_goal(ratio, GOAL_OVER, goal) : ratio,
                   "%s: %s over %s", name, kind->name, builtin_kind.name);
    }
}
