/* The desk moves frames between clients' sockets and a broker. It is for the broker's thread,
 * unless a call says otherwise. */
#pragma once

#include "ctl/socket/caller.h"
#include "dataplane/client/tailrace.h"
#include "store/broker/broker.h"

struct desk;

/* Both are borrowed. */
struct desk *desk_new(struct broker *broker, struct waker *waker);

/* Once that thread has ended: hangs up on all, and leaves their visits to the broker. */
void desk_close(struct desk *desk);
void desk_free(struct desk *desk);

/* Any thread. Both take over the connection. The caller is copied. */
void desk_admit(struct desk *desk, int descriptor, const struct caller *caller);
void desk_turn_away(int descriptor, enum tailrace_status status, const char *reason);

void desk_hear(struct desk *desk);

/* Returns whether it has ended any visit, which the broker then has to act on. */
bool desk_answer(struct desk *desk);

void desk_rest(const struct desk *desk, struct rest *rest);
