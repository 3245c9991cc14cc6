/* The version of a data_dir, which each of its environments' folders holds as text in `format`.
 *
 * It covers all that the data_dir holds, queued messages included: whatever an older program could
 * not read raises it. A program runs on any version in its range, and writes only what that version
 * allows. So a migration rewrites nothing, and can be done under a running node. It only raises the
 * version, and readers take both the old and the new from then on. */
#pragma once

#include "dataplane/base/error.h"
#include "dataplane/base/version_range.h"

/* In a data_dir. */
#define STATE_FOLDER "state"
#define QUEUES_FOLDER "queues"

#define FOLDER_FORMAT_FILE "format"

enum {
    STORE_FORMAT_OLDEST = 6,
    STORE_FORMAT_PACKED_MIRROR = 7,
    STORE_FORMAT_VERSION = 7
};

#define STORE_FORMAT_RANGE ((struct version_range){STORE_FORMAT_OLDEST, STORE_FORMAT_VERSION})

/* What a version after the oldest brings, for a plan. A static text. */
const char *store_format_step(uint32_t version);

/* Fails if the folder has a format outside the range. Creates nothing. */
bool folder_check_format(const char *directory, struct error *error);

/* Writes the file, unless it is there. A data_dir's `state` or `queues/NAME` takes the version of
 * that data_dir, and any other folder the newest. Returns 0 or an errno. */
int folder_mark_format(const char *directory);

/* Checks every folder, and gives the lowest of their versions; 0 if there is none. Writes nothing,
 * and needs no lock. */
bool data_dir_check_format(const char *data_dir, uint32_t *lowest, struct error *error);

/* The version that a writer must keep to. It can rise at any time. Blocks on the disk. */
uint32_t data_dir_version(const char *data_dir);

/* With the data_dir's lock: gives every folder a version in the range. Only an empty data_dir may
 * go down. If it is cut short, the data_dir can be used as it is, and another call does the rest.
 */
bool data_dir_set_version(const char *data_dir, uint32_t version, struct error *error);
