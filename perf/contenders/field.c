#include "perf/contenders/field.h"

#include <glib.h>

#include "tests/support/sql.h"

static void complete(struct field_plan *plan, const struct run *run)
{
    if (plan->version == 0)
        plan->version = run->version;
    if (plan->kinds[0] == NULL) {
        plan->kinds[0] = &tailrace_kind;
        plan->kinds[1] = &builtin_kind;
    }
    if (run->alone)
        plan->kinds[1] = NULL;
}

struct field *field_new_with(const struct run *run, struct field_plan plan)
{
    complete(&plan, run);
    struct field *field = g_new0(struct field, 1);
    field->workload = plan.workload;
    const char *setting = NULL;
    unsigned count = 0;
    for (; count < FIELD_LIMIT && plan.kinds[count] != NULL; count++) {
        if (plan.kinds[count]->server_setting != NULL)
            setting = plan.kinds[count]->server_setting;
    }
    field->count = count;
    field->source = database_new_at(plan.sites[NODES_SOURCE], setting, plan.version, plan.workload);
    if (field->source.site != NULL)
        database_listen(&field->source);
    if (plan.workload->fill != NULL)
        plan.workload->fill(field->source.server, field->source.address, plan.size);

    for (unsigned index = 0; index < count; index++) {
        const struct contender_kind *kind = plan.kinds[index];
        struct contender *contender = &field->contenders[index];
        struct database target = database_new_at(plan.sites[NODES_TARGET], kind->server_setting,
                                                 plan.version, plan.workload);
        *contender = (struct contender){.kind = kind,
                                        .source = &field->source,
                                        .target = target,
                                        .session = sql_connect(target.address)};
        kind->set_up(contender, run, plan.layout);
    }
    for (unsigned index = 0; index < field->count; index++) {
        field->contenders[index].kind->stop(&field->contenders[index]);
        database_settle(&field->contenders[index].target);
    }
    return field;
}

void field_free(struct field *field)
{
    for (unsigned index = 0; index < field->count; index++) {
        struct contender *contender = &field->contenders[index];
        PQfinish(contender->session);
        database_end(&contender->target);
        if (contender->cluster != NULL)
            child_discard_folder(contender->cluster->folder);
    }
    database_end(&field->source);
    g_free(field);
}

void field_verify(struct field *field)
{
    unsigned mark = database_mark(&field->source);
    for (unsigned index = 0; index < field->count; index++)
        field->contenders[index].kind->start(&field->contenders[index]);
    const char *digest = database_digest(&field->source);
    for (unsigned index = 0; index < field->count; index++) {
        struct contender *contender = &field->contenders[index];
        database_await_mark(&contender->target, mark);
        database_verify(&contender->target, digest);
        contender->kind->stop(contender);
    }
}
