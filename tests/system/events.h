/* What the tests of publications start from, and readers of what those write. As in tests/support,
 * all that is returned lasts as long as the process. */
#pragma once

#include "tests/system/shop.h"

/* Begins the publication `feed`, of public.* on node east. */
#define FEED "[publication feed]\nsource = east\ntables = public.*\n"
#define FEED_TO_FILE FEED "sink = file:events\n"

/* A shop with those sections in place of its subscription, which is not yet started. */
struct shop events_shop(const char *sections);

/* Starts it, and waits. */
void events_start(const struct shop *shop);

/* Of the file `events` in the cluster's folder. */
const char *events_path(const struct shop *shop);

/* The lines of a sink's files, from the first that was rotated on. None may be torn. */
char **events_lines(const char *path);

/* The same, parsed, as an array. */
json_t *events_read(const char *path);

/* Waits, and gives a line for each event of the shop's file from that one on, as
 * `u orders {'id':1} {'id':2}`. */
const char *events_summary(const struct shop *shop, unsigned first);

/* These require that jq, or xmllint with docs/events.xsd, takes every line. They return how many.
 */
unsigned events_check_json(const char *path);
unsigned events_check_xml(const char *path);

enum replay {
    REPLAY_STRICTLY, /* An insert must be of a new row, and any other change of one that is there.
                      */
    REPLAY_BY_UPSERTS
};

/* Applies the events, which have the wrapper, by tests/cases/replay.sql. */
void events_replay(const char *path, const char *database, enum replay how);
