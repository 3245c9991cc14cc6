#include "capture/pgoutput/verdicts.h"

static bool loses_selection(const struct capture_options *options, const struct seen_table *from,
                            const struct seen_table *to)
{
    return selections_tell_apart(options->selections, options->selection_count, from->table,
                                 to->table);
}

const char *verdict_gone(const struct capture_options *options, const struct seen_table *before,
                         const struct seen_table *after)
{
    if (after == NULL)
        return "was dropped, or left the selection";
    if (before->table->outline == after->table->outline && before->parent == after->parent)
        return NULL;
    const struct table_shape *old = &before->table->shape;
    const struct table_shape *new = &after->table->shape;
    if (!qualified_name_equal(old->name, new->name))
        return REASON_RENAMED;
    if (before->parent != 0 &&
        (before->parent != after->parent || new->ancestor_count < old->ancestor_count))
        return "was detached from its parent";
    return loses_selection(options, before, after) ? REASON_RENAMED " or moved out of the selection"
                                                   : NULL;
}

/* ALTER TABLE rewrites only together with a change to a column's catalog row, which TRUNCATE,
 * VACUUM FULL and CLUSTER leave alone. */
static const char *why_column_differs(const struct seen_table *before, size_t old,
                                      const struct seen_table *after, size_t new)
{
    const struct column *was = &before->table->shape.columns[old];
    const struct column *is = &after->table->shape.columns[new];
    if (strcmp(was->name, is->name) != 0)
        return "had a column renamed";
    if (((was->flags ^ is->flags) & COLUMN_KEY) != 0)
        return "has another key";
    if (!types_are_alike(was->type, is->type) &&
        before->columns[old].type != after->columns[new].type)
        return "had a column's type changed";
    if (before->columns[old].xmin == after->columns[new].xmin)
        return NULL;
    if (before->file != after->file)
        return "was rewritten";
    return (is->flags & COLUMN_VIRTUAL) != 0 ? "had a generated column altered" : NULL;
}

/* Targets match columns by name, and the catalog forgets what a dropped column was called. */
static const char *why_column_is_news(const struct seen_table *before,
                                      const struct seen_table *after, size_t new)
{
    if (after->columns[new].has_missing || before->file != after->file)
        return REASON_GAINED " with a default";
    if (after->columns[new].number != new + 1)
        return REASON_GAINED " that may have a dropped one's name";
    return (after->table->shape.columns[new].flags & COLUMN_KEY) != 0 ? "has another key" : NULL;
}

static const char *why_columns_differ(const struct seen_table *before,
                                      const struct seen_table *after, GHashTable *altered_types)
{
    size_t old_count = before->table->shape.column_count;
    size_t old = 0;
    for (size_t new = 0; new < after->table->shape.column_count; new ++) {
        const struct seen_column *column = &after->columns[new];
        while (old < old_count && before->columns[old].number < column->number)
            old++;
        const char *reason = old < old_count ? why_column_differs(before, old, after, new)
                                             : why_column_is_news(before, after, new);
        if (reason != NULL)
            return reason;
        if (g_hash_table_contains(altered_types, GUINT_TO_POINTER(column->type)))
            return "holds an enum or a composite type that was altered";
    }
    return NULL;
}

const char *verdict_reload(const struct capture_options *options, const struct seen_table *before,
                           const struct seen_table *after, GHashTable *altered_types)
{
    if (before == NULL)
        return REASON_CREATED ", or came into the selection";
    /* Its load is refused until it can be followed, and then it gets a new stamp. */
    if (after->membership == 0)
        return before->membership != 0 ? "is no longer published whole" : NULL;
    const char *gone = verdict_gone(options, before, after);
    if (gone != NULL)
        return gone;
    if (before->parent != after->parent)
        return "was attached to a parent";
    if (before->table->outline != after->table->outline && loses_selection(options, after, before))
        return "came into the selection";
    if (before->membership != after->membership)
        return "may have been out of the publication for a time";
    /* The server refuses SET UNLOGGED only for a table that a publication lists by itself. */
    if (before->file != after->file && !after->listed)
        return "has a new file, as after a time of being unlogged";
    return why_columns_differ(before, after, altered_types);
}

/* A table that seems new may have had rows before it was published, or selected. */
const char *verdict_missed(const struct seen_table *before, const struct seen_table *after)
{
    if (after->membership == 0)
        return NULL;
    if (before == NULL)
        return REASON_LATE;
    return before->membership != after->membership ? REASON_LOSS
               " any changes from while it was out of the server's publication"
                                                   : NULL;
}
