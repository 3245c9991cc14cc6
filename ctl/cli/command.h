/* Commands are data: one table drives parsing, help, the command line and the command socket. */
#pragma once

#include "ctl/node/node.h"

#define ABOUT_CONFIGURATION \
    "Without -c it reads $TAILRACE_CONFIG, ./tailrace.conf or /etc/tailrace/tailrace.conf."
#define ABOUT_EXIT_STATUS \
    "Exit status: 0 done; 1 failed or timed out; 2 wrong usage or configuration."

enum option {
    OPTION_WAL_LIMIT = 1,
    OPTION_TIMEOUT = 2,
    OPTION_DATABASES = 4, /* --from and --to */
    OPTION_TARGET = 8,    /* --subscription, and --to naming a node */
    OPTION_START = 16,    /* --autostop, --cold, --from-lsn and --standby */
    OPTION_ALL = 32,
    OPTION_AFTER = 64,
    OPTION_LIMIT = 128,
    OPTION_SQL = 256,
    OPTION_NOW = 512,
    OPTION_SCHEMA = 1024,  /* --schema and --accept */
    OPTION_RANGE = 2048,   /* --since and --until */
    OPTION_ANSWERS = 4096, /* --from and --to, each by itself. */
    OPTION_SUBSCRIPTION = 8192,
    OPTION_DRY_RUN = 16384,
    OPTION_MOVE = 32768, /* --force, --abort and --no-hooks */
    OPTION_ACCEPT = 65536,
    OPTION_WAY = 131072,  /* --merge, --discard and --stay */
    OPTION_HEIR = 262144, /* --to, naming an instance */
    OPTION_FORCE = 524288,
    OPTION_MESSAGES = 1048576,
};

enum {
    USUAL_LIMIT = 50
};

enum argument {
    ARGUMENT_NONE,
    ARGUMENT_NODE,
    ARGUMENT_OTHER,
    ARGUMENT_MANY
};

struct invocation {
    const struct command *command;
    char *argument;   /* The one after the command, or NULL. */
    char **arguments; /* All of those. */
    char *config_path;
    char *node;
    char *from;
    char *to;
    char *subscription;
    char *wal_limit;
    char *from_lsn;
    char *after;
    char *limit;
    char *since;
    char *until;
    char *merge;
    char *timeout_text;
    char *data_dir;
    char *id;
    char *correlation;
    char *group;
    char *reply_to;
    char *priority;
    char *expiry;
    char *wait;
    char *exec;
    char **overrides;
    char **accepted;
    char *accept;   /* Those, with commas between. */
    double timeout; /* In seconds; negative for none. */
    bool json;
    bool yes;
    bool sql;
    bool all;
    bool autostop;
    bool cold;
    bool standby;
    bool now;
    bool schema;
    bool dry_run;
    bool force;
    bool abort;
    bool no_hooks;
    bool discard;
    bool stay;
    bool non_persistent;
    bool exclusive;
    bool help;
    bool version;
};

/* What a command has to say. With --json the report is printed, and otherwise the text. */
struct outcome {
    json_t *report; /* An object, to which "ok" and "error" are added. */
    GString *text;
    struct error error;
    bool has_open_list; /* The command has printed the start of the report, up to a list's end. */
};

struct command {
    const char *name;
    const char *usage; /* What follows the name. */
    const char *summary;
    const char *help;
    unsigned options;
    enum argument argument;
    bool (*run)(const struct invocation *invocation, struct outcome *outcome);
    /* Inside a running node, for its socket; NULL if the command makes no sense there. */
    bool (*serve)(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome);
};

/* Ends with a zeroed one. */
extern const struct command commands[];

struct option_rule {
    const char *name;
    char letter;       /* Or 0. */
    unsigned commands; /* A set of enum option; 0 for every command. */
    const char *value; /* Its name in a usage; NULL for a flag. */
    bool repeats;
    size_t place; /* In the invocation, of a bool, a string or a list of strings. */
    const char *help;
};

/* Ends with a zeroed one. */
extern const struct option_rule option_rules[];

static inline bool command_takes(const struct command *command, const struct option_rule *rule)
{
    return rule->commands == 0 || (command->options & rule->commands) != 0;
}

/* `words` start with the program's name. Clear the invocation whatever the result. */
bool invocation_parse(const char *const *words, struct invocation *invocation, struct error *error);
/* The same for a line from a command socket. */
bool invocation_parse_line(const char *line, struct invocation *invocation, struct error *error);
void invocation_clear(struct invocation *invocation);
bool invocation_has(const struct invocation *invocation, const struct option_rule *rule);

/* Whether it is `queue put`, `get`, `browse` or `retry`. */
bool is_about_messages(const struct invocation *invocation);

/* --after, or 0; and --limit, or the usual one. */
bool invocation_read_range(const struct invocation *invocation, uint64_t *after, uint64_t *limit,
                           struct error *error);

/* For one command, or with NULL for the program. For g_free. */
char *command_help(const struct command *command);

struct outcome outcome_new(void);

/* Completes the report, and returns it as a new reference. */
json_t *outcome_report(struct outcome *outcome, bool succeeded);
void outcome_clear(struct outcome *outcome);

/* A socket_handler, whose context is a node. */
json_t *command_serve(void *node, const char *line, int client);

bool run_check(const struct invocation *invocation, struct outcome *outcome);
bool run_setup(const struct invocation *invocation, struct outcome *outcome);
bool run_nodes(const struct invocation *invocation, struct outcome *outcome);
bool run_keygen(const struct invocation *invocation, struct outcome *outcome);
bool run_wait(const struct invocation *invocation, struct outcome *outcome);
bool run_status(const struct invocation *invocation, struct outcome *outcome);
bool run_top(const struct invocation *invocation, struct outcome *outcome);
bool run_init(const struct invocation *invocation, struct outcome *outcome);
bool run_bundle(const struct invocation *invocation, struct outcome *outcome);
bool run_backup(const struct invocation *invocation, struct outcome *outcome);
bool run_restore(const struct invocation *invocation, struct outcome *outcome);
bool run_alerts(const struct invocation *invocation, struct outcome *outcome);
bool run_migrate(const struct invocation *invocation, struct outcome *outcome);
bool run_manual(const struct invocation *invocation, struct outcome *outcome);
bool run_reconfigure(const struct invocation *invocation, struct outcome *outcome);
bool run_switch_log(const struct invocation *invocation, struct outcome *outcome);
bool run_order(const struct invocation *invocation, struct outcome *outcome);
bool run_errand(const struct invocation *invocation, struct outcome *outcome);
bool run_queue(const struct invocation *invocation, struct outcome *outcome);
bool run_move(const struct invocation *invocation, struct outcome *outcome);
bool run_handover(const struct invocation *invocation, struct outcome *outcome);
bool run_promote(const struct invocation *invocation, struct outcome *outcome);
bool run_stranded(const struct invocation *invocation, struct outcome *outcome);
bool run_remove(const struct invocation *invocation, struct outcome *outcome);

bool serve_check(struct node *node, const struct invocation *invocation, int client,
                 struct outcome *outcome);
bool serve_backup(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome);
bool serve_wait(struct node *node, const struct invocation *invocation, int client,
                struct outcome *outcome);
bool serve_reconfigure(struct node *node, const struct invocation *invocation, int client,
                       struct outcome *outcome);
bool serve_order(struct node *node, const struct invocation *invocation, int client,
                 struct outcome *outcome);
bool serve_errand(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome);
bool serve_queue(struct node *node, const struct invocation *invocation, int client,
                 struct outcome *outcome);
bool serve_move(struct node *node, const struct invocation *invocation, int client,
                struct outcome *outcome);
bool serve_handover(struct node *node, const struct invocation *invocation, int client,
                    struct outcome *outcome);
bool serve_stranded(struct node *node, const struct invocation *invocation, int client,
                    struct outcome *outcome);
bool serve_status(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome);
bool serve_migrate(struct node *node, const struct invocation *invocation, int client,
                   struct outcome *outcome);
bool serve_top(struct node *node, const struct invocation *invocation, int client,
               struct outcome *outcome);
