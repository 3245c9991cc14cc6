#include "ctl/compare/schemas.h"

#include "apply/ddl/fitting.h"

struct schema_comparison {
    struct pg *pg;
    bool same_version;
    json_t *differences;
};

/* An object on both sides, or a part of one. */
struct pair {
    const json_t *object;
    const json_t *source;
    const json_t *target;
};

static void G_GNUC_PRINTF(3, 4)
    report(const struct schema_comparison *comparison, struct pair pair, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *valid = g_utf8_make_valid(reason, -1);
    const json_t *fact = pair.source != NULL ? pair.source : pair.target;
    json_array_append_new(comparison->differences,
                          fitting_note(pair.object, fact_has(fact, "schema") ? NULL : fact, valid));
}

static void compare_value(const struct schema_comparison *comparison, struct pair pair,
                          const char *name, const char *source, const char *target)
{
    if (g_strcmp0(source, target) == 0)
        return;
    if (source != NULL && target != NULL && strlen(source) + strlen(target) > 300)
        report(comparison, pair, "has another %s on the target", name);
    else
        report(comparison, pair, "differs in %s: %.300s on the source, and %.300s on the target",
               name, source != NULL ? source : "none", target != NULL ? target : "none");
}

/* Versions print a query differently, so the target is asked how it prints the source's. */
static bool is_same_query(struct pg *pg, struct pair pair)
{
    struct error ignored;
    g_autofree char *create = g_strconcat("SAVEPOINT printing; CREATE TEMPORARY VIEW printed ",
                                          fact_text(pair.source, "definition"), NULL);
    g_autofree char *printed =
        pg_run(pg, create, NULL, &ignored)
            ? pg_value(pg, "SELECT rtrim(pg_get_viewdef('pg_temp.printed'::regclass), ';')", NULL,
                       &ignored)
            : NULL;
    pg_run(pg, "ROLLBACK TO printing; RELEASE printing", NULL, &ignored);
    const char *target = fact_text(pair.target, "definition");
    size_t head = strlen(target) - MIN(strlen(target), printed != NULL ? strlen(printed) : 0);
    return printed != NULL && g_str_has_suffix(target, printed) &&
           strncmp(target, fact_text(pair.source, "definition"), head) == 0;
}

/* A password is salted anew each time that it is set, and a later server has later extensions. */
static void compare_properties(const struct schema_comparison *comparison, struct pair pair)
{
    json_auto_t *names = json_copy(fact_properties(pair.source));
    json_object_update(names, fact_properties(pair.target));
    json_object_del(names, "password");
    if (!comparison->same_version)
        json_object_del(names, "version");
    /* One of a managed service's has no name here. */
    if (!fact_has(fact_properties(pair.source), "owner"))
        json_object_del(names, "owner");
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(names, name, value)
    {
        compare_value(comparison, pair, name, fact_text(fact_properties(pair.source), name),
                      fact_text(fact_properties(pair.target), name));
    }
}

static void compare_fact(const struct schema_comparison *comparison, struct pair pair)
{
    static const char *const members[] = {"definition", "unique", "generation"};
    bool is_view = fact_is(pair.source, "VIEW") || fact_is(pair.source, "MATERIALIZED VIEW");
    for (size_t index = 0; index < G_N_ELEMENTS(members); index++) {
        if (!facts_agree(pair.source, pair.target, members[index]) &&
            !(is_view && !comparison->same_version && is_same_query(comparison->pg, pair)))
            compare_value(comparison, pair, members[index], fact_text(pair.source, members[index]),
                          fact_text(pair.target, members[index]));
    }
    if (is_view && fact_has(pair.source, "contents") && !fact_has(pair.target, "contents"))
        report(comparison, pair, "is not populated on the target");
    compare_properties(comparison, pair);
}

static int compare_orders(const void *left, const void *right)
{
    double one = json_number_value(json_object_get(*(json_t *const *)left, "order"));
    double other = json_number_value(json_object_get(*(json_t *const *)right, "order"));
    return (one > other) - (one < other);
}

/* Of the columns or labels that the other has too. */
static char *list_order(const json_t *parts, const json_t *counterparts)
{
    g_autoptr(GPtrArray) ordered = g_ptr_array_new();
    const char *identity = NULL;
    json_t *part = NULL;
    json_object_foreach((json_t *)parts, identity, part)
    {
        if (fact_has(part, "order") && fact_has(counterparts, identity))
            g_ptr_array_add(ordered, part);
    }
    g_ptr_array_sort(ordered, compare_orders);
    GString *names = g_string_new(NULL);
    for (unsigned index = 0; index < ordered->len; index++)
        g_string_append_printf(names, "%s%s", index > 0 ? ", " : "",
                               fact_text(ordered->pdata[index], "name"));
    return g_string_free(names, FALSE);
}

/* A role may have more to do on the target's server. */
static void compare_object(const struct schema_comparison *comparison, const json_t *source,
                           const json_t *target)
{
    json_auto_t *ours = facts_by_identity(fact_parts(source));
    json_auto_t *theirs = facts_by_identity(fact_parts(target));
    compare_fact(comparison, (struct pair){source, source, target});
    const char *identity = NULL;
    json_t *part = NULL;
    json_object_foreach(ours, identity, part)
    {
        const struct pair pair = {source, part, json_object_get(theirs, identity)};
        if (pair.target == NULL)
            report(comparison, pair, "is missing on the target");
        else
            compare_fact(comparison, pair);
    }
    json_object_foreach(theirs, identity, part)
    {
        if (!fact_has(ours, identity) && !fact_is(source, "ROLE"))
            report(comparison, (struct pair){source, NULL, part}, "is only on the target");
    }
    g_autofree char *our_order = list_order(ours, theirs);
    g_autofree char *their_order = list_order(theirs, ours);
    compare_value(comparison, (struct pair){source, source, target}, "order", our_order,
                  their_order);
}

static json_t *read_target(struct pg *pg, bool whole, struct error *error)
{
    json_auto_t *facts =
        pg_run(pg, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL TimeZone = 'UTC'", NULL, error)
            ? facts_read(pg, &(struct facts_query){whole, .of_target = true}, error)
            : NULL;
    return facts != NULL && (!whole || facts_add_sums(pg, facts, error)) ? facts_by_identity(facts)
                                                                         : NULL;
}

bool schemas_compare(struct pg *pg, json_t *source, bool whole, bool same_version,
                     json_t *differences, unsigned *count, struct error *error)
{
    const struct schema_comparison comparison = {pg, same_version, differences};
    json_auto_t *ours = facts_by_identity(source);
    json_auto_t *theirs = read_target(pg, whole, error);
    const char *identity = NULL;
    json_t *object = NULL;
    json_object_foreach(theirs != NULL ? ours : NULL, identity, object)
    {
        const struct pair pair = {object, object, json_object_get(theirs, identity)};
        if (fact_has(object, "outside") || (pair.target == NULL && fact_has(object, "of_service")))
            continue;
        ++*count;
        if (pair.target == NULL)
            report(&comparison, pair, "is missing on the target");
        else
            compare_object(&comparison, object, pair.target);
        if (fact_text(object, "note") != NULL)
            report(&comparison, pair, "%s", fact_text(object, "note"));
    }
    json_object_foreach(whole ? theirs : NULL, identity, object)
    {
        if (!fact_has(ours, identity) && !fact_is(object, "ROLE") &&
            !fact_has(object, "of_service"))
            report(&comparison, (struct pair){object, NULL, object}, "is only on the target");
    }
    return theirs != NULL && pg_run(pg, "ROLLBACK", NULL, error);
}
