/* A fitting: brings some of a target's objects from what the roster has to what is wanted.
 *
 * It compares three sets of facts (store/schema/facts.h): the roster's, the wanted ones, and the
 * target's own. It acts only where the first two differ and the target is not there yet. So it can
 * be repeated at any point, and leaves alone what the target's owner has made different.
 *
 * Statements are tried in a rough order, and again for as long as any gets through, which settles
 * their dependencies. One that the target refuses becomes a note. What would take long, and needs
 * no exclusive lock, is left as a chore. */
#pragma once

#include "store/control/roster.h"

/* One object. It owns its key and its references. */
struct revision {
    char *key;
    json_t *base;    /* The roster's, or NULL. */
    json_t *want;    /* NULL if it is to go. */
    uint64_t digest; /* For the roster, once all is done. */
    char *contents;  /* The roster's, or NULL. */
    /* `want` is the roster's own with a few changes. Nothing is created but columns and labels. */
    bool is_patch;
    bool is_leaving;   /* The roster forgets it afterwards. */
    bool is_dry;       /* Any statement fails the fitting instead. */
    bool is_loading;   /* A table whose rows are not, or not yet, those of the wanted facts. */
    bool catches_up;   /* Such a table that has its copy, and still needs the changes since. */
    bool holds_copy;   /* A table that has been loaded at some time. */
    bool is_unclaimed; /* A table in which any rows would be the user's own. */

    /* The outcome. */
    bool is_finished;
    bool is_deferred;  /* Some of it awaits a load or a chore. */
    bool is_unfit;     /* Its names or columns are not as wanted, or its older rows are not. */
    bool lacks_finder; /* A loading table, without the index by which changes find its rows. */
    json_t *notes;     /* Each has a "name", a "kind" and a "reason". */
    GPtrArray *chores;

    /* The fitting's own. */
    bool is_new;   /* Made by this fitting. */
    bool is_dirty; /* The roster is to be written. */
    bool has_acted;
    json_t *parts_under_parent; /* By identity, what a table had before it was detached. */
    bool may_lack_grants;       /* A new owner or a REVOKE takes others along. */
};

enum chore_kind {
    CHORE_INDEX, /* These are done in this order. */
    CHORE_CONSTRAINT,
    CHORE_REFRESH,
    CHORE_LARGE_OBJECT,
    CHORE_KIND_COUNT
};

/* It owns all that it points to. */
struct chore {
    enum chore_kind kind;
    char *key;
    char *name;   /* The object's, in SQL. */
    json_t *note; /* For its failure, but for the reason. */
    /* Statements, each for a transaction of its own. The second lot, unless it is NULL, keeps
     * nobody waiting, and is for a large table. An index's first statement tidies up after a
     * failure. */
    char **plain;
    char **gentle;
    char *contents; /* For the roster afterwards, or NULL. */
    bool is_own;    /* Tailrace made the object. */
};

void chore_free(void *chore);

enum fitting_event_kind {
    FITTED_TABLE,   /* It is new to the roster. `text` is not NULL if it is to the target too. */
    FITTED_NAME,    /* `other` is the table's new label. */
    FITTED_AWAY,    /* It was dropped. */
    FITTED_COLUMN,  /* `other` is now called `text`. The first is "" if it is new, or the second. */
    FITTED_VALUES,  /* Its rows may no longer be the source's. `text` is why. */
    FITTED_NOWHERE, /* The target cannot have it. `text` is why. */
};

/* What a table's rows need to hear of. */
struct fitting_event {
    enum fitting_event_kind kind;
    char *label;
    char *other;
    char *text;
};

/* All borrowed. */
struct fitting {
    struct pg *pg;
    const struct progress_key *key;
    bool whole;
    GPtrArray *revisions;     /* It may add to them. */
    const json_t *facts;      /* All of the source's, or NULL. */
    const json_t *statements; /* From pg_dump, by key; or NULL. */
    const char *fault;        /* Why one may be missing there, or NULL. */
    char *const *accepted;    /* What is to be left alone. */
    bool is_loading;          /* Any table is. */
    bool only_creates;        /* An object that the target already has is taken as it is. */
    bool may_empty;           /* A table whose rows cannot take a column's new type. */

    /* It makes many transactions. The second takes their events, of struct fitting_event. */
    bool (*begin)(void *context, struct error *error);
    bool (*commit)(void *context, const GArray *events, struct error *error);
    void *context;
    const char *subject; /* For the log. */

    /* It sets these. */
    unsigned statement_count; /* Of those that got through. */
    bool lacks_statement;     /* pg_dump was not asked for some object that is missing. */
};

/* Takes references of its own. Either may be NULL. */
struct revision *revision_new(const char *key, json_t *base, json_t *want);
void revision_free(void *revision);

/* Fails if the connection does, and for a dry revision. The revisions are then of no more use. */
bool fitting_run(struct fitting *fitting, struct error *error);

/* Whether only pg_dump can say how to create it. */
bool fitting_needs_dump(const json_t *object);

/* A new reference. `part` may be NULL. */
json_t *fitting_note(const json_t *object, const json_t *part, const char *reason);
