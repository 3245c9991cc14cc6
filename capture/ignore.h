/* The transactions that the operator names by id, for capture to leave out. It does the same with
 * those that the application marks, and omissions.h says what either kind leaves in the log. */
#pragma once

#include "dataplane/message/log_format.h"
#include "store/state/state.h"

/* The ids, which are kept in the node's state. Any thread may use it. */
struct ignore_list;

/* The state is borrowed. */
struct ignore_list *ignore_list_load(struct state *state, struct error *error);

/* NULL is allowed. */
void ignore_list_free(struct ignore_list *list);

bool ignore_list_set(struct ignore_list *list, uint32_t xid, bool ignored, struct error *error);

/* Of uint32_t: those that capture has not met yet, for g_array_unref. */
GArray *ignore_list_pending(struct ignore_list *list);

/* For capture, at each commit: why it is to be ignored, or NULL. Never blocks on the disk. The list
 * may be NULL. */
const char *ignore_list_meet(struct ignore_list *list, const struct transaction *transaction);

/* Forgets those that capture met up to that position, which it will not read again. */
bool ignore_list_tend(struct ignore_list *list, uint64_t position, struct error *error);
