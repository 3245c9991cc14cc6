/* A subscription's course: where its writing role is, how it got there, and any move that is under
 * way. ctl/procedure/move.h changes it. Every node keeps a copy, and takes any later one that it
 * hears of. Zeroed memory is the course of a subscription that has never been moved. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "dataplane/base/error.h"

enum {
    COURSE_NAME_SIZE = 33,
    COURSE_MEMBER_LIMIT = 16
};

enum member_state {
    MEMBER_FOLLOWS,
    MEMBER_STRANDED, /* It was the source until a failover, and gets no changes. */
    MEMBER_REJOINS,  /* It was stranded, and gets them again during a switchback. */
    MEMBER_FORGOTTEN
};

/* How a node takes up the source's stream. */
enum entry {
    ENTRY_NONE,
    ENTRY_AS_IT_IS, /* From the opening, with the rows that it has. */
    ENTRY_BY_REPAIR
};

/* One of the other nodes. */
struct member {
    char node[COURSE_NAME_SIZE];
    enum member_state membership;
    enum entry entry;
    uint64_t ticket; /* Of the move that ordered that. */
    bool has_led;    /* It has been the source, and so stays fenced. */
};

enum move_kind {
    MOVE_NONE,
    MOVE_SWITCHOVER,
    MOVE_FAILOVER,
    MOVE_FAILOVER_FOR_GOOD, /* The heir cannot be a source, so there is no way back. */
    MOVE_MERGE_BOTH,        /* These four are the ways of a switchback. */
    MOVE_MERGE_PRIMARY,
    MOVE_MERGE_SECONDARY,
    MOVE_DISCARD,
    MOVE_KIND_COUNT
};

/* ctl/conduct/steps.c says what each does. */
enum move_step {
    STEP_NONE,
    STEP_SET_UP,
    STEP_CAPTURE,
    STEP_MERGE,
    STEP_JUDGE,
    STEP_REJOIN,
    STEP_CATCH_UP,
    STEP_SETTLE,
    STEP_VERIFY,
    STEP_PAUSE,
    STEP_FENCE,
    STEP_DRAIN,
    STEP_EMPTY,
    STEP_CUT,
    STEP_RECHECK,
    STEP_POINT,
    STEP_OPEN,
    STEP_RESUME,
    STEP_AUDIT,
    STEP_REVERSE,
    STEP_TIDY,
    STEP_UNPOINT,
    STEP_UNFENCE,
    STEP_UNPAUSE,
    STEP_COUNT
};

/* Where one node's log stops counting, and another's begins. */
struct junction {
    uint64_t parting;      /* In the donor's: the heir has all up to here. */
    uint64_t parted_at;    /* The time of the last commit there, or 0. */
    uint64_t incarnation;  /* Of the donor's stream. */
    uint64_t opening;      /* In the heir's. */
    uint64_t first_xid;    /* The heir's own writes have this xid8, or a later one. */
    bool is_short_of_rows; /* The heir was opened with tables that were not complete. */
};

struct move {
    enum move_kind kind;
    enum move_step step; /* It has begun, and may not be done. */
    bool is_undone;
    bool has_hooks_run;      /* By a move that this one has cut short. */
    bool was_heir_forgotten; /* As it began. */
    uint64_t ticket; /* The time of its command. Subscriptions that move together share it. */
    char donor[COURSE_NAME_SIZE]; /* The source as it began. */
    char heir[COURSE_NAME_SIZE];
    struct junction junction; /* As far as it is known. */
};

struct course {
    uint64_t term; /* It rises when the source changes, and the serial at any change. */
    uint64_t serial;
    uint64_t turned_by; /* The ticket of the move that began the term. */
    char source[COURSE_NAME_SIZE];
    char home[COURSE_NAME_SIZE]; /* Where a switchback goes, or "". */
    struct junction junction;    /* To the source. */
    bool is_for_good;            /* That was a failover to a node that cannot capture. */
    struct member members[COURSE_MEMBER_LIMIT];
    unsigned member_count;
    struct move move;
};

/* As strcmp, by how far each has got. */
int course_compare(const struct course *course, const struct course *other);

/* Any two that differ are in some order, so all nodes end with the same. */
bool course_is_later(const struct course *course, const struct course *than);

/* Borrowed, or NULL. */
const struct member *course_member(const struct course *course, const char *node);

/* Static. */
const char *step_name(enum move_step step);

/* A new reference. */
json_t *course_encode(const struct course *course);

/* False, and zeros, for anything else. NULL is allowed. */
bool course_decode(const json_t *encoded, struct course *course);

/* `courses` are encoded ones, by subscription. Takes the later of each, and says whether any was.
 */
bool courses_merge(json_t *courses, const json_t *others);

/* A data_dir has them in a file of their own, which commands can read while its node runs. Reading
 * merges them in, and finds none in a data_dir that is missing or cannot be read. */
bool courses_read(const char *data_dir, const char *cluster, json_t *courses, struct error *error);
bool courses_write(const char *data_dir, const char *cluster, const json_t *courses,
                   struct error *error);

#define COURSES_FILE "courses"
