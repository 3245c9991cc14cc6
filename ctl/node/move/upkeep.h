/* What a steward does to the database and the data_dir. One thread at a time, which blocks. */
#pragma once

#include "ctl/setup/site.h"
#include "store/control/progress.h"

struct upkeep;

/* The site is borrowed. */
struct upkeep *upkeep_new(const struct site *site);
void upkeep_free(struct upkeep *upkeep);

/* Of the courses, the subscription's. It always has a source. */
struct course upkeep_find_course(const json_t *courses,
                                 const struct subscription_config *subscription);

/* Whether the node has, or is to have, any fence. Those need looking after. */
bool upkeep_has_fences(const struct upkeep *upkeep, const json_t *courses);

bool upkeep_set_fences(struct upkeep *upkeep, struct pg *pg, const json_t *courses,
                       struct error *error);

/* For a node that has the parts that the courses call for: deletes what it had in other roles. */
bool upkeep_tidy(const struct upkeep *upkeep, struct pg *pg, const json_t *courses,
                 struct error *error);

/* The tables that the subscription has in this database, as the text of an oid[]. For g_free. */
char *upkeep_list_tables(struct pg *pg, const struct progress_key *key,
                         const struct subscription_config *subscription, bool by_selection,
                         struct error *error);
