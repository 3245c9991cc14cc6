/* What a mapping says in SQL, read by the server's own parser: a filter, or a list of columns.
 * Failures are ERROR_USAGE. What is built is immutable. */
#pragma once

#include <glib.h>

#include "dataplane/base/error.h"

enum {
    EXPRESSION_SIZE_LIMIT = 64 << 10
};

enum operand_kind {
    OPERAND_COLUMN,
    OPERAND_STRING,
    OPERAND_NUMBER,
    OPERAND_BOOLEAN,
    OPERAND_NULL,
};

struct operand {
    enum operand_kind kind;
    char *text;
    char *type; /* That a string is cast to, or NULL. */
};

enum term_kind {
    TERM_AND,
    TERM_OR,
    TERM_NOT,
    /* For these, the first operand is a column. */
    TERM_COMPARE,
    TERM_IN,
    TERM_LIKE,
    TERM_IS_NULL,
};

/* A comparison is the set of outcomes for which it holds. */
enum outcome_bit {
    IF_LESS = 1,
    IF_EQUAL = 2,
    IF_GREATER = 4
};

struct term {
    enum term_kind kind;
    unsigned parts; /* Of AND, OR and NOT: how many of the expressions that follow are its own. */
    unsigned outcomes;
    bool bytewise;    /* It says COLLATE "C". */
    GArray *operands; /* Of struct operand. */
};

/* Of struct term, each before its parts. For g_array_unref. */
GArray *expression_parse(const char *text, struct error *error);

/* The operator for those outcomes. */
const char *comparison_name(unsigned outcomes);

struct column_choice {
    char *name; /* NULL for *. */
    char *as;   /* NULL if it keeps its name. */
};

/* As in "id, amount AS total, *". Of struct column_choice, for g_array_unref. */
GArray *expression_parse_columns(const char *text, struct error *error);
