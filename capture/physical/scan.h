/* A scan: reading the WAL on a thread that may block, up to a position that is known to be flushed.
 */
#pragma once

#include "capture/capture.h"
#include "capture/physical/intake.h"

struct scan;

/* `position` is the start of a record, or of a segment. The options and the facts are borrowed. */
struct scan *scan_open(const struct capture_options *options, const struct source_facts *facts,
                       uint64_t position, struct error *error);

/* NULL is allowed. */
void scan_close(struct scan *scan);

/* WAL_RECORD, WAL_CAUGHT_UP when no further record ends at or below the limit, or WAL_FAILED. The
 * halt is a failure. */
enum wal_step scan_next(struct scan *scan, uint64_t limit, struct wal_record *record,
                        struct error *error);

/* Sets `*gone` if the source has removed the segment that holds that position. */
bool scan_find_gone(const struct capture_options *options, const struct source_facts *facts,
                    uint64_t position, bool *gone, struct error *error);

/* Whether the WAL has a sound record that runs across the position, which then is not between two.
 */
bool scan_finds_record_across(const struct capture_options *options,
                              const struct source_facts *facts, uint64_t position);

typedef struct scan scan_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(scan_handle, scan_close)
