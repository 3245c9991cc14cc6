#include "apply/schema/likeness.h"

bool likeness_of_type(const struct column *source, struct qualified_name type, int64_t modifier)
{
    bool both_text = type_is_text(type) && type_is_text(source->type);
    bool wider = both_text && source->type_modifier >= 0 && modifier > source->type_modifier;
    return types_are_alike(source->type, type) &&
           (modifier == source->type_modifier || modifier < 0 || wider);
}

char *likeness_spell_type(struct pg *pg, const struct column *source)
{
    struct error ignored;
    g_autofree char *modifier = g_strdup_printf("%d", source->type_modifier);
    g_autofree char *text =
        pg_value(pg,
                 "SELECT format_type(t.oid, $3) FROM pg_type t JOIN pg_namespace n"
                 " ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2",
                 PG_ARGUMENTS(source->type.schema, source->type.name, modifier), &ignored);
    return text != NULL && text[0] != '\0' ? g_steal_pointer(&text)
                                           : qualified_name_text(source->type);
}

/* The first of the lines that the other side lacks, or "". Their order means nothing. */
static const char *first_missing(char **lines, char **others)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **line = others; *line != NULL; line++)
        g_hash_table_add(known, *line);
    for (char **line = lines; *line != NULL; line++) {
        if (!g_hash_table_contains(known, *line))
            return *line;
    }
    return "";
}

static bool compare_types(const char *source, const char *target, struct error *error)
{
    if (strcmp(source, target) == 0)
        return true;
    g_auto(GStrv) source_lines = g_strsplit(source, "\n", -1);
    g_auto(GStrv) target_lines = g_strsplit(target, "\n", -1);
    const char *source_only = first_missing(source_lines, target_lines);
    const char *target_only = first_missing(target_lines, source_lines);
    return (source_only[0] == '\0' && target_only[0] == '\0') ||
           fail(error, ERROR_OPERATOR,
                "holds a type that is defined differently; alter the target's to match. The "
                "source has %s, and the target %s",
                source_only[0] != '\0' ? source_only : "another kind of type",
                target_only[0] != '\0' ? target_only : "another kind of type");
}

/* A dump and restore moves the cast in `varchar_column IN (...)` from the list to its items. */
static GString *without_casts_to_text(const char *expression)
{
    GString *text = g_string_new(expression);
    g_string_replace(text, "::text[]", "", 0);
    g_string_replace(text, "::text", "", 0);
    return text;
}

bool likeness_of_definition(struct column_definition source, struct column_definition target,
                            struct error *error)
{
    if (!compare_types(source.types, target.types, error))
        return false;
    /* An ordinary column takes the source's values. */
    if (target.expression[0] == '\0')
        return true;
    g_autoptr(GString) source_form = without_casts_to_text(source.expression);
    g_autoptr(GString) target_form = without_casts_to_text(target.expression);
    return g_string_equal(source_form, target_form) ||
           fail(error, ERROR_OPERATOR,
                "is generated differently; alter the target's to match. The source has (%s), and "
                "the target (%s)",
                source.expression, target.expression);
}
