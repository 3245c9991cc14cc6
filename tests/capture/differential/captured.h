/* Capture's side of the comparison. */
#pragma once

#include "tests/capture/differential/tally.h"
#include "tests/capture/differential/transcript.h"
#include "tests/capture/rig.h"

/* Catches up, and empties the queue into the transcript. `*through` is where the last call ended,
 * or 0: the messages must go on from there with no gap and no repeat. */
void captured_read(struct rig *rig, uint64_t *through, struct transcript *transcript,
                   struct tally *tally);
