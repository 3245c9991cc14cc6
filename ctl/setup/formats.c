#include "ctl/setup/formats.h"

#include "capture/pgoutput/restart.h"
#include "capture/physical/checkpoint.h"
#include "ctl/node/publisher/standing.h"
#include "store/control/schema.h"
#include "store/lmdb/format.h"

#define DATA_DIR "data_dir"
#define CONTROL_SCHEMA "control_schema"

json_t *formats_readable(void)
{
    return json_pack("{s[ii] s[ii]}", DATA_DIR, STORE_FORMAT_OLDEST, STORE_FORMAT_VERSION,
                     CONTROL_SCHEMA, CONTROL_SCHEMA_OLDEST, CONTROL_SCHEMA_VERSION);
}

bool formats_check_records(struct state *state, struct error *error)
{
    return state_damage(state) != NULL ||
           (checkpoint_check_format(state, error) && restart_check_format(state, error) &&
            standings_check_format(state, error));
}

/* A source has one only after a move. Any other schema of that name there is not its business. */
static bool uses_control_schema(const struct site *site)
{
    bool uses = ((config_roles(site->config, site->node) | site->approved) & ROLE_TARGET) != 0;
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        uses |= course_member(&subscription->course, site->node->name) != NULL ||
                strcmp(subscription->course.source, site->node->name) == 0;
    }
    return uses;
}

/* 0 stands for what the node does not have. */
struct stored {
    uint32_t data_dir;
    uint32_t control_schema;
};

/* `pg` is NULL if it has no control schema. */
static bool read_stored(const struct site *site, struct pg *pg, struct stored *stored,
                        struct error *error)
{
    *stored = (struct stored){0};
    return data_dir_check_format(site->node->data_dir, &stored->data_dir, error) &&
           (site->database.state == NULL || formats_check_records(site->database.state, error)) &&
           (pg == NULL || control_schema_version(pg, &stored->control_schema, error));
}

static json_t *new_step(const struct site *site, const char *format, uint32_t from,
                        const char *purpose)
{
    return json_pack("{ss ss sI sI ss}", "node", site->node->name, "format", format, "from",
                     (json_int_t)from, "to", (json_int_t)from + 1, "purpose", purpose);
}

static void add_data_dir_steps(const struct site *site, uint32_t from, json_t *steps)
{
    for (; from != 0 && from < STORE_FORMAT_VERSION; from++)
        json_array_append_new(steps, new_step(site, DATA_DIR, from, store_format_step(from + 1)));
}

static bool add_control_steps(const struct site *site, struct pg *pg, uint32_t from, json_t *steps,
                              struct error *error)
{
    for (; from != 0 && from < CONTROL_SCHEMA_VERSION; from++) {
        g_autofree char *others = control_schema_other_clusters(pg, site->config->cluster, error);
        if (others == NULL)
            return false;
        json_t *step = new_step(site, CONTROL_SCHEMA, from, control_schema_step(from + 1));
        if (others[0] != '\0')
            json_object_set_new(step, "shared_with", json_string(others));
        json_array_append_new(steps, step);
    }
    return true;
}

static bool connect_if_needed(const struct site *site, struct pg **pg, struct error *error)
{
    return !uses_control_schema(site) ||
           (*pg = pg_connect(&site->database, PG_MODE_SQL, "migrate", error)) != NULL;
}

bool formats_plan(const struct site *site, json_t *steps, struct error *error)
{
    g_autoptr(pg_handle) pg = NULL;
    struct stored stored;
    if (!connect_if_needed(site, &pg, error) || !read_stored(site, pg, &stored, error) ||
        !add_control_steps(site, pg, stored.control_schema, steps, error))
        return false;
    add_data_dir_steps(site, stored.data_dir, steps);
    return true;
}

/* The control schema is first, since it is the likelier to fail, and then nothing has changed. */
bool formats_migrate(const struct site *site, json_t *steps, struct error *error)
{
    g_autoptr(pg_handle) pg = NULL;
    json_auto_t *control_steps = json_array();
    struct stored stored;
    if (!connect_if_needed(site, &pg, error) || !read_stored(site, pg, &stored, error) ||
        !add_control_steps(site, pg, stored.control_schema, control_steps, error) ||
        (json_array_size(control_steps) > 0 && !control_schema_migrate(pg, error)))
        return false;
    json_array_extend(steps, control_steps);
    if (!data_dir_set_version(site->node->data_dir, STORE_FORMAT_VERSION, error))
        return false;
    add_data_dir_steps(site, stored.data_dir, steps);
    return true;
}

/* A format that cannot be read is reported by whatever opens it. */
void inspect_formats(struct inspection *inspection, const struct inspected_site *at)
{
    struct stored stored;
    struct error reported;
    if (!read_stored(at->site, uses_control_schema(at->site) ? at->pg : NULL, &stored, &reported))
        return;
    bool is_data_dir_old = stored.data_dir != 0 && stored.data_dir < STORE_FORMAT_VERSION;
    bool is_schema_old =
        stored.control_schema != 0 && stored.control_schema < CONTROL_SCHEMA_VERSION;
    if (is_data_dir_old || is_schema_old)
        inspection_add(inspection, FINDING_WARNING, at,
                       "a migration of its %s%s%s is pending; once every node and instance has "
                       "this release, and you will not go back, run `tailrace migrate`",
                       is_data_dir_old ? "data_dir" : "",
                       is_data_dir_old && is_schema_old ? " and its " : "",
                       is_schema_old ? "control schema" : "");
}
