/* Signals: the operator's orders about tables, as the text of a logical message.
 *
 *     VERB [PATTERNS] [cluster=NAME] [subscription=NAME] [target=NODE]
 *     snapshot [PATTERNS] [cluster=NAME] [publication=NAME]
 */
#pragma once

#include <glib.h>

#include "ctl/procedure/table_life.h"
#include "dataplane/base/error.h"

struct verb_rule {
    const char *name;
    enum table_event event;
    /* Its command sends it through the log. The others take effect at a snapshot of their own. */
    bool by_log;
    const char *detail;       /* Completes "the table ...". */
    bool is_for_publications; /* Then it is for no subscription, and has only a name. */
};

/* NULL if there is none. In any letter case. */
const struct verb_rule *signal_find_verb(const char *name);

/* The texts are owned, and NULL where it does not say. */
struct signal {
    const struct verb_rule *verb;
    char *tables; /* Without them it is for whole subscriptions, with their future tables. */
    char *cluster;
    char *subscription;
    char *target;
    char *publication;
};

/* Clear it whatever the result. The patterns are not checked. */
bool signal_parse(const char *text, struct signal *signal, struct error *error);
void signal_clear(struct signal *signal);

/* For g_free. */
char *signal_text(const struct signal *signal);

bool signal_is_for(const struct signal *signal, const char *cluster, const char *subscription,
                   const char *target);
bool signal_is_for_publication(const struct signal *signal, const char *cluster,
                               const char *publication);

typedef struct signal signal_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(signal_handle, signal_clear)
