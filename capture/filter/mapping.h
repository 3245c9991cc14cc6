/* What a subscription sends of each table, and where that goes. Immutable once the configuration
 * has filled it in, so any thread may read it. */
#pragma once

#include "capture/filter/expression.h"
#include "capture/filter/selection.h"

/* It owns all that it points to. Only `tables` and `text` are always there. */
struct mapping {
    struct selection *tables;
    GArray *filter;  /* From expression_parse. */
    GArray *columns; /* These four from expression_parse_columns. */
    GArray *omitted;
    GArray *key;
    GArray *counters;
    struct selection *into; /* One that makes names. */
    enum destination_kind kind;
    bool drops_deletes;
    bool shared; /* The filter tells its rows from those of others in the same target table. */
    bool loadless;
    bool before_values;
    char *text; /* Differs whenever any of the rest does, but for `tables` and `counters`. */
};

/* Untyped, to serve as the release function of GLib containers. */
void mapping_free(void *mapping);

struct mappings {
    GPtrArray *all;
    bool in_place;   /* The source's node is a target too. */
    bool whole_rows; /* Updates keep the columns that did not change. */
    bool needs_old_rows;
    bool for_peers;  /* Every change is sent just as it was logged. */
    bool for_events; /* So is that of a table with no mapping, and asides are sent too. */
};

/* The first that covers the table, borrowed; or NULL. */
const struct mapping *mappings_find(const struct mappings *mappings,
                                    const struct table_shape *shape);

/* NULL is allowed for the mapping. */
bool mapping_has_counter(const struct mapping *mapping, const char *column);

/* Whether the target's table is to be just like the source's, whichever of the rows it gets. */
bool mappings_keep_shape(const struct mappings *mappings, const struct table_shape *shape);
