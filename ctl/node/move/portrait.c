#include "ctl/node/move/portrait.h"

#include <inttypes.h>

#include "capture/schema/scope.h"
#include "ctl/config/values.h"
#include "store/state/state.h"

#define PORTRAIT_PREFIX "portrait/"
#define DIGEST_PREFIX "portrait digest/"

/* The subscription's `owners` are for the way here, and the facts are for the way back. */
static json_t *read_facts(struct pg *pg, struct schema_scope scope, const json_t *owners,
                          struct error *error)
{
    json_auto_t *inverse = owners != NULL ? owners_invert(owners) : NULL;
    scope.owners = inverse;
    json_auto_t *facts =
        pg_run(pg, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET LOCAL TimeZone = 'UTC'",
               NULL, error)
            ? scope_read(&scope, pg, false, error)
            : NULL;
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(facts, key, object) json_object_del(object, "secret");
    return facts != NULL && pg_run(pg, "COMMIT", NULL, error) ? json_incref(facts) : NULL;
}

bool portrait_take(struct pg *pg, const struct subscription_config *subscription,
                   struct error *error)
{
    struct state *state = pg_database(pg)->state;
    const struct schema_scope scope = {subscription->selection, &subscription->mappings, NULL};
    g_autofree char *name = g_strconcat(PORTRAIT_PREFIX, subscription->name, NULL);
    g_autofree char *digest_name = g_strconcat(DIGEST_PREFIX, subscription->name, NULL);
    g_autofree char *stored = NULL;
    uint64_t digest = scope_digest(&scope, pg, error);
    g_autofree char *digest_text = g_strdup_printf("%" PRIu64, digest);
    if (digest == 0 || !state_get_text(state, digest_name, &stored, error))
        return false;
    if (g_strcmp0(stored, digest_text) == 0)
        return true;
    const struct pg_identity *identity = pg_identity(pg);
    json_auto_t *facts = read_facts(pg, scope, subscription->owners, error);
    json_auto_t *portrait = json_pack(
        "{sO? so}", "facts", facts, "database",
        json_sprintf("%" PRIu64 " %u", identity->system_identifier, identity->database_oid));
    g_autofree char *text = json_dumps(portrait, JSON_COMPACT);
    return facts != NULL && state_put_text(state, name, text, error) &&
           state_put_text(state, digest_name, digest_text, error);
}

char *portrait_read(struct state *state, const char *subscription, struct error *error)
{
    g_autofree char *name = g_strconcat(PORTRAIT_PREFIX, subscription, NULL);
    char *text = NULL;
    if (!state_get_text(state, name, &text, error))
        return NULL;
    return text != NULL ? text : g_strdup("{}");
}
