/* The text of statements and their arguments. Nothing here needs a connection. */
#pragma once

#include <glib.h>

#include "dataplane/message/table.h"

/* Always quoted. */
void sql_append_identifier(GString *sql, const char *identifier);
void sql_append_literal(GString *sql, const char *text);
void sql_append_name(GString *sql, struct qualified_name name);

/* Adds an item to the text of an array, which starts as "" or "{}". */
void pg_list_add(GString *literal, const char *item);

struct number_text {
    char text[24];
};

/* As a bigint. */
struct number_text number_text(uint64_t number);
