#include "capture/filter/mapping.h"

void mapping_free(void *mapping)
{
    struct mapping *self = mapping;
    selection_free(self->tables);
    selection_free(self->into);
    g_clear_pointer(&self->filter, g_array_unref);
    g_clear_pointer(&self->columns, g_array_unref);
    g_clear_pointer(&self->omitted, g_array_unref);
    g_clear_pointer(&self->key, g_array_unref);
    g_clear_pointer(&self->counters, g_array_unref);
    g_free(self->text);
    g_free(self);
}

const struct mapping *mappings_find(const struct mappings *mappings,
                                    const struct table_shape *shape)
{
    for (unsigned index = 0; mappings->all != NULL && index < mappings->all->len; index++) {
        const struct mapping *mapping = mappings->all->pdata[index];
        if (selection_matches(mapping->tables, shape))
            return mapping;
    }
    return NULL;
}

bool mapping_has_counter(const struct mapping *mapping, const char *column)
{
    for (unsigned index = 0;
         mapping != NULL && mapping->counters != NULL && index < mapping->counters->len; index++) {
        if (strcmp(g_array_index(mapping->counters, struct column_choice, index).name, column) == 0)
            return true;
    }
    return false;
}

bool mappings_keep_shape(const struct mappings *mappings, const struct table_shape *shape)
{
    const struct mapping *mapping = mappings_find(mappings, shape);
    return !mappings->in_place &&
           (mapping == NULL ||
            (mapping->kind == DESTINATION_COPY && !mapping->drops_deletes && !mapping->shared &&
             mapping->into == NULL && mapping->columns == NULL && mapping->omitted == NULL &&
             mapping->key == NULL));
}
