/* The secondary's side of a merge. ctl/node/provider/move.c has the primary's. */
#include "apply/conflict/integrity.h"
#include "apply/conflict/merger.h"
#include "apply/session.h"
#include "capture/history/backlog.h"
#include "ctl/duty/duties.h"
#include "ctl/node/move/upkeep.h"
#include "ctl/node/report.h"
#include "ctl/node/schema/image.h"
#include "store/control/marker.h"
#include "store/control/moves.h"

struct intake {
    struct merger *merger;
    struct buffer unread;
};

static bool take_item(struct merger *merger, struct slice item, struct error *error)
{
    struct reader content = reader_of(item);
    uint8_t event = read_u8(&content);
    if (event == BACKLOG_CHANGE)
        return merger_take(merger, read_slice(&content, content.left), error);
    if (event != BACKLOG_BEGIN)
        return merger_end(merger, event == BACKLOG_COMMIT, error);
    struct transaction transaction = {.position = read_u64(&content)};
    transaction.xid = read_u32(&content);
    transaction.commit_time = (int64_t)read_u64(&content);
    return reader_finished(&content) ? merger_begin(merger, &transaction, error)
                                     : load_fail_malformed(error);
}

static bool take_bytes(void *context, struct slice bytes, struct error *error)
{
    struct intake *intake = context;
    put_slice(&intake->unread, bytes);
    struct reader unread = reader_of(buffer_slice(&intake->unread));
    while (unread.left >= sizeof(uint32_t) &&
           load_u32(unread.at) <= unread.left - sizeof(uint32_t)) {
        if (!take_item(intake->merger, read_slice(&unread, read_u32(&unread)), error))
            return false;
    }
    if (unread.left < intake->unread.size)
        memmove(intake->unread.bytes, unread.at, unread.left);
    intake->unread.size = unread.left;
    return true;
}

static bool pour(const struct duty *duty, struct pg *pg, struct surveyor *surveyor,
                 bool only_judges, struct error *error)
{
    const struct junction *junction = &duty->course.junction;
    uint64_t merged = 0;
    g_autoptr(merger_handle) merger =
        merger_new(&(struct merger_options){pg, &duty->key, surveyor->source, junction->first_xid,
                                            only_judges},
                   error);
    if (merger == NULL || !moves_read_merged(pg, &duty->key, &merged, error))
        return false;
    struct intake intake = {.merger = merger};
    bool is_poured =
        image_request(surveyor, LOAD_BACKLOG,
                      json_pack("{so sI}", "after", report_position(MAX(merged, junction->parting)),
                                "incarnation", (json_int_t)junction->incarnation),
                      error) &&
        surveyor_pour(surveyor, take_bytes, &intake, error);
    surveyor_cancel(surveyor);
    buffer_free(&intake.unread);
    return is_poured;
}

/* The last marker flushes it all. The new rows may have numbers that the sequences are yet to give.
 */
bool duty_merge(const struct duty *duty, struct error *error)
{
    struct surveyor *surveyor = steward_borrow_surveyor(duty->steward, duty->subscription->name);
    if (surveyor == NULL)
        return fail(error, ERROR_UNAVAILABLE, "node %s is still at an earlier merge",
                    duty->site->node->name);
    bool only_judges = member_flag(duty->request, "judges");
    g_autoptr(pg_handle) pg = pg_connect(&duty->site->database, PG_MODE_SQL, "merge", error);
    bool is_merged = pg != NULL && session_become_replica(pg, error) &&
                     pour(duty, pg, surveyor, only_judges, error) &&
                     (only_judges || duty_leap_sequences(duty, pg, true, error)) &&
                     pg_run(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error);
    steward_give_back_surveyor(duty->steward);
    return is_merged;
}

/* The steward's connection must stay free, since this reads whole tables. */
bool duty_check_keys(const struct duty *duty, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(&duty->site->database, PG_MODE_SQL, "merge", error);
    g_autofree char *tables =
        pg != NULL ? upkeep_list_tables(pg, &duty->key, duty->subscription, true, error) : NULL;
    return tables != NULL && integrity_require(pg, tables, error);
}
