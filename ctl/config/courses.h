/* What the courses (store/topology/course.h) make of a configuration. They outrank the file, or a
 * restart would undo a switchover. */
#pragma once

#include "ctl/config/config.h"

/* Once, on a configuration that has the file's directions. `courses` are by subscription. */
bool config_impose_courses(struct config *config, const json_t *courses, struct error *error);

/* A copy of any configuration, with these in place of its own. */
struct config *config_with_courses(const struct config *config, const json_t *courses,
                                   struct error *error);

/* Those that have been imposed, as a new reference. */
json_t *config_courses(const struct config *config);

/* Text that is the same for two sets of courses if they give the node the same parts. For g_free.
 */
char *courses_layout(const struct config *config, const json_t *courses,
                     const struct node_config *node);

/* Why its direction cannot be reversed, as a static text that follows its name; or NULL. */
const char *subscription_is_irreversible(const struct subscription_config *subscription);
