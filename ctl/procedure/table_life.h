/* A table's life at a target, as a pure function. The caller stores the new state before it acts on
 * the requests, so a procedure that is killed at any point can be run again. */
#pragma once

#include <stdbool.h>

enum table_state {
    TABLE_UNKNOWN,   /* Nothing is stored. */
    TABLE_WAITING,   /* For its first load. Any rows in it are the user's. */
    TABLE_LOADING,   /* Its first load has begun, and may have been interrupted. */
    TABLE_ACTIVE,    /* Changes after its load are applied. */
    TABLE_RELOADING, /* It holds an outdated copy. */
    TABLE_DROPPED,   /* The source no longer has it. Our last copy is left as it was. */
    TABLE_ABSENT,    /* It came and went on the source before it could be loaded. */
};

enum table_event {
    TABLE_LISTED,    /* The source has it. */
    TABLE_UNLISTED,  /* The source does not, in a snapshot. */
    TABLE_DOUBTED,   /* The log has something for it that rows cannot bring across. */
    TABLE_GONE,      /* The log says that the source no longer has it. */
    TABLE_EXCHANGED, /* The target's table of this name is not the one that we loaded. */
    TABLE_CHOSEN,    /* Its turn to be copied has come. */
    TABLE_COPIED,
    TABLE_DESELECTED, /* The subscription no longer covers it. */
};

enum table_request {
    TABLE_REQUIRE_EMPTY = 1,
    TABLE_TRUNCATE = 2,
    TABLE_REPLACE_ROWS = 4,
    /* Changes up to the snapshot or the notice are accounted for, and apply is to skip them. */
    TABLE_TAKE_POSITION = 8,
};

struct table_step {
    enum table_state state;
    unsigned requests;
};

struct table_step table_step(enum table_state state, enum table_event event);

/* Whether apply must wait for a snapshot to settle it. */
bool table_needs_load(enum table_state state);

/* As stored and shown. Parsing gives TABLE_UNKNOWN for any other text. */
const char *table_state_name(enum table_state state);
enum table_state table_state_parse(const char *name);
