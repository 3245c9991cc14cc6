/* The thread that does all of capture's blocking work, and the stage's dealings with it.
 *
 * It keeps two rules. A checkpoint is written only once the send queue has on disk all that was
 * decoded before it. The slot is advanced only to the restart point of a written checkpoint, which
 * the synchronous mirrors have too. */
#pragma once

#include "capture/physical/pipeline.h"
#include "capture/problems.h"

struct keeper;

/* All borrowed. It sets the counters `ready`, `began_at`, `slot` and `audits`, and after a
 * promotion puts `flushed` and `read` back. */
struct keeper *keeper_new(const struct capture_options *options, struct capture_counters *counters,
                          struct problems *problems);
void keeper_start(struct keeper *keeper);

/* After the halt is raised. */
void keeper_free(struct keeper *keeper);

/* The rest is for the stage, and never blocks. These two give NULL until there is one, which the
 * stage then owns. The stage is woken when there is. */
struct pipeline *keeper_take_pipeline(struct keeper *keeper);
struct feed *keeper_take_feed(struct keeper *keeper);

/* Whether it has found that nothing more may be published. Its problem says why. */
bool keeper_has_given_up(const struct keeper *keeper);

/* The WAL at that position could not be read. */
void keeper_report_unreadable(struct keeper *keeper, uint64_t position);

/* The WAL is not the one that was read before. */
void keeper_report_fork(struct keeper *keeper, uint64_t position);

/* Whether the pipeline's WAL is gone for good, or its timeline has ended. The stage then closes the
 * pipeline and says so, and in time there is a new one. */
bool keeper_recalls_pipeline(const struct keeper *keeper);
void keeper_note_closed(struct keeper *keeper);

/* Asks for one from that position, when the one before has been taken. */
void keeper_request_feed(struct keeper *keeper, uint64_t wanted);

/* False while it is still busy with the checkpoint before. Otherwise takes the mirror's journal.
 * Call it between transactions. */
bool keeper_checkpoint(struct keeper *keeper, struct pipeline *pipeline);
