/* Asides: what capture writes for publications alone.
 *
 * Where a target is to reload a table, a notice takes the place of its rows. A publication needs
 * those rows all the same, or else to hear that they are lost. Both come with a descriptor of their
 * own, which every other reader of the log passes over. One thread. */
#pragma once

#include "capture/filter/selection.h"
#include "dataplane/message/log_writer.h"

/* Zeroed memory writes none. */
struct asides {
    const struct selection *const *published; /* Borrowed. Ends with NULL, or is NULL. */
    GHashTable *met;
};

/* Borrowed until `asides_forget`. NULL if no publication has the table. */
struct table *asides_describe(struct asides *asides, const struct table *table);

/* Writes one such notice for a table until `asides_forget`. The reason begins with REASON_LOSS. */
void asides_tell_loss(struct asides *asides, struct log_writer *log, const struct table *table,
                      const char *reason);

/* Between transactions. It frees all. */
void asides_forget(struct asides *asides);

bool table_is_aside(const struct table *table);
