/* Facts: what a database's catalogs say of its objects, in a form that any two servers share.
 *
 * They are a JSON object, with a member for each *object* under its key, "CATALOG:OID". An object
 * has its "kind" as SQL spells it, its "schema" ("" for none), its "name", a routine's "arguments",
 * perhaps a "definition", its properties under "set", and its "parts" under keys of their own:
 * columns, indexes, constraints, grants and the like. A part has a "kind", a "name", perhaps a
 * "definition", and properties too. A property that has its usual value is left out. Definitions
 * and properties are SQL. On a source, "bound" changes when their names come to mean other objects.
 * Read them with TimeZone at UTC, since constants are printed in it. */
#pragma once

#include <jansson.h>

#include "store/pg/pg.h"

/* All borrowed. */
struct facts_query {
    /* Also what the rows do not depend on: owners, grants, comments, triggers and so on. */
    bool whole;
    bool outline;   /* Nothing that a lock on a table would keep it waiting for. */
    bool of_target; /* Every role, and not just those that the database needs. */
    /* What a source's roles are called on the target. May be NULL. */
    const json_t *owners;
    /* The text of an array of keys or bare names, to ask for just those; or NULL. */
    const char *wanted;
};

/* Each returns a new reference. A listing has only kinds and names, and a partition's "parent". */
json_t *facts_list(struct pg *pg, const struct facts_query *query, struct error *error);
json_t *facts_read(struct pg *pg, const struct facts_query *query, struct error *error);

/* Gives each large object a checksum as its property "contents", for a comparison. */
bool facts_add_sums(struct pg *pg, json_t *facts, struct error *error);

/* Appends what changes with the whole database's facts, though no catalog that all may read shows
 * it. */
bool facts_digest_hidden(struct pg *pg, GString *digest, struct error *error);

/* A member that is text, borrowed; or NULL. `fact` may be NULL. */
static inline const char *fact_text(const json_t *fact, const char *name)
{
    return json_string_value(json_object_get(fact, name));
}

/* A member that is a whole number, or 0. */
static inline json_int_t fact_number(const json_t *fact, const char *name)
{
    return json_integer_value(json_object_get(fact, name));
}

static inline bool fact_has(const json_t *fact, const char *name)
{
    return json_object_get(fact, name) != NULL;
}

static inline bool fact_is(const json_t *fact, const char *kind)
{
    return g_strcmp0(fact_text(fact, "kind"), kind) == 0;
}

/* Whether both lack the member, or have the same. */
bool facts_agree(const json_t *one, const json_t *other, const char *name);

static inline json_t *fact_parts(const json_t *object)
{
    return json_object_get(object, "parts");
}

static inline json_t *fact_properties(const json_t *fact)
{
    return json_object_get(fact, "set");
}

/* For a trigger or a rule. */
static inline bool fact_fires_on_replicas(const json_t *fact)
{
    const char *firing = fact_text(fact_properties(fact), "firing");
    return firing != NULL && g_str_has_prefix(firing, "ENABLE ");
}

static inline struct qualified_name fact_name(const json_t *object)
{
    return (struct qualified_name){fact_text(object, "schema"), fact_text(object, "name")};
}

/* Whether it has all the members that others count on. Check whatever came over a link. */
bool facts_are_sound(const json_t *facts);

/* These three are for g_free. The identity is what an object, or a part within one, goes by on any
 * server. The label is its name for people, and `part` may be NULL. */
char *fact_identity(const json_t *fact);
char *fact_label(const json_t *object, const json_t *part);
char *fact_kind_text(const json_t *fact);

/* The same objects or parts under their identities, as a new reference. */
json_t *facts_by_identity(const json_t *facts);

uint64_t fact_digest(const json_t *object);

/* Whether the label is one of the names, or lies within one. In a name, * stands for any text. */
bool label_is_among(const char *label, char *const *names);
