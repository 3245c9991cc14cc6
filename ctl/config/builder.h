/* Reading one section's values, for the files that build a configuration. */
#pragma once

#include "ctl/config/config.h"
#include "ctl/config/sections.h"
#include "ctl/config/values.h"

/* Failure sticks, so that a section's keys can be read one after another. */
struct builder {
    struct config *config;
    const struct section *section;
    struct error *error;
    bool failed;
    unsigned queue_count;
};

/* Call it when a check of `key` has filled in the error. */
void builder_blame(struct builder *builder, const char *key);

/* Borrowed. NULL if it is absent, or after any failure. */
const char *builder_optional(struct builder *builder, const char *key);
const char *builder_required(struct builder *builder, const char *key);

/* For what only some machines use, for g_free. A variable that is not set fills in
 * `problem` instead of failing. */
char *builder_deferred(struct builder *builder, const char *key, struct error *problem);

/* The same, but as a form (dataplane/runtime/secret.h), to be fetched at each use. */
char *builder_secret(struct builder *builder, const char *key, struct error *problem);

/* That value of the key as an absolute path, for g_free; NULL for NULL. */
char *builder_path(struct builder *builder, const char *key, const char *path);
/* The same, for the key's whole value. */
char *builder_optional_path(struct builder *builder, const char *key);

uint64_t builder_amount(struct builder *builder, const char *key, uint64_t usual,
                        amount_parser parse);

/* The words of a value, with commas or spaces between, for g_strfreev. */
char **builder_list(struct builder *builder, const char *key);

/* From 1 to `limit`; 0 if it is absent. */
unsigned builder_count(struct builder *builder, const char *key, unsigned limit);

/* The place of the key's value among the choices, which end with NULL; 0 if it is absent. */
unsigned builder_choice(struct builder *builder, const char *key, const char *const *choices);

bool builder_says(struct builder *builder, const char *key, const char *choice);

/* For the text of a key, or of a heading. */
bool check_patterns(const char *key, const char *patterns, struct error *error);

/* Fails the key. The complaint follows the key's name. */
void builder_refuse(struct builder *builder, const char *key, const char *complaint);
/* The same, unless it `holds`. */
void builder_require(struct builder *builder, bool holds, const char *key, const char *complaint);

/* Likewise for any of those keys that it has. They end with NULL. */
void builder_forbid(struct builder *builder, const char *const *keys, const char *complaint);

/* The keys that say who writes, once the subscription's others are read. */
void build_mode(struct builder *builder, struct subscription_config *subscription);

/* Adds what those mean to a definition. */
void define_mode(const struct subscription_config *subscription, GString *definition);

/* Once all is defined. */
void add_returns(struct config *config);

void build_node(struct builder *builder);
/* What a [node] or [mirror] section says, for node_config_free. */
struct node_config *build_node_settings(struct builder *builder, const char *name);
void node_config_free(void *item);

/* What concerns the links: in [cluster], and in one of those. */
void build_links(struct builder *builder);
void build_network(struct builder *builder, struct node_config *node);

/* For the section that is being read. Takes over `settings`, which is NULL for the node's own. */
void add_instance(struct builder *builder, struct node_config *node, struct node_config *settings);

/* A [mirror] section, once the nodes are built; and etcd's keys in [cluster]. */
void build_mirror(struct builder *builder);
void build_etcd(struct builder *builder);

/* A [queue] or a [topic] section, once the nodes are built. */
void build_queue(struct builder *builder);
void build_topic(struct builder *builder);

/* Once all those are: the rest of a [queue], an [access], and the rest of a [node] and of a
 * [mirror]. */
void build_dead_letter(struct builder *builder);
void build_access(struct builder *builder);
void finish_node(struct builder *builder);
void build_node_grants(struct builder *builder);

/* What [subscription] and [publication] sections have in common, for subscription_config_free. */
struct subscription_config *build_flow(struct builder *builder);
void subscription_config_free(void *item);

void build_subscription(struct builder *builder);
/* A [publication] section, once the subscriptions are built. */
void build_publication(struct builder *builder);

/* A [table] section, once both of those are. */
void build_mapping(struct builder *builder);
/* Sets its definition, once it has its mappings. */
void define_flow(struct subscription_config *subscription);

/* The keys of ctl/config/monitoring.h. */
void build_monitoring(struct builder *builder);
void build_http(struct builder *builder, struct http_config *http);
void build_alerts(struct builder *builder);
