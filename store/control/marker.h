/* The transactional logical messages that Tailrace writes into a database's log. */
#pragma once

#define MARKER_PREFIX "tailrace"

/* Begins each of our own writes. It is followed by "CLUSTER NODE": the node where they first
 * happened. */
#define MARKER_ORIGIN "origin "

/* Committed by `wait`. Capture passes such a commit on at once, although it has no rows. */
#define MARKER_WAIT "wait"
