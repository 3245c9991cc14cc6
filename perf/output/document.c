#include "perf/output/document.h"

#include <stdlib.h>

enum {
    MOST_DECIMALS = 6,
    SIGNIFICANT_DIGITS = 9
};

json_t *document_read(const char *path, GError **error)
{
    g_autofree char *text = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &text, &size, error))
        return NULL;
    json_error_t problem;
    json_t *document = json_loadb(text, size, 0, &problem);
    if (json_is_array(json_object_get(document, "figures")))
        return document;
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "%s is not what a run writes: %s", path,
                document == NULL ? problem.text : "it has no list of figures");
    json_decref(document);
    return NULL;
}

/* By renaming, which also replaces a file that a run through sudo left to root. */
bool document_write(const json_t *document, const char *path, GError **error)
{
    char *text = json_dumps(document, JSON_INDENT(2) | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
    g_autofree char *lines = g_strconcat(text, "\n", NULL);
    free(text);
    return g_file_set_contents(path, lines, -1, error);
}

const char *document_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

char *document_heading(const json_t *document)
{
    return g_strdup_printf("Tailrace %s, PostgreSQL %g, %g cores%s",
                           document_text(document, "tailrace"),
                           json_number_value(json_object_get(document, "postgresql")),
                           json_number_value(json_object_get(document, "cores")),
                           json_is_true(json_object_get(document, "quick")) ? ", quick run" : "");
}

char *document_number(const json_t *figure, double number)
{
    json_int_t decimals = json_integer_value(json_object_get(figure, "decimals"));
    return g_strdup_printf("%.*f", (int)CLAMP(decimals, 0, MOST_DECIMALS), number);
}

char *document_value(const json_t *figure)
{
    const json_t *value = json_object_get(figure, "value");
    if (!json_is_number(value))
        return g_strdup("none");
    g_autofree char *number = document_number(figure, json_number_value(value));
    return g_strjoin(" ", number, document_text(figure, "unit"), NULL);
}

const char *document_goal(const json_t *figure, double *bound)
{
    const json_t *goal = json_object_get(figure, "goal");
    const char *word = json_object_get(goal, "under") != NULL ? "under" : "over";
    *bound = json_number_value(json_object_get(goal, word));
    return json_is_number(json_object_get(goal, word)) ? word : NULL;
}
