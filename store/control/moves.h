/* What a database's control schema has of the moves of the writing role. */
#pragma once

#include <jansson.h>

#include "store/control/progress.h"

/* A copy of the courses (store/topology/course.h), for when the data_dir is lost. Reading merges
 * them in. Both do nothing where there is no control schema. */
bool moves_read_courses(struct pg *pg, const char *cluster, json_t *courses, struct error *error);
bool moves_store_courses(struct pg *pg, const char *cluster, const json_t *courses,
                         struct error *error);

/* Notes that the database has all the rows that the move of that ticket counts on. A restore or a
 * promotion that loses any of them loses this too. Gives the position of the progress row. */
bool moves_seal(struct pg *pg, const struct progress_key *key, uint64_t ticket, uint64_t *position,
                struct error *error);

/* In the caller's transaction: notes that it has taken up the stream that the ticket is for. */
bool moves_spend_ticket(struct pg *pg, const struct progress_key *key, uint64_t ticket,
                        struct error *error);

/* How far a stranded source's log has been merged into this database; 0 if not at all. */
bool moves_read_merged(struct pg *pg, const struct progress_key *key, uint64_t *position,
                       struct error *error);

/* In the transaction that merges it. */
bool moves_note_merged(struct pg *pg, const struct progress_key *key, uint64_t position,
                       struct error *error);

bool moves_forget_merged(struct pg *pg, const struct progress_key *key, struct error *error);
