/* The mirror's logical layer: the catalogs' rows as of the change being decoded. It moves only at
 * commits, in step with the committing transaction's own rows. */
#pragma once

#include <glib.h>

#include "capture/catalog/journal.h"
#include "capture/codec/codec.h"

struct catalog;

/* `tablespace` is the database's. */
struct catalog *catalog_new(uint32_t tablespace);

/* With its layouts, and no rows. */
struct catalog *catalog_new_like(const struct catalog *model);
void catalog_free(struct catalog *catalog);

/* The database's, from encoding_find. Until this is called, it is UTF8. */
void catalog_set_encoding(struct catalog *catalog, const char *encoding);

/* A name from a row, in UTF-8. Borrowed until the catalog changes. */
const char *catalog_convert_name(const struct catalog *catalog, const char *name);

/* From now on, every change is also written to this borrowed journal. */
void catalog_record(struct catalog *catalog, struct buffer *journal);

bool catalog_set_layout(struct catalog *catalog, enum catalog_kind kind, struct slice description);
bool catalog_parse(const struct catalog *catalog, enum catalog_kind kind, struct slice tuple,
                   union catalog_row *row);

/* Either tuple may be empty. False if one is malformed. */
bool catalog_change(struct catalog *catalog, enum catalog_kind kind, struct slice old,
                    struct slice new);

/* Differs after every change. What the functions below give is borrowed until then. */
uint64_t catalog_generation(const struct catalog *catalog);

/* `number` is a column's or a parent's, in pg_attribute and pg_inherits; otherwise 0. */
bool catalog_find(const struct catalog *catalog, enum catalog_kind kind, uint32_t oid,
                  int32_t number, union catalog_row *row);

/* That OID, in the high half, and that number. */
uint64_t catalog_row_key(enum catalog_kind kind, const union catalog_row *row);

/* Finds a row whose key is not in that set (of uint64_t). */
bool catalog_find_other(const struct catalog *catalog, enum catalog_kind kind, GHashTable *keys,
                        uint64_t *key);

enum catalog_link {
    LINK_FILE,     /* From a file to the relation in it. Two share one in the middle of a swap. */
    LINK_TOAST,    /* From a TOAST relation to its table. */
    LINK_INDEX,    /* From a table to its indexes. */
    LINK_CHILD,    /* From a table to its partitions or heirs. */
    LINK_SCHEMA,   /* From a schema to its tables. */
    LINK_RANGE,    /* From a multirange type to its range type. */
    LINK_NOT_HEAP, /* From 0 to the tables of other access methods than heap. */
    LINK_WRAPPER,  /* From a type, unless built in, to its arrays, domains, ranges or multirange. */
    LINK_COLUMN,   /* From a type, unless built in, to the relations with a column of it. */
    LINK_LABEL,    /* From an enum to its labels. */
};

/* The lowest OID above `after` that `from` is linked to; 0 if there is none. */
uint32_t catalog_linked(const struct catalog *catalog, enum catalog_link link, uint64_t from,
                        uint32_t after);

/* The key of a file in the row's tablespace. */
uint64_t catalog_file(const struct catalog *catalog, const struct class_row *class,
                      uint32_t number);

const struct type_catalog *catalog_types(const struct catalog *catalog);

void catalog_dump(const struct catalog *catalog, struct buffer *journal);

/* For tables keyed by a uint64_t. GLib's own takes only the low half in some versions. */
unsigned catalog_hash_key(const void *key);

/* Its members start with such a key, and are freed with g_free. */
GHashTable *catalog_key_set_new(void);
