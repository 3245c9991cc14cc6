#include "ctl/config/access.h"

#include "ctl/config/builder.h"
#include "ctl/config/nearest.h"
#include "ctl/config/queues.h"

/* Putting and getting are not among them, since they go by the queue. */
static const char *const grantable_commands[] = {
    "backup",       "check",      "diff",           "exceptions",   "handover",      "history",
    "ignore",       "loaded",     "migrate",        "pause",        "queue abandon", "queue drain",
    "queue list",   "queue move", "queue purge",    "queue resume", "queue salvage", "queue show",
    "queue verify", "realign",    "reconfigure",    "reload",       "remove",        "repair",
    "resume",       "set",        "skip",           "snapshot",     "start",         "status",
    "stop",         "stranded",   "support-bundle", "switch-log",   "switchover",    "top",
    "wait",         NULL};

void access_config_free(void *access)
{
    struct access_config *self = access;
    g_strfreev(self->users);
    g_strfreev(self->groups);
    grants_clear(&self->grants);
    g_free(self);
}

static bool check_command(const char *pattern, struct error *error)
{
    struct nearest nearest = {.typed = pattern};
    for (const char *const *command = grantable_commands; *command != NULL; command++) {
        if (g_pattern_match_simple(pattern, *command))
            return true;
        nearest_offer(&nearest, *command);
    }
    if (strcmp(pattern, "queue put") == 0 || strcmp(pattern, "queue get") == 0)
        return fail(error, ERROR_USAGE,
                    "`%s` is granted queue by queue; write `%s = NAMES` instead", pattern,
                    pattern + strlen("queue "));
    return fail(error, ERROR_USAGE,
                "there is no command `%s` to grant; did you mean `%s`? Put commas between them",
                pattern, nearest.name);
}

static bool check_queue(const struct config *config, const char *pattern, struct error *error)
{
    return strchr(pattern, '*') != NULL || config_check_destination(config, pattern, error);
}

static char **split_commands(struct builder *builder)
{
    g_autoptr(GRegex) blanks = g_regex_new("\\s+", G_REGEX_RAW, 0, NULL);
    g_autofree char *text =
        g_regex_replace_literal(blanks, builder_optional(builder, "commands"), -1, 0, " ", 0, NULL);
    return parse_names(text);
}

static char **build_patterns(struct builder *builder, const char *key, const char *usual)
{
    const char *text = builder_optional(builder, key);
    bool of_commands = strcmp(key, "commands") == 0;
    if (text == NULL || g_ascii_strcasecmp(text, "none") == 0)
        return g_strdupv((char *[]){text == NULL ? (char *)usual : NULL, NULL});
    char **patterns = of_commands ? split_commands(builder) : builder_list(builder, key);
    for (char **pattern = patterns; *pattern != NULL && !builder->failed; pattern++) {
        g_autofree char *typed = *pattern;
        *pattern = g_ascii_strdown(typed, -1);
        if (of_commands ? !check_command(*pattern, builder->error)
                        : !check_queue(builder->config, *pattern, builder->error))
            builder_blame(builder, key);
    }
    return patterns;
}

static struct grants build_grants(struct builder *builder, const char *usual)
{
    struct grants grants = {.commands = build_patterns(builder, "commands", usual)};
    grants.puts = build_patterns(builder, "put", usual);
    grants.gets = build_patterns(builder, "get", usual);
    return grants;
}

void build_access(struct builder *builder)
{
    struct access_config *access = g_new0(struct access_config, 1);
    g_ptr_array_add(builder->config->access, access);
    access->users = builder_list(builder, "users");
    access->groups = builder_list(builder, "groups");
    access->grants = build_grants(builder, NULL);
    builder_require(builder, access->users[0] != NULL || access->groups[0] != NULL, "[access]",
                    "is for nobody; add `users` or `groups`");
}

/* A mirror has its node's, so that a takeover changes nobody's rights. */
void build_node_grants(struct builder *builder)
{
    if (builder->section->kind == SECTION_MIRROR) {
        builder_forbid(builder, (const char *const[]){"commands", "put", "get", NULL},
                       "is the same for every instance; move it to the [node]");
        return;
    }
    const struct node_config *node =
        config_node(builder->config, builder->section->name, builder->error);
    for (unsigned index = 0; index < node->instances->len; index++) {
        struct node_config *settings = node_instance(node, index)->settings;
        (index == 0 ? (struct node_config *)node : settings)->grants = build_grants(builder, "*");
    }
}
