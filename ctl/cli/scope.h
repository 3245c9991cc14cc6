/* What a command works on: the configuration, and the nodes of it that the user has chosen. */
#pragma once

#include "ctl/cli/command.h"
#include "dataplane/base/clock.h"

/* For a running node's answer to `status`. */
#define SCOPE_ANSWER_PATIENCE (15 * SECOND)

struct scope {
    struct config *config;
    GPtrArray *nodes; /* Of struct node_config: the one named, or all. */
    GPtrArray *sites; /* Theirs, once opened. */
    bool whole;       /* No node was named. */
    const char *name; /* As it was typed, or NULL. */
    char *own_file;   /* The text of the file, where a mirror's copy has outranked it; or NULL. */
    char *generated;  /* The text of a configuration made from --from and --to. */
};

/* The text of this machine's configuration file. */
static inline const char *scope_own_file(const struct scope *scope)
{
    return scope->own_file != NULL ? scope->own_file : scope->config->text;
}

/* Clear the scope whatever the result. */
bool scope_load(const struct invocation *invocation, struct scope *scope, struct error *error);

/* The data_dir of a running node is left unopened, unless `access` is SITE_CREATE. */
bool scope_open_sites(struct scope *scope, enum site_access access, const struct halt *halt,
                      struct error *error);

/* Gives an unopened site the log source that its running node reports, which may be NULL. */
void scope_adopt_log(struct site *site, const json_t *node_report);

/* Gives the command line to any chosen node that runs on this machine. Returns its answer as a new
 * reference, or NULL if there is none or the command failed. */
json_t *scope_ask(const struct scope *scope, const char *line, uint64_t deadline,
                  struct error *error);
json_t *scope_ask_status(const struct scope *scope, struct error *error);

/* Fails unless TABLES, --subscription and --to, as far as they are given, make sense together. */
bool scope_check_tables(const struct config *config, const struct invocation *invocation,
                        const char *tables, struct error *error);

/* Appends --subscription and --to to a line for a node. */
void scope_append_choice(const struct invocation *invocation, GString *line);

/* Fails as a node's answer says that its command did. */
bool scope_take_verdict(const json_t *answer, struct error *error);

void scope_clear(struct scope *scope);

typedef struct scope scope_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(scope_handle, scope_clear)
