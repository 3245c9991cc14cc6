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
};

/* Call it when a check of `key` has filled in the error. */
void builder_blame(struct builder *builder, const char *key);

/* Borrowed. NULL if it is absent, or after any failure. */
const char *builder_optional(struct builder *builder, const char *key);
const char *builder_required(struct builder *builder, const char *key);

uint64_t builder_amount(struct builder *builder, const char *key, uint64_t usual,
                        amount_parser parse);

/* From 1 to `limit`; 0 if it is absent. */
unsigned builder_count(struct builder *builder, const char *key, unsigned limit);

/* The place of the key's value among the choices, which end with NULL; 0 if it is absent. */
unsigned builder_choice(struct builder *builder, const char *key, const char *const *choices);

bool builder_says(struct builder *builder, const char *key, const char *choice);

/* For the text of a key, or of a heading. */
bool check_patterns(const char *key, const char *patterns, struct error *error);

/* A [table] section, once the subscriptions are built. */
void build_mapping(struct builder *builder);
