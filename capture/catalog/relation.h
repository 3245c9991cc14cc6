/* What capture does with a relation's rows, and how it reads them, as the catalogs now stand. */
#pragma once

#include "capture/catalog/catalog.h"
#include "capture/filter/selection.h"

enum relation_role {
    ROLE_IGNORED,
    ROLE_TABLE,   /* A selected table. */
    ROLE_TOAST,   /* The TOAST relation of one. */
    ROLE_REWRITE, /* It receives the next contents of the table `rewrites`. */
};

/* A column as it is stored, dropped or not. */
struct attribute {
    struct storage storage;
    enum codec_shortcut shortcut; /* None, if it is dropped. */
    bool dropped;
    uint8_t key; /* Its place in that, from 1; or 0. */
    uint32_t type;
    const char *name;
    struct codec *codec; /* NULL if the type is not decoded. */
    bool has_missing;    /* Otherwise it is null in tuples that end before it. */
    struct stored_value missing;
    struct buffer missing_array; /* What that points into. */
};

struct relation {
    uint32_t oid;
    enum relation_role role;
    uint32_t rewrites;
    uint64_t generation; /* The catalog's, when this was true. */

    /* ROLE_TABLE only. */
    struct table *table;
    GArray *ancestors; /* Their OIDs, nearest first. */
    bool logs_key;     /* Its replica identity is an index. */
    bool whole;        /* The catalogs describe all of it, as they do between statements. */
    struct attribute *attributes;
    size_t attribute_count;
};

struct relations;

/* All borrowed. */
struct relations *relations_new(const struct catalog *catalog,
                                const struct selection *const *selections, size_t selection_count);
void relations_free(struct relations *relations);

/* Borrowed until the catalog changes. NULL if it knows no relation in that file. */
const struct relation *relations_in_file(struct relations *relations, uint64_t file);

/* As selections_tell_apart, for its own. */
bool relations_selected_apart(const struct relations *relations, const struct table *inside,
                              const struct table *outside);

/* Frees what is remembered about a file that has been dropped. */
void relations_forget(struct relations *relations, uint64_t file);

/* Never NULL: an unknown OID is ignored. For `relation_free`, which allows NULL. */
struct relation *relation_new(const struct relations *relations, uint32_t oid);
void relation_free(struct relation *relation);

/* These fail if a selected table has another access method than heap, and so logs no rows. */
bool relation_check_storage(const struct relations *relations, const struct relation *relation,
                            struct error *error);
bool relations_check_storage(const struct relations *relations, struct error *error);

typedef struct relation relation_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(relation_handle, relation_free)
