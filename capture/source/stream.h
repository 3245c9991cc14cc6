/* The WAL as a replication connection brings it, for a node on another machine. */
#pragma once

#include "capture/source/feed.h"
#include "capture/source/source.h"

/* Reads from whichever feed `*feed` is at the time, and waits while it is NULL. Its owner polls it,
 * rests on it and replaces it. */
struct wal_source *wal_stream_open(struct feed *const *feed);
