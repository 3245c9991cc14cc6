/* The statements for each kind of object, part and property, as phrases with gaps:
 *
 *     {object}           the object's kind and name
 *     {name}, {schema}   its name in SQL, and its schema's
 *     {on}               its kind, as GRANT spells it
 *     {part}             the part's name, quoted; {raw} as it is; {literal} as a string
 *     {value}            whatever the caller gives
 *     {ANY OTHER}        that member or property of the part, or else of the object
 *
 * A phrase that is "" needs no statement, and NULL means that there is none that would do. */
#pragma once

#include "store/schema/facts.h"

struct object_phrases {
    const char *kind;
    const char *create; /* NULL for pg_dump's. */
    const char *create_otherwise;
    const char *replace; /* For a new definition. */
    const char *drop;
    const char *on;
    bool has_own_name; /* It is one identifier, in a schema or not, and can be changed. */
};

struct part_phrases {
    const char *kind;
    const char *create;
    const char *drop;
    const char *rename; /* To {value}. */
    bool restricts;     /* Rows may break it. */
};

struct property_phrases {
    const char *kind; /* Of the part, or NULL for an object's. */
    const char *name;
    const char *set;
    const char *set_otherwise;
    const char *reset;
    bool restricts;
    bool is_inborn; /* What the target has at first is taken to be right. */
};

/* Never NULL. Kinds are listed in the order in which to create them, and compare as pointers. */
const struct object_phrases *phrases_of_object(const json_t *object);
const struct part_phrases *phrases_of_part(const json_t *part);

/* Walks those for an object or a part, in the order in which to set them. NULL gives the first, and
 * follows the last. */
const struct property_phrases *phrases_next_property(const json_t *fact, bool is_part,
                                                     const struct property_phrases *last);

/* `part` and `value` may be NULL. For g_free. */
char *phrase_fill(const char *phrase, const char *database, const json_t *object,
                  const json_t *part, const char *value);
