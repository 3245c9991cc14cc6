/* The last stage: the properties of an object and its parts, and its contents. */
#include "apply/ddl/fitter.h"

static void copy_property(json_t *to, const json_t *from, const char *name)
{
    if (fact_has(from, name))
        json_object_set(to, name, json_object_get(from, name));
    else
        json_object_del(to, name);
}

/* Of what was found on the target, only the owner and what it lacks are to change. An identity's
 * sequence is always found, since it comes with its column. */
void adopt_properties(json_t *base, const json_t *want, const json_t *have, bool is_part, bool made)
{
    json_t *properties = json_object();
    for (const struct property_phrases *rule = NULL;
         (rule = phrases_next_property(want, is_part, rule)) != NULL;) {
        bool is_open = made || fact_has(want, "of_identity") ||
                       !fact_has(fact_properties(have), rule->name) ||
                       strcmp(rule->name, "owner") == 0;
        copy_property(properties, fact_properties(is_open && !rule->is_inborn ? have : want),
                      rule->name);
    }
    json_object_set_new(base, "set", properties);
}

/* The target's default privileges act on what is made there, and its schema public starts open. */
static void adopt_grants(const struct visit *visit)
{
    struct revision *revision = visit->revision;
    json_auto_t *wanted = facts_by_identity(fact_parts(revision->want));
    const char *identity = NULL;
    json_t *have = NULL;
    json_object_foreach(visit->have_parts, identity, have)
    {
        bool is_stray =
            fact_has(revision->base, "fresh")
                ? fact_is(have, "grant") || fact_is(have, "revoke")
                : fact_is(have, "grant") && strcmp(fact_text(have, "grantee"), "PUBLIC") == 0;
        if (is_stray && !fact_has(wanted, identity)) {
            json_object_set(fact_parts(revision->base), identity, have);
            revision->has_acted = true;
        }
    }
}

struct subject {
    json_t *base; /* These three are an object, or a part. */
    const json_t *want;
    const json_t *have;
    bool is_part;
};

static bool must_wait(const struct visit *visit, struct subject subject)
{
    bool spans_tables = !subject.is_part || fact_is(subject.want, "foreign key") ||
                        fact_is(subject.want, "domain check") ||
                        fact_has(visit->have, "partitioned");
    return !visit->revision->is_new &&
           (visit->revision->is_loading || (spans_tables && visit->fitter->fitting->is_loading));
}

/* Returns whether it is set. */
static bool set_property(const struct visit *visit, struct subject subject,
                         const struct property_phrases *rule)
{
    const char *value = fact_text(fact_properties(subject.want), rule->name);
    bool validates = value != NULL && strcmp(rule->name, "validity") == 0;
    if (value != NULL && rule->restricts && (must_wait(visit, subject) || validates)) {
        visit->revision->is_deferred = true;
        if (must_wait(visit, subject))
            return false;
        char **statements = g_new0(char *, 2);
        statements[0] = visit_phrase(visit, rule->set, subject.want, NULL);
        visit_add_chore(visit, CHORE_CONSTRAINT, subject.want, statements, NULL);
        return false;
    }
    /* It would act on replicated rows a second time. */
    if (value != NULL && strcmp(rule->name, "firing") == 0 && fact_fires_on_replicas(subject.want))
        value = strcmp(value, "ENABLE ALWAYS") == 0 ? "ENABLE" : "DISABLE";
    visit->revision->may_lack_grants |= strcmp(rule->name, "owner") == 0;
    if (visit_say(visit, value != NULL ? rule->set : rule->reset, subject.want, value))
        return true;
    struct error refusal = visit->fitter->refusal;
    if (value != NULL && rule->set_otherwise != NULL &&
        visit_say(visit, rule->set_otherwise, subject.want, value))
        return true;
    g_autofree char *reason =
        g_strdup_printf("lacks the source's %s: %s", rule->name, refusal.text);
    return visit_note(visit, subject.is_part ? subject.want : NULL, reason);
}

static void fit_subject(const struct visit *visit, struct subject subject)
{
    json_t *base = fact_properties(subject.base);
    const json_t *want = fact_properties(subject.want);
    for (const struct property_phrases *rule = NULL;
         (rule = phrases_next_property(subject.want, subject.is_part, rule)) != NULL;) {
        bool has_own_stage = rule->set != NULL && rule->set[0] == '\0';
        bool is_rebound =
            !facts_agree(subject.base, subject.want, "bound") &&
            (strcmp(rule->name, "default") == 0 || strcmp(rule->name, "owning column") == 0);
        if (!has_own_stage && (is_rebound || !facts_agree(base, want, rule->name)) &&
            (facts_agree(fact_properties(subject.have), want, rule->name) ||
             set_property(visit, subject, rule)))
            copy_property(base, want, rule->name);
    }
}

static void fit_contents(const struct visit *visit)
{
    struct revision *revision = visit->revision;
    bool is_view = fact_is(revision->want, "MATERIALIZED VIEW");
    const char *wanted = fact_text(revision->want, "contents");
    bool is_there = g_strcmp0(wanted != NULL ? wanted : "", revision->contents) == 0 &&
                    !revision->is_new &&
                    (!is_view || fact_has(visit->have, "contents") == (wanted != NULL));
    if ((!is_view && !fact_is(revision->want, "LARGE OBJECT")) || is_there ||
        fact_has(revision->want, "note"))
        return;
    revision->is_deferred = true;
    if (is_view && visit->fitter->fitting->is_loading)
        return;
    char **statements = g_new0(char *, 2);
    if (is_view)
        statements[0] = visit_phrase(visit, "REFRESH {object} WITH {value} DATA", NULL,
                                     wanted != NULL ? "" : "NO");
    visit_add_chore(visit, is_view ? CHORE_REFRESH : CHORE_LARGE_OBJECT, NULL, statements, NULL)
        ->contents = g_strdup(wanted != NULL ? wanted : "");
}

/* Roles belong to the whole server, so one that was there first is left as it is. */
static void fit_own_properties(const struct visit *visit)
{
    const struct revision *revision = visit->revision;
    if (fact_is(revision->want, "ROLE") && !fact_has(revision->base, "made"))
        return;
    fit_subject(visit, (struct subject){revision->base, revision->want, visit->have, false});
    if (fact_has(revision->want, "hides_password") &&
        !fact_has(fact_properties(visit->have), "password")) {
        json_auto_t *password = json_pack("{ss ss}", "kind", "password", "name", "password");
        visit_note(visit, password,
                   "is hidden by the source; set one on the target, and if that hides it too, "
                   "accept this name");
    }
}

void fit_properties(struct visit *visit)
{
    const struct revision *revision = visit->revision;
    if (visit->have == NULL || revision->want == NULL || visit_is_accepted(visit, NULL) ||
        !facts_agree(revision->base, revision->want, "name"))
        return;
    if (fact_properties(revision->base) == NULL && !revision->is_patch) {
        adopt_properties(revision->base, revision->want, visit->have, false,
                         fact_has(revision->base, "fresh"));
        adopt_grants(visit);
    }
    fit_own_properties(visit);
    const char *key = NULL;
    json_t *wanted = NULL;
    json_object_foreach(fact_parts(revision->want), key, wanted)
    {
        const struct subject subject = {json_object_get(fact_parts(revision->base), key), wanted,
                                        visit_find_part(visit, wanted), true};
        if (subject.have != NULL && facts_agree(subject.base, wanted, "name") &&
            !fact_has(subject.base, "pending") && !visit_is_accepted(visit, wanted))
            fit_subject(visit, subject);
    }
    if (!revision->is_patch)
        fit_contents(visit);
}
