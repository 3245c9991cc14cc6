/* Which tables a subscription covers. Immutable once built, so any thread may ask.
 *
 * Patterns are separated by commas or spaces. Each is SCHEMA.TABLE, or TABLE for one in public, or
 * a lone * for the whole database. As in SQL, letters fold to lower case outside double quotes;
 * there, too, * stands for any run of characters and ? for any one. A partition follows its
 * parents. System schemas, the schema `tailrace` and pg_cron's tables never match. */
#pragma once

#include <glib.h>

#include "dataplane/base/error.h"
#include "dataplane/message/table.h"

struct selection;

/* `exclude` may be NULL. */
struct selection *selection_new(const char *tables, const char *exclude, struct error *error);
void selection_free(struct selection *selection);

/* Before it is shared: leaves out what the other includes. */
void selection_exclude(struct selection *selection, const struct selection *other);

/* Reads only the shape's name and ancestors. */
bool selection_matches(const struct selection *selection, const struct table_shape *shape);

/* Whether any of them matches the table `inside` and not `outside`. */
bool selections_tell_apart(const struct selection *const *selections, size_t count,
                           const struct table *inside, const struct table *outside);

/* Whether it is the whole database, but for any exclusions. */
bool selection_is_whole(const struct selection *selection);

/* Whether it is one pattern, which has no ? and so can make names. */
bool selection_makes_names(const struct selection *selection);

/* For such a one: its schema and its name, for g_free, where each * is that part of `name`. */
void selection_make_name(const struct selection *selection, struct qualified_name name,
                         char **schema, char **table);

/* The same for every spelling of the same patterns. Borrowed. */
const char *selection_text(const struct selection *selection);

/* The `tables` patterns that match none of `tables` (of struct table), as borrowed strings in an
 * array for g_ptr_array_unref. */
GPtrArray *selection_unmatched(const struct selection *selection, const GPtrArray *tables);

/* The same for the `exclude` patterns. */
GPtrArray *selection_unmatched_exclusions(const struct selection *selection,
                                          const GPtrArray *tables);

typedef struct selection selection_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(selection_handle, selection_free)
