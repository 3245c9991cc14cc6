#include "capture/history/proof.h"

#include "capture/wal/outcome.h"
#include "capture/wal/record.h"
#include "dataplane/base/lsn.h"

enum {
    RUNNING_NEXT_XID_OFFSET = 12,
    LOG_SHUTDOWN_CHECKPOINT = 0x00,
    CHECKPOINT_NEXT_XID_OFFSET = 24,
};

struct evidence {
    const struct claim *claim;
    struct record_parts parts;
    uint64_t reached;
    bool met;          /* A record ends at the anchor. */
    int64_t last_time; /* Of the last commit up to there, or 0. */
    uint32_t oldest;   /* Of the xids that commit in the stretch, or 0. */
};

static uint64_t segment_start(const struct claim *claim, uint64_t position)
{
    return position - position % claim->facts->identity.segment_size;
}

static void note_commit(struct evidence *evidence, const struct outcome *commit, uint64_t position)
{
    const struct claim *claim = evidence->claim;
    if (position > MIN(claim->from.position, claim->mirrored)) {
        lineage_note_commit(claim->lineage, commit->xid);
        for (struct reader parts = reader_of(commit->subtransactions); parts.left > 0;)
            lineage_note_commit(claim->lineage, read_u32(&parts));
    }
    if (position <= claim->from.position)
        evidence->last_time = commit->time;
    else if (position <= claim->through &&
             (evidence->oldest == 0 || xid_precedes(commit->xid, evidence->oldest)))
        evidence->oldest = commit->xid;
}

static bool note_record(struct evidence *evidence, const struct wal_record *record,
                        struct error *error)
{
    const struct source_facts *facts = evidence->claim->facts;
    struct outcome outcome;
    evidence->reached = record->end;
    evidence->met |= record->end == evidence->claim->from.position;
    if (record->manager != MANAGER_TRANSACTION)
        return true;
    if (!record_split(record, &evidence->parts) ||
        !outcome_read(record, evidence->parts.main, facts->identity.version, &outcome))
        return record_fail(record, "it is malformed or unknown", error);
    if (outcome.kind == OUTCOME_COMMIT && outcome.database == facts->database)
        note_commit(evidence, &outcome, record->end);
    return true;
}

static bool gather_evidence(struct evidence *evidence, uint64_t start, struct error *error)
{
    const struct claim *claim = evidence->claim;
    g_autoptr(scan_handle) scan = scan_open(claim->options, claim->facts, start, error);
    struct wal_record record;
    enum wal_step step = WAL_FAILED;
    while (scan != NULL && (step = scan_next(scan, claim->now, &record, error)) == WAL_RECORD) {
        if (!note_record(evidence, &record, error))
            return false;
    }
    return step == WAL_CAUGHT_UP;
}

static bool is_contradicted(const struct evidence *evidence)
{
    const struct anchor *from = &evidence->claim->from;
    return (from->restart != 0 && !evidence->met) ||
           (from->time != 0 && evidence->last_time != 0 && evidence->last_time != from->time);
}

/* Or 0. A shutdown's is the only one in the new log that pg_upgrade leaves. */
static uint32_t logged_next_xid(const struct wal_record *record, struct record_parts *parts)
{
    bool is_running =
        record->manager == MANAGER_STANDBY && record->info == STANDBY_RUNNING_TRANSACTIONS;
    bool is_shutdown = record->manager == MANAGER_LOG && record->info == LOG_SHUTDOWN_CHECKPOINT;
    size_t offset = is_running ? RUNNING_NEXT_XID_OFFSET : CHECKPOINT_NEXT_XID_OFFSET;
    return (is_running || is_shutdown) && record_split(record, parts) &&
                   parts->main.size >= offset + sizeof(uint32_t)
               ? load_u32(parts->main.bytes + offset)
               : 0;
}

/* The server logs its next xid now and then. A transaction with that one or a later has no record
 * before. Leaves `*restart` alone if the segment has no such note for the stretch's oldest. */
static bool search_segment(struct evidence *evidence, uint64_t start, uint64_t *restart,
                           struct error *error)
{
    const struct claim *claim = evidence->claim;
    uint64_t end = MIN(start + claim->facts->identity.segment_size, claim->now);
    g_autoptr(scan_handle) scan = scan_open(claim->options, claim->facts, start, error);
    struct wal_record record;
    enum wal_step step = WAL_FAILED;
    while (scan != NULL && (step = scan_next(scan, end, &record, error)) == WAL_RECORD) {
        uint32_t next = logged_next_xid(&record, &evidence->parts);
        if (next != 0 && !xid_precedes(evidence->oldest, next))
            *restart = record.start;
    }
    return step == WAL_CAUGHT_UP;
}

static bool search_back(struct evidence *evidence, uint64_t *restart, struct error *error)
{
    const struct claim *claim = evidence->claim;
    uint64_t size = claim->facts->identity.segment_size;
    *restart = evidence->oldest == 0 ? segment_start(claim, claim->from.position) : 0;
    for (uint64_t start = segment_start(claim, claim->from.position); *restart == 0;
         start -= size) {
        if (start == 0 || !search_segment(evidence, start, restart, error))
            return start != 0 && error->kind == ERROR_UNAVAILABLE
                       ? false
                       : fail(error, ERROR_OPERATOR,
                              "the WAL no longer shows where the transactions that were open "
                              "at " LSN_FORMAT " began",
                              LSN_PARTS(claim->from.position));
    }
    return true;
}

/* WAL that is there, and has no record where the anchor says, is another log. */
static enum proof explain_failure(const struct evidence *evidence, uint64_t start,
                                  struct error *error)
{
    const struct claim *claim = evidence->claim;
    uint64_t place = MAX(start, evidence->reached);
    struct error probing;
    bool gone = false;
    if (error->kind == ERROR_UNAVAILABLE)
        return PROOF_FAILS;
    if (!scan_find_gone(claim->options, claim->facts, place, &gone, &probing))
        *error = probing;
    else if (gone)
        fail(error, ERROR_OPERATOR, "the source has removed its WAL from " LSN_FORMAT,
             LSN_PARTS(place));
    else if (evidence->reached == 0 && start == claim->from.restart)
        return PROOF_FORKED;
    return PROOF_FAILS;
}

enum proof proof_make(const struct claim *claim, uint64_t *restart, struct error *error)
{
    g_autofree struct evidence *evidence = g_new0(struct evidence, 1);
    evidence->claim = claim;
    *restart = claim->from.restart;
    uint64_t start = MIN(*restart != 0 ? *restart : segment_start(claim, claim->from.position - 1),
                         claim->mirrored);
    if (!gather_evidence(evidence, start, error))
        return explain_failure(evidence, start, error);
    if (is_contradicted(evidence))
        return PROOF_FORKED;
    return *restart != 0 || search_back(evidence, restart, error) ? PROOF_HOLDS : PROOF_FAILS;
}
