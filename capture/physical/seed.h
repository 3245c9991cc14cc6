/* A cold start: builds the first catalog mirror of a source that keeps running.
 *
 * 1. Inside a backup, which makes the server log an image of each page that it changes, copy the
 *    watched catalogs' files. That is the physical layer, once the WAL has mended it.
 * 2. Take a snapshot that holds exactly the commits before some position, and list the places of
 *    the catalog rows that it sees. The server waits for the transactions then open, so all that
 *    commit later began after the backup did.
 * 3. Follow the WAL from the backup's start to that position, and fill the logical layer from those
 *    places. The stream starts there. */
#pragma once

#include "capture/capture.h"
#include "capture/physical/checkpoint.h"
#include "capture/problems.h"
#include "capture/source_facts.h"

/* Blocks, and writes the first checkpoint. The slot must be holding the WAL already. Says in
 * `problems` what it waits for. After a failure, close `pg`. If `gentle`, it tries to do without
 * the backup, whose checkpoint would remove the WAL from before the slot. */
bool seed_run(const struct capture_options *options, struct pg *pg,
              const struct source_facts *facts, struct problems *problems, bool gentle,
              struct checkpoint *checkpoint, struct error *error);
