#include "capture/assemble/emitter.h"

#include "capture/assemble/notices.h"
#include "capture/assemble/row_writer.h"
#include "capture/filter/aside.h"
#include "capture/omissions.h"
#include "capture/retention/loss.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

enum {
    CHANGES_A_STEP = 128
};

struct emitter {
    struct mirror *mirror;
    struct relations *relations;
    struct log_writer *log;
    struct notices *notices;
    struct merge *merge;
    bool publishing;
    uint64_t rows; /* Of this transaction. */
    const char *ignored;
    struct omissions omissions;
    struct asides asides;
    struct emitted totals;
    struct row_writer row_writer;
};

struct emitter *emitter_new(struct mirror *mirror, struct relations *relations,
                            struct log_writer *log, bool describes,
                            const struct selection *const *published)
{
    struct emitter *emitter = g_new0(struct emitter, 1);
    emitter->mirror = mirror;
    emitter->relations = relations;
    emitter->log = log;
    emitter->notices = notices_new(mirror->catalog, relations, log, describes, &emitter->asides);
    emitter->asides.published = published;
    emitter->row_writer.log = log;
    emitter->row_writer.catalog = mirror->catalog;
    return emitter;
}

void emitter_free(struct emitter *emitter)
{
    if (emitter == NULL)
        return;
    notices_free(emitter->notices);
    row_writer_free(&emitter->row_writer);
    omissions_clear(&emitter->omissions);
    asides_forget(&emitter->asides);
    g_free(emitter);
}

struct emitted emitter_totals(const struct emitter *emitter)
{
    return emitter->totals;
}

void emitter_begin(struct emitter *emitter, struct merge *merge,
                   const struct transaction *transaction, const char *ignored)
{
    emitter->ignored = ignored;
    emitter->merge = merge;
    emitter->rows = 0;
    emitter->publishing = transaction->position > log_writer_position(emitter->log);
    if (emitter->publishing)
        log_writer_begin(emitter->log, transaction);
    for (size_t index = 0; emitter->publishing && index < merge->count; index++) {
        if (merge->heap[index]->changes_catalogs)
            notices_expect_changes(emitter->notices);
    }
}

static bool fail_to_follow(const struct pending_change *change, const char *fault,
                           struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot follow the change at " LSN_FORMAT ": %s; " FIX_START_COLD,
                LSN_PARTS(change->head.position), fault);
}

static bool change_catalog(struct emitter *emitter, const struct pending_change *change,
                           struct error *error)
{
    struct catalog *catalog = emitter->mirror->catalog;
    enum catalog_kind kind = change->head.catalog;
    union catalog_row old;
    union catalog_row new;
    bool has_old = catalog_parse(catalog, kind, change->old, &old);
    bool has_new = catalog_parse(catalog, kind, change->new, &new);
    if (emitter->publishing && (has_old || has_new))
        notices_observe(emitter->notices, kind, has_old ? &old : NULL, has_new ? &new : NULL);
    if (!catalog_change(catalog, kind, change->old, change->new))
        return fail_to_follow(change, "a catalog row is malformed", error);
    if (kind != CATALOG_CLASS || !has_old || !has_new ||
        old.class.file_number == new.class.file_number)
        return true;
    return mirror_check_move(emitter->mirror, new.class.oid,
                             catalog_file(catalog, &new.class, new.class.file_number), error);
}

/* The descriptor for a change of it, borrowed; or NULL if that is left out. */
static struct table *admit(struct emitter *emitter, const struct relation *relation)
{
    bool admitted = notices_admit(emitter->notices, relation);
    if (admitted && emitter->ignored != NULL)
        omissions_add(&emitter->omissions, relation->table);
    if (emitter->ignored != NULL || relation->role != ROLE_TABLE)
        return NULL;
    return admitted ? relation->table : asides_describe(&emitter->asides, relation->table);
}

static void lose_change(struct emitter *emitter, const struct relation *relation,
                        const char *reason)
{
    g_autofree char *loss = g_strconcat(REASON_LOSS " changes, since it ", reason, NULL);
    notices_reload(emitter->notices, relation->oid, reason);
    asides_tell_loss(&emitter->asides, emitter->log, relation->table, loss);
}

static void write_truncates(struct emitter *emitter, struct slice oids)
{
    for (struct reader reader = reader_of(oids); reader.left > 0;) {
        g_autoptr(relation_handle) relation = relation_new(emitter->relations, read_u32(&reader));
        notices_truncated(emitter->notices, relation->oid);
        struct table *table = admit(emitter, relation);
        if (table != NULL)
            log_writer_truncate(emitter->log, table);
    }
}

/* An update that logs no old row has kept its key, or has none. Only the catalog can tell. */
static bool is_identified(const struct relation *relation, const struct pending_head *head)
{
    if (head->kind == PENDING_INSERT || head->old_kind == OLD_ROW_FULL)
        return true;
    return relation->logs_key && (head->kind == PENDING_UPDATE || head->old_kind == OLD_ROW_KEY);
}

static bool write_row(struct emitter *emitter, const struct relation *relation,
                      const struct pending_change *change, struct error *error)
{
    struct table *table =
        change->head.kind != PENDING_SPECULATIVE ? admit(emitter, relation) : NULL;
    if (table == NULL)
        return true;
    if (!is_identified(relation, &change->head)) {
        lose_change(emitter, relation, "had an update or delete without a usable replica identity");
        return true;
    }
    if (change->head.kind == PENDING_INSERT &&
        !row_writer_has_values(&emitter->row_writer, relation, change->new)) {
        lose_change(emitter, relation, "had a large value that was not captured");
        return true;
    }
    emitter->rows++;
    return row_writer_write(&emitter->row_writer, relation, table, change, error);
}

static bool route_row(struct emitter *emitter, const struct pending_change *change,
                      struct error *error)
{
    const struct pending_head *head = &change->head;
    const struct relation *relation = relations_in_file(emitter->relations, head->file);
    /* Mapped catalogs have no file in pg_class, and their deletes look like a keyless table's. */
    if (relation == NULL)
        return (head->kind == PENDING_DELETE && head->old_kind == OLD_ROW_ABSENT) ||
               fail_to_follow(change, "the catalogs know no table in its file", error);
    if (relation->role == ROLE_TOAST)
        return head->kind != PENDING_INSERT || toast_add(&emitter->row_writer.toast, change->new) ||
               fail_to_follow(change, "a chunk of a large value is out of place", error);
    if (relation->role == ROLE_REWRITE)
        notices_reload(emitter->notices, relation->rewrites, "was rewritten");
    bool written = write_row(emitter, relation, change, error);
    if (!head->shares_toast && relation->role == ROLE_TABLE)
        toast_forget(&emitter->row_writer.toast);
    return written;
}

static void reload_loser(struct emitter *emitter, uint64_t file)
{
    const struct relation *relation = relations_in_file(emitter->relations, file);
    if (relation == NULL)
        return;
    uint32_t table = relation->oid;
    if (relation->role == ROLE_TOAST)
        table = catalog_linked(emitter->mirror->catalog, LINK_TOAST, relation->oid, 0);
    else if (relation->role == ROLE_REWRITE)
        table = relation->rewrites;
    notices_reload(emitter->notices, table, REASON_RETAINED_WAL);
    g_autoptr(relation_handle) loser =
        emitter->asides.published != NULL ? relation_new(emitter->relations, table) : NULL;
    if (loser != NULL && loser->role == ROLE_TABLE)
        asides_tell_loss(&emitter->asides, emitter->log, loser->table, REASON_RETAINED_WAL);
}

static bool take_change(struct emitter *emitter, const struct pending_change *change,
                        struct error *error)
{
    if (change->head.kind == PENDING_CATALOG)
        return change_catalog(emitter, change, error);
    if (!emitter->publishing)
        return true;
    if (change->head.kind == PENDING_TRUNCATE)
        write_truncates(emitter, change->new);
    else if (change->head.kind == PENDING_SIGNAL)
        marker_write_signal(emitter->log, read_string(&(struct reader){change->new.bytes,
                                                                       change->new.size, false}));
    else if (change->head.kind == PENDING_LOST)
        reload_loser(emitter, change->head.file);
    else
        return route_row(emitter, change, error);
    return true;
}

static void finish(struct emitter *emitter)
{
    toast_forget(&emitter->row_writer.toast);
    asides_forget(&emitter->asides);
    omissions_write(&emitter->omissions, emitter->ignored, emitter->log);
    if (emitter->publishing)
        log_writer_commit(emitter->log);
    emitter->totals.transactions += emitter->rows > 0;
    emitter->totals.rows += emitter->rows;
    emitter->totals.ignored += emitter->ignored != NULL;
    emitter->totals.largest = MAX(emitter->totals.largest, emitter->rows);
}

bool emitter_step(struct emitter *emitter, bool *done, struct error *error)
{
    *done = false;
    for (unsigned count = 0; count < CHANGES_A_STEP && !*done; count++) {
        struct pending_change change;
        bool fine = merge_is_empty(emitter->merge)
                        ? notices_write_next(emitter->notices, done, error)
                        : merge_next(emitter->merge, &change, error) &&
                              take_change(emitter, &change, error);
        if (!fine) {
            if (emitter->publishing)
                log_writer_abandon(emitter->log);
            return false;
        }
        if (log_writer_ready(emitter->log))
            break;
    }
    if (*done)
        finish(emitter);
    return true;
}
