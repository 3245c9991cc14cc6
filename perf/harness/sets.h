/* The rows of one step of a batch, held in binary, ready to be written by COPY or as arrays. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

#include "perf/workloads/workload.h"

struct set;

/* `rows` is the step's query, made complete. */
struct set *set_make(PGconn *session, const struct step *step, const char *rows);
void set_free(void *set);

/* `prepared` has the names of the session's statements, and takes new ones, for g_free. */
void set_write(const struct set *set, PGconn *session, GHashTable *prepared);
