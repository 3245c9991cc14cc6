#include "store/lmdb/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "store/lmdb/folder.h"

enum {
    STEP_SIZE = 8 << 20,
    /* A copy that has written this many times the original's size, and so much more, will never
     * get to the end. */
    CHASE_FACTOR = 4,
    CHASE_ALLOWANCE = 1 << 30,
};

/* Entries are u32 size and key, u32 size and value. A value keeps its checksum, so damage to it is
 * copied as damage. Keys are never empty, so an empty one stands for none. */
struct step {
    struct buffer copied_key; /* The copy's last. */
    struct buffer first_key;  /* These two: the ends of what the copy has and is to keep. */
    struct buffer last_key;
    struct buffer entries[SHELF_COUNT];
    bool is_last;
};

static void keep_key(struct buffer *buffer, MDB_val key)
{
    buffer->size = 0;
    put_bytes(buffer, key.mv_data, key.mv_size);
}

static int compare_key(MDB_cursor *cursor, MDB_val key, const struct buffer *other)
{
    MDB_val known = to_lmdb(buffer_slice(other));
    return mdb_cmp(mdb_cursor_txn(cursor), mdb_cursor_dbi(cursor), &key, &known);
}

static int with_cursor(struct store_transaction *transaction, enum shelf shelf,
                       int (*work)(MDB_cursor *cursor, struct step *step), struct step *step)
{
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction->handle, transaction->shelves[shelf], &cursor);
    if (code != 0)
        return code;
    code = work(cursor, step);
    mdb_cursor_close(cursor);
    return code == MDB_NOTFOUND ? 0 : code;
}

/* ---- Reading ---- */

static int note_end(MDB_cursor *cursor, struct step *step)
{
    MDB_val key;
    MDB_val value;
    step->copied_key.size = 0;
    int code = mdb_cursor_get(cursor, &key, &value, MDB_LAST);
    if (code == 0)
        keep_key(&step->copied_key, key);
    return code;
}

static int find_end(struct store_transaction *transaction, void *step)
{
    return with_cursor(transaction, SHELF_LOG, note_end, step);
}

/* Leaves the cursor on the last entry that the copy has, or gives MDB_NOTFOUND. */
static int find_kept(MDB_cursor *cursor, struct step *step)
{
    MDB_val key;
    MDB_val value;
    int code =
        step->copied_key.size > 0 ? mdb_cursor_get(cursor, &key, &value, MDB_FIRST) : MDB_NOTFOUND;
    if (code != 0)
        return code;
    keep_key(&step->first_key, key);
    key = to_lmdb(buffer_slice(&step->copied_key));
    code = mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE);
    if (code == MDB_NOTFOUND)
        code = mdb_cursor_get(cursor, &key, &value, MDB_LAST);
    else if (code == 0 && compare_key(cursor, key, &step->copied_key) != 0)
        code = mdb_cursor_get(cursor, &key, &value, MDB_PREV);
    if (code == 0)
        keep_key(&step->last_key, key);
    return code;
}

/* Gives MDB_NOTFOUND if it has reached the end. */
static int take_entries(MDB_cursor *cursor, MDB_cursor_op move, size_t limit,
                        struct buffer *entries)
{
    MDB_val key;
    MDB_val value;
    int code;
    for (; (code = mdb_cursor_get(cursor, &key, &value, move)) == 0 && entries->size < limit;
         move = MDB_NEXT) {
        if (key.mv_size == 0 || value.mv_size > INT_MAX)
            return MDB_CORRUPTED;
        put_u32(entries, (uint32_t)key.mv_size);
        put_bytes(entries, key.mv_data, key.mv_size);
        put_u32(entries, (uint32_t)value.mv_size);
        put_bytes(entries, value.mv_data, value.mv_size);
    }
    return code;
}

static int take_log(MDB_cursor *cursor, struct step *step)
{
    int code = find_kept(cursor, step);
    if (code == 0 || code == MDB_NOTFOUND)
        code = take_entries(cursor, code == 0 ? MDB_NEXT : MDB_FIRST, STEP_SIZE,
                            &step->entries[SHELF_LOG]);
    step->is_last = code == MDB_NOTFOUND;
    return code;
}

static int take_named(MDB_cursor *cursor, struct step *step)
{
    return take_entries(cursor, MDB_FIRST, SIZE_MAX, &step->entries[SHELF_NAMED]);
}

static int read_step(struct store_transaction *transaction, void *context)
{
    struct step *step = context;
    step->last_key.size = step->entries[SHELF_LOG].size = step->entries[SHELF_NAMED].size = 0;
    int code = with_cursor(transaction, SHELF_LOG, take_log, step);
    if (code == 0 && step->is_last)
        code = shelf_verify(transaction, SHELF_NAMED);
    return code == 0 && step->is_last ? with_cursor(transaction, SHELF_NAMED, take_named, step)
                                      : code;
}

/* An environment counts as damaged while it is being renewed, which a holder has waited out. */
static bool read_unheld(struct environment *original, struct step *step, struct error *error)
{
    if (environment_read(original, read_step, step, error))
        return true;
    environment_hold(original);
    bool read = environment_read(original, read_step, step, error);
    environment_release(original);
    return read;
}

/* ---- Writing ---- */

static int trim_log(MDB_cursor *cursor, struct step *step)
{
    if (step->last_key.size == 0)
        return mdb_drop(mdb_cursor_txn(cursor), mdb_cursor_dbi(cursor), 0);
    MDB_val key;
    MDB_val value;
    int code = 0;
    while (code == 0 && (code = mdb_cursor_get(cursor, &key, &value, MDB_FIRST)) == 0 &&
           compare_key(cursor, key, &step->first_key) < 0)
        code = mdb_cursor_del(cursor, 0);
    while (code == 0 && (code = mdb_cursor_get(cursor, &key, &value, MDB_LAST)) == 0 &&
           compare_key(cursor, key, &step->last_key) > 0)
        code = mdb_cursor_del(cursor, 0);
    return code;
}

static int put_entries(struct store_transaction *transaction, enum shelf shelf,
                       const struct step *step)
{
    int code = 0;
    for (struct reader reader = reader_of(buffer_slice(&step->entries[shelf]));
         code == 0 && reader.left > 0;) {
        MDB_val key = to_lmdb(read_slice(&reader, read_u32(&reader)));
        MDB_val value = to_lmdb(read_slice(&reader, read_u32(&reader)));
        code = mdb_put(transaction->handle, transaction->shelves[shelf], &key, &value, MDB_APPEND);
    }
    return code;
}

static int write_step(struct store_transaction *transaction, void *context)
{
    struct step *step = context;
    int code = with_cursor(transaction, SHELF_LOG, trim_log, step);
    if (code == 0)
        code = put_entries(transaction, SHELF_LOG, step);
    if (code == 0 && step->is_last)
        code = mdb_drop(transaction->handle, transaction->shelves[SHELF_NAMED], 0);
    return code != 0 ? code : put_entries(transaction, SHELF_NAMED, step);
}

/* An environment's own advice is for one that stays in use. */
static bool fail_copy(struct error *error)
{
    const char *advice = strrchr(error->text, ';');
    int length = (int)(advice != NULL ? (size_t)(advice - error->text) : strlen(error->text));
    return fail(error, error->kind,
                "%.*s; choose a folder with enough room, which the node's user may write to (under "
                "systemd, one in its ReadWritePaths)",
                length, error->text);
}

static bool take_step(struct environment *original, struct environment *copy, bool is_held,
                      struct step *step, struct error *error)
{
    if (!environment_read(copy, find_end, step, error))
        return fail_copy(error);
    if (!(is_held ? environment_read(original, read_step, step, error)
                  : read_unheld(original, step, error)))
        return false;
    return environment_write(copy, write_step, step, error) || fail_copy(error);
}

static void free_step(struct step *step)
{
    buffer_free(&step->copied_key);
    buffer_free(&step->first_key);
    buffer_free(&step->last_key);
    buffer_free(&step->entries[SHELF_NAMED]);
    buffer_free(&step->entries[SHELF_LOG]);
}

/* ---- Whole copies ---- */

bool copy_check_interest(struct copy_interest interest, struct error *error)
{
    if (halt_raised(interest.halt))
        return fail(error, ERROR_OPERATOR, "the node is stopping; run the command again");
    return poll(&(struct pollfd){.fd = interest.client}, 1, 0) <= 0 ||
           fail(error, ERROR_OPERATOR, "the command was ended; run it again");
}

bool copy_catch_up(struct environment *original, struct environment *copy,
                   struct copy_interest interest, struct error *error)
{
    struct step step = {0};
    struct error ignored; /* The next step meets it too. */
    uint64_t written = 0;
    bool going = true;
    while (going && !step.is_last) {
        going = copy_check_interest(interest, error) &&
                (written < environment_file_size(original) * CHASE_FACTOR + CHASE_ALLOWANCE ||
                 fail(error, ERROR_OPERATOR,
                      "%s takes changes faster than they can be written to %s; choose a faster "
                      "disk or a quieter time",
                      environment_directory(original), environment_directory(copy))) &&
                take_step(original, copy, false, &step, error);
        written += step.entries[SHELF_LOG].size;
        if (going && !step.is_last) {
            environment_shed_pages(original, &ignored);
            environment_shed_pages(copy, &ignored);
        }
    }
    free_step(&step);
    return going;
}

bool copy_finish(struct environment *original, struct environment *copy, struct error *error)
{
    struct step step = {0};
    bool going = true;
    while (going && !step.is_last)
        going = take_step(original, copy, true, &step, error);
    free_step(&step);
    return going;
}

char *copy_read_format(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, FOLDER_FORMAT_FILE, NULL);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) && text[0] != '\0' ? g_steal_pointer(&text)
                                                                           : NULL;
}

/* In place, since a temporary file that a kill left behind would keep the folder from going. */
bool copy_write_format(const char *directory, const char *text, struct error *error)
{
    g_autofree char *path = g_build_filename(directory, FOLDER_FORMAT_FILE, NULL);
    if (text == NULL)
        return true;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool written = descriptor >= 0 && dprintf(descriptor, "%s", text) > 0 && fsync(descriptor) == 0;
    if (!written)
        fail(error, ERROR_OPERATOR, "cannot write %s: %s; check its disk, and the free space there",
             path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return written;
}

struct environment *copy_open(const char *directory, const char *format, struct error *error)
{
    struct environment *copy = environment_open(directory, error);
    if (copy == NULL) {
        fail_copy(error);
        return NULL;
    }
    if (copy_write_format(directory, format, error))
        return copy;
    environment_close(copy);
    return NULL;
}

bool copy_follow_format(const struct environment *original, const struct environment *copy,
                        struct error *error)
{
    g_autofree char *wanted = copy_read_format(environment_directory(original));
    g_autofree char *found = copy_read_format(environment_directory(copy));
    return g_strcmp0(wanted, found) == 0 ||
           copy_write_format(environment_directory(copy), wanted, error);
}

bool copy_to_folder(struct environment *original, const char *directory,
                    struct copy_interest interest, struct error *error)
{
    g_autofree char *format = copy_read_format(environment_directory(original));
    g_autofree char *lock = g_build_filename(directory, FOLDER_LOCK_FILE, NULL);
    struct environment *copy = copy_open(directory, format, error);
    bool copied = copy != NULL && copy_catch_up(original, copy, interest, error) &&
                  copy_follow_format(original, copy, error);
    environment_close(copy);
    unlink(lock);
    return copied;
}
