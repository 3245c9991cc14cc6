/* A peer's database, its users, and what its process does for itself. */
#include "dataplane/base/clock.h"
#include "dataplane/message/row.h"
#include "store/control/marker.h"
#include "tests/simulation/peers/group.h"

void peer_start(struct peer *peer)
{
    struct log_header last = log_header_of_head(queue_last_head(peer->queue));
    peer->writer = log_writer_new(1, MAX(last.through, 1));
    log_writer_resume(peer->writer, log_header_anchor(&last), 0);
    peer->peerage = peerage_new(&(struct peerage_options){.node = peer->name,
                                                          .others = peer->others,
                                                          .ever = peer->others,
                                                          .cursor = "versions",
                                                          .queue = peer->queue,
                                                          .health = peer->health});
    for (unsigned index = 0; index + 1 < group.count; index++) {
        struct intake *intake = &peer->intakes[index];
        intake->applying = queue_cursor(intake->queue, "apply", NULL);
        intake->seat = peerage_add_seat(peer->peerage, intake->from->name, intake->queue, NULL);
        cursor_seek(intake->applying, intake->progress.position);
    }
    for (unsigned index = 0; index + 1 < group.count; index++)
        seat_stand(peer->intakes[index].seat,
                   (struct seat_standing){1, peer->intakes[index].progress, 0, false});
}

void peer_stop(struct peer *peer)
{
    for (unsigned index = 0; index + 1 < group.count; index++) {
        struct intake *intake = &peer->intakes[index];
        g_clear_pointer(&intake->message, message_release);
        intake->step = STEP_READ;
        intake->holds_lock = false;
    }
    peerage_free(peer->peerage);
    log_writer_free(peer->writer);
}

uint64_t peer_commit(struct peer *peer, struct commit commit)
{
    commit.time = (int64_t)(group.now / MICROSECOND) + peer->skew;
    if (commit.kind != CHANGE_BEGIN)
        peer->rows[commit.table][commit.key] = commit.new;
    g_array_append_val(peer->log, commit);
    return peer->log->len - 1 + FIRST_POSITION;
}

/* A row that is not there has no lock, but one that is being inserted has. */
static bool is_locked(const struct peer *peer, const struct commit *commit)
{
    for (unsigned index = 0; index + 1 < group.count; index++) {
        const struct intake *intake = &peer->intakes[index];
        if (intake->holds_lock && intake->change.table == commit->table &&
            intake->change.key == commit->key)
            return true;
    }
    return false;
}

void peer_write_at_random(struct peer *peer)
{
    /* A row changes hands only if the streams keep up, so polite users are few, and share a table.
     */
    if (group.is_polite && below(6) > 0)
        return;
    struct commit commit = {.table = group.is_polite ? COUNTED : below(TABLE_COUNT), .origin = ""};
    commit.key = below(KEY_COUNT);
    commit.old = peer->rows[commit.table][commit.key];
    if (is_locked(peer, &commit) || (group.is_polite && peer->seen[commit.table][commit.key] !=
                                                            group.writes[commit.table][commit.key]))
        return;
    uint32_t delta = below(1000);
    commit.kind = !commit.old.is_present                      ? CHANGE_INSERT
                  : commit.table != ENDURING && below(3) == 0 ? CHANGE_DELETE
                                                              : CHANGE_UPDATE;
    if (commit.kind != CHANGE_DELETE)
        commit.new = (struct row){true, commit.old.amount + delta, g_rand_int(group.random)};
    peer->seen[commit.table][commit.key]++;
    group.writes[commit.table][commit.key]++;
    group.latest[commit.table][commit.key] = commit.new;
    group.sums[commit.key] += commit.table == ENDURING ? delta : 0;
    peer_commit(peer, commit);
}

static void put_row(struct buffer *buffer, uint32_t key, struct row row)
{
    const uint32_t values[] = {key, row.amount, row.note};
    for (size_t index = 0; index < G_N_ELEMENTS(values); index++) {
        put_be32(buffer, sizeof values[index]);
        put_be32(buffer, values[index]);
    }
}

struct identity peer_identify(const struct commit *commit)
{
    const struct table *table = group.tables[commit->table];
    struct buffer row = {0};
    struct slice fields[3];
    put_row(&row, commit->key, commit->old);
    row_split(buffer_slice(&row), G_N_ELEMENTS(fields), fields);
    struct identity identity = identity_of_row(table, identity_of_table(table), fields);
    buffer_free(&row);
    return identity;
}

static void write_change(struct log_writer *writer, const struct commit *commit)
{
    if (commit->is_burial) {
        g_autofree char *text =
            g_strconcat(MARKER_BURIAL, identity_text(peer_identify(commit)).text, NULL);
        marker_write_signal(writer, text);
    }
    struct buffer *row =
        log_writer_begin_row(writer, commit->kind, group.tables[commit->table],
                             commit->old.is_present ? OLD_ROW_FULL : OLD_ROW_ABSENT);
    if (commit->old.is_present)
        put_row(row, commit->key, commit->old);
    log_writer_new_row(writer);
    if (commit->new.is_present)
        put_row(row, commit->key, commit->new);
    log_writer_end_row(writer);
}

bool peer_capture(struct peer *peer)
{
    uint64_t position = log_writer_position(peer->writer) + 1;
    if (position - FIRST_POSITION == peer->log->len)
        return false;
    const struct commit *commit =
        &g_array_index(peer->log, struct commit, position - FIRST_POSITION);
    log_writer_begin(peer->writer, &(struct transaction){.position = position,
                                                         .commit_time = commit->time,
                                                         .restart = position - 1,
                                                         .origin = commit->origin});
    if (commit->kind != CHANGE_BEGIN)
        write_change(peer->writer, commit);
    g_autofree char *floor = barrier_text(commit->barrier);
    marker_write_signal(peer->writer, floor);
    log_writer_commit(peer->writer);
    log_writer_flush(peer->writer);
    appender_append_log(queue_appender(peer->queue), log_writer_take(peer->writer));
    return true;
}

bool peer_index(struct peer *peer)
{
    struct stage stage = peerage_stage(peer->peerage);
    return stage.poll(stage.self, group.now) > 0;
}

/* Its message lies just before its commit. */
bool peer_commit_barrier(struct peer *peer)
{
    struct barrier barrier;
    if (!peerage_wants_barrier(peer->peerage, group.now, &barrier))
        return false;
    peerage_note_barrier(
        peer->peerage, barrier,
        peer_commit(peer, (struct commit){.kind = CHANGE_BEGIN, .origin = "", .barrier = barrier}) -
            1);
    return true;
}
