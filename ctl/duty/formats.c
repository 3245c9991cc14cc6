/* A node's part in `migrate`. */
#include "ctl/setup/formats.h"

#include "ctl/duty/duties.h"
#include "ctl/ha/instance.h"

/* What it reads is worth knowing even if it has no plan to give. */
bool duty_plan_migration(const struct duty *duty, struct error *error)
{
    json_t *steps = json_array();
    json_object_update_new(duty->outcome, json_pack("{ss so so}", "release", TAILRACE_VERSION,
                                                    "reads", formats_readable(), "steps", steps));
    struct instance *instance = node_instance_running(duty->node);
    json_auto_t *problems = json_array();
    if (instance != NULL)
        json_object_set_new(duty->outcome, "mirroring", instance_report(instance, problems));
    if (!formats_plan(duty->site, steps, error))
        json_object_set_new(duty->outcome, "problem", json_string(error->text));
    return true;
}

bool duty_migrate(const struct duty *duty, struct error *error)
{
    json_auto_t *readable = formats_readable();
    if (!json_equal(json_object_get(duty->request, "reads"), readable))
        return fail(error, ERROR_OPERATOR,
                    "it has started with another release since the plan was made; migrate again");
    json_t *steps = json_array();
    json_object_set_new(duty->outcome, "steps", steps);
    if (!formats_migrate(duty->site, steps, error))
        json_object_set_new(duty->outcome, "problem", json_string(error->text));
    return true;
}
