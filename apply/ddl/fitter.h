/* A fitting at work. For the files of this folder. */
#pragma once

#include "apply/ddl/fitting.h"
#include "apply/ddl/phrases.h"

/* Starts the name of whatever has had to give up its own. */
#define SET_ASIDE "set_aside_"

/* The SQLSTATE of a drop that other objects are in the way of. */
#define DEPENDED_ON "2BP01"

#define NOTE_NAME_IS_HELD "is not carried over: another still has its name"

struct fitter {
    struct fitting *fitting;
    json_t *target;      /* Its facts for the revisions at hand, by identity. Each has its "key". */
    bool is_stale;       /* A statement has run since they were read. */
    GHashTable *holders; /* From an identity to the revision whose base has it. */
    GArray *events;
    struct error refusal; /* Of the last statement. */
    char sqlstate[6];
    /* Failure sticks: nothing more is tried. */
    bool has_failed;
    struct error *error;
};

/* One revision, with what the target has under its base's name. */
struct visit {
    struct fitter *fitter;
    struct revision *revision;
    json_t *have;
    json_t *have_parts; /* By identity. Owned. */
};

/* Returns whether the statement got through. */
bool visit_run(const struct visit *visit, const char *sql);

/* The same for a phrase about the base, or one of its parts. One that is "" needs no statement. */
bool visit_say(const struct visit *visit, const char *phrase, const json_t *part,
               const char *value);

/* For g_free. */
char *visit_phrase(const struct visit *visit, const char *phrase, const json_t *part,
                   const char *value);

bool visit_was_refused(const struct visit *visit, const char *sqlstates);

/* With NULL for `reason`, the last statement's refusal. Always returns false. */
bool visit_note(const struct visit *visit, const json_t *part, const char *reason);

/* The same, where the last statement was to drop it. */
bool visit_note_undropped(const struct visit *visit, const json_t *part);
/* For a table. The texts are copied. */
void visit_tell(const struct visit *visit, enum fitting_event_kind kind, const char *other,
                const char *text);

/* Takes over the statements. */
struct chore *visit_add_chore(const struct visit *visit, enum chore_kind kind, const json_t *part,
                              char **plain, char **gentle);

bool visit_is_accepted(const struct visit *visit, const json_t *part);

/* The target's part with that one's kind and name, borrowed; or NULL. */
json_t *visit_find_part(const struct visit *visit, const json_t *part);

/* Takes over the base, which may be NULL. */
void fitter_set_base(struct fitter *fitter, struct revision *revision, json_t *base);

/* The keys of an object's parts, in the order in which to create them, for g_ptr_array_unref. */
GPtrArray *list_parts(const json_t *object);

/* The stages of a pass, in their order. */
void fit_stranger(struct visit *visit);
void fit_lost_parents(struct visit *visit);
void fit_dropped_parts(struct visit *visit);
void fit_dropped_object(struct visit *visit);
void fit_name(struct visit *visit);
void fit_part_names(struct visit *visit);
void fit_object(struct visit *visit);
void fit_columns(struct visit *visit);
void fit_parts(struct visit *visit);
void fit_properties(struct visit *visit);

/* For an object or a part. */
void take_definition(json_t *base, const json_t *want);

/* Whether it is for fit_columns. */
bool part_is_column(const json_t *part);

/* Whether the values of two columns of the source mean the same. */
bool columns_are_alike(const json_t *one, const json_t *other);
void column_take_type(json_t *column, const json_t *model);

/* Enters a part that the target has in the base, as made by us or as found there. */
void adopt_part(const struct visit *visit, const char *key, const json_t *have, bool made);

/* Sets the properties that the base of an object or a part starts with. `have` may be NULL. */
void adopt_properties(json_t *base, const json_t *want, const json_t *have, bool is_part,
                      bool made);

/* Drops whatever depends on the visited object, or on that column of the target's, and keeps it
 * from being dropped or, with `to_alter`, changed. The roster forgets those, so that they are made
 * again if the source still has them. It fails if any is not in the roster, or holds rows. Without
 * `to_alter`, the dropping is left to the caller's CASCADE, in `statement`. */
bool clear_dependents(const struct visit *visit, const json_t *column, bool to_alter,
                      const char *statement);
