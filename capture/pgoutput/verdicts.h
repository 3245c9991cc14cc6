/* What the difference between two views of a table calls for. Each returns a notice's reason, which
 * is static, or NULL for no notice. */
#pragma once

#include "capture/capture.h"
#include "capture/pgoutput/view.h"

/* `after` is NULL for a table that is no longer in the view. */
const char *verdict_gone(const struct capture_options *options, const struct seen_table *before,
                         const struct seen_table *after);

/* `before` is NULL for a table that is new to the view. `altered_types` is view_altered_types'. */
const char *verdict_reload(const struct capture_options *options, const struct seen_table *before,
                           const struct seen_table *after, GHashTable *altered_types);

/* Why the stream may lack some of its changes, or NULL. `before` is NULL for a new table. */
const char *verdict_missed(const struct seen_table *before, const struct seen_table *after);
