/* The SQL that writes rows, for one row or for a set. A set's columns are passed as arrays.
 *
 * A parameter has its column's type without the size, whether it comes in binary or as text. So the
 * server reads it by the type's own function, and refuses what does not fit, where a cast to the
 * column's full type would cut it short. */
#pragma once

#include "apply/schema/binding.h"

enum {
    TEXT_TYPE = 25,
    TEXT_ARRAY_TYPE = 1009
};

enum verb {
    VERB_INSERT = 'i',
    VERB_UPDATE = 'u',
    VERB_DELETE = 'd',
    VERB_FIND = 'f', /* Only counts the rows that match. */
    /* Likewise, and keeps others from writing them. Among peers VERB_FIND does too. */
    VERB_LOCK = 'l',
    /* An update that adds to each counter its new value, less any checked one. One row only. */
    VERB_MERGE = 'm',
    /* A delete and an insert, for the columns that UPDATE refuses to set. One row only. */
    VERB_REPLACE = 'r',
    VERB_CALL = 'p', /* Of a procedure, for one row. */
    VERB_COPY = 'c', /* In binary. Its rows are its data, and it has no parameters. */
};

/* What a statement does with a column. Its parameters are the written columns, the matched ones
 * and the checked ones, each in the descriptor's order. */
enum usage {
    USAGE_WRITE = 1,
    USAGE_MATCH = 2,
    USAGE_CHECK = 4 /* The row must have that value too. */
};

enum manner {
    MANNER_SET = 's',
    MANNER_ROW = '1',
    /* Without a unique key, compares rows by their text and not by their bytes. */
    MANNER_ROW_BY_TEXT = 't',
    /* An insert, update or delete that fails on the server unless it touches one row. */
    MANNER_CHECKED_ROW = 'k',
};

struct statement_form {
    enum verb verb;
    enum manner manner;
    const uint8_t *usages; /* One for each column. */
};

struct statement {
    char *sql;
    GArray *types;        /* Of Oid. */
    GPtrArray *matched;   /* The names of the columns that it matches or checks, borrowed. */
    const char *encoding; /* Of its parameters; NULL for the session's own. Static. */
    char name[16];        /* Empty for one that is not worth preparing. */
    bool is_copy;
    bool checks_count;
    bool compares; /* A row that it misses may be there all the same. */
};

/* Sets need `binding->by_key`, unless they are inserts. In a set, a column with no array type is
 * passed as an array of text, and needs its `text_cast`. */
struct statement *statement_for_rows(const struct binding *binding,
                                     const struct statement_form *form);

/* Takes values of the reference's columns, and gives a row for each that breaks it. */
struct statement *statement_for_reference(const struct binding *binding,
                                          const struct reference *reference, bool for_set);

/* The end of an INSERT of the written columns that replaces the rows which have their keys. */
void statement_append_overwrite(const struct binding *binding, GString *sql);

/* What stands for a TRUNCATE where that will not do: in a shared table, and in a condensed history,
 * where it takes the position and the time. For g_free; otherwise NULL. */
char *statement_emptying_sql(const struct binding *binding, const char *position, const char *time);

/* `types` ends with 0. */
struct statement *statement_new(const char *name, const char *sql, const Oid *types);

/* Untyped, to serve as the release function of GLib containers. */
void statement_free(void *statement);
