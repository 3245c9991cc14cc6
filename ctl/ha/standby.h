/* A standby waits beside the process that has a data_dir, until the kernel releases that one's
 * lock. The one that is next in line holds a lock of its own, its seat, on the file `standby`. */
#pragma once

#include <stdint.h>

#include "dataplane/base/error.h"

#define STANDBY_FILE "standby"
/* It is there while the data_dir's process starts again in place, and so is no cause to take over.
 */
#define STANDBY_RETURN_FILE "returning"

/* Closing it gives up the seat. */
struct standby;

struct standby *standby_open(const char *data_dir, struct error *error);

/* Untyped, to serve as the release function of GLib containers. */
void standby_close(void *standby);

/* Takes the seat if it can, and says whether the data_dir is free and it is its turn. Never blocks.
 */
bool standby_may_take_over(struct standby *standby, uint64_t now);

/* For any process. */
bool standby_is_waiting(const char *data_dir);
bool standby_is_locked_out(const char *data_dir);

/* For the data_dir's process: before it lets go of the lock, and once it has that again. */
void standby_announce_return(const char *data_dir);
void standby_note_return(const char *data_dir);
