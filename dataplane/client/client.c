/* The library's calls, and what becomes of a unit when the line is lost. */
#include <glib.h>
#include <inttypes.h>
#include <sys/random.h>

#include "dataplane/base/clock.h"
#include "dataplane/client/line.h"

#define USUAL_PATIENCE (30 * SECOND)
/* Well within the time for which a node remembers. */
#define DOUBT_LIMIT ((int64_t)UNIT_MEMORY_HOURS / 2 * G_TIME_SPAN_HOUR)

enum {
    ID_SIZE = 34
};

/* What a node has of a client. */
struct last_unit {
    uint64_t nonce;
    uint64_t number;
};

struct tailrace {
    struct line line;
    char *queue;
    char *host;
    char *name;
    uint8_t flags;
    uint64_t patience;
    uint64_t nonce;

    char *node;             /* That serves it, or did last. */
    struct last_unit found; /* At the last hello. */
    char *bookmark;
    uint64_t browsed;

    struct tailrace_counts unit;
    struct tailrace_counts undone;
    uint64_t unit_number; /* Of the last commit that was sent. */
    int64_t doubted_at;   /* By the wall clock; 0 unless that is in doubt. */

    uint64_t id_count;
    struct buffer request;
    GArray *id_blocks; /* Of struct buffer. The last is in use. */
    struct buffer letters;
};

static uint64_t deadline_after(const struct tailrace *self, uint64_t start)
{
    return self->patience == NEVER || start == NEVER ? NEVER : start + self->patience;
}

static bool is_too_long(const char *text)
{
    return text != NULL && strlen(text) > TAILRACE_TEXT_LIMIT;
}

static void put_optional_string(struct buffer *buffer, const char *text)
{
    put_string(buffer, text != NULL ? text : "");
}

/* ---- Connecting ---- */

static enum tailrace_status say_hello(struct tailrace *self, const char *queue, const char *host,
                                      uint64_t deadline)
{
    struct buffer hello = {0};
    frame_begin(&hello, REQUEST_HELLO);
    put_u32(&hello, WIRE_VERSION);
    put_u8(&hello, queue != NULL ? self->flags : 0);
    put_u64(&hello, self->nonce);
    put_optional_string(&hello, self->name);
    put_optional_string(&hello, queue);
    put_optional_string(&hello, host);
    frame_end(&hello);
    struct reader answer = {0};
    enum tailrace_status status = line_open(&self->line, &hello, deadline, &answer);
    buffer_free(&hello);
    if (status != TAILRACE_OK)
        return status;
    g_autofree char *earlier = self->node;
    self->node = g_strdup(read_string(&answer));
    self->browsed = g_strcmp0(earlier, self->node) == 0 ? self->browsed : 0;
    self->found.nonce = read_u64(&answer);
    self->found.number = read_u64(&answer);
    g_free(self->bookmark);
    self->bookmark = g_strdup(read_string(&answer));
    return TAILRACE_OK;
}

static enum tailrace_status check_options(struct tailrace *self,
                                          const struct tailrace_options *options)
{
    if (self->line.dialer.dial == NULL && self->line.data_dirs[0] == NULL)
        return line_fail(&self->line, TAILRACE_INVALID,
                         "no node is named; give its data_dir, or set TAILRACE_DATA_DIR");
    if (is_too_long(self->queue) || is_too_long(self->host) || is_too_long(self->name))
        return line_fail(&self->line, TAILRACE_INVALID, "a name has at most 255 bytes");
    if ((options->flags & ~(unsigned)(TAILRACE_EXCLUSIVE | TAILRACE_BROWSE_ONLY)) != 0 ||
        options->patience_ms < TAILRACE_FOREVER)
        return line_fail(&self->line, TAILRACE_INVALID, "the flags or the patience make no sense");
    if (getrandom(&self->nonce, sizeof self->nonce, 0) != sizeof self->nonce)
        return line_fail(&self->line, TAILRACE_INVALID,
                         "cannot get random bytes; allow getrandom(2)");
    return TAILRACE_OK;
}

static void free_block(void *block)
{
    buffer_free(block);
}

enum tailrace_status client_connect(const struct tailrace_options *options, struct dialer dialer,
                                    struct tailrace **connection)
{
    const char *data_dirs =
        options->data_dir != NULL ? options->data_dir : g_getenv("TAILRACE_DATA_DIR");
    uint64_t patience =
        options->patience_ms < 0 ? NEVER : (uint64_t)options->patience_ms * MILLISECOND;
    struct tailrace *self = *connection = g_new(struct tailrace, 1);
    *self = (struct tailrace){
        .line = {.dialer = dialer,
                 .data_dirs = g_strsplit(data_dirs != NULL ? data_dirs : "", ":", -1),
                 .descriptor = -1},
        .queue = g_strdup(options->queue),
        .host = g_strdup(options->host),
        .name = g_strdup(options->name),
        .flags = (uint8_t)options->flags,
        .patience = patience != 0 ? patience : USUAL_PATIENCE};
    self->id_blocks = g_array_new(FALSE, TRUE, sizeof(struct buffer));
    g_array_set_clear_func(self->id_blocks, free_block);
    enum tailrace_status status = check_options(self, options);
    return status != TAILRACE_OK
               ? status
               : say_hello(self, self->queue, self->host, deadline_after(self, clock_now()));
}

enum tailrace_status tailrace_connect(const struct tailrace_options *options,
                                      struct tailrace **connection)
{
    return client_connect(options != NULL ? options : &(struct tailrace_options){0},
                          (struct dialer){.cancel = -1}, connection);
}

static void say_goodbye(struct tailrace *self)
{
    frame_begin(&self->request, REQUEST_GOODBYE);
    frame_end(&self->request);
    line_hang_up(&self->line, &self->request);
}

void tailrace_close(struct tailrace *connection)
{
    if (connection == NULL)
        return;
    say_goodbye(connection);
    g_strfreev(connection->line.data_dirs);
    buffer_free(&connection->line.answer);
    buffer_free(&connection->request);
    g_array_unref(connection->id_blocks);
    buffer_free(&connection->letters);
    g_free(connection->queue);
    g_free(connection->host);
    g_free(connection->name);
    g_free(connection->node);
    g_free(connection->bookmark);
    g_free(connection);
}

/* ---- Losing the line ---- */

static bool has_unit(const struct tailrace *self)
{
    return self->unit.puts + self->unit.gets > 0;
}

static enum tailrace_status report_rollback(struct tailrace *self)
{
    self->undone = self->unit;
    self->unit = (struct tailrace_counts){0};
    return line_fail(&self->line, TAILRACE_ROLLED_BACK,
                     "%s, so %zu put%s and %zu get%s were rolled back", self->line.error,
                     self->undone.puts, self->undone.puts == 1 ? "" : "s", self->undone.gets,
                     self->undone.gets == 1 ? "" : "s");
}

static enum tailrace_status report_doubt(struct tailrace *self, const char *cause)
{
    return line_fail(&self->line, TAILRACE_IN_DOUBT,
                     "it is not known whether node %s has done the last commit: %s", self->node,
                     cause);
}

/* Only the node that had the unit knows, and its hello also ends the session that had it. */
static enum tailrace_status resolve_doubt(struct tailrace *self)
{
    struct last_unit before = self->found;
    if (say_hello(self, NULL, self->node, deadline_after(self, clock_now())) != TAILRACE_OK)
        return report_doubt(self, self->line.error);
    say_goodbye(self);
    struct last_unit found = self->found;
    bool is_untouched = found.nonce == before.nonce && found.number == before.number;
    bool may_be_forgotten = found.nonce == 0 && clock_wall() > self->doubted_at + DOUBT_LIMIT;
    if (may_be_forgotten || (found.nonce != self->nonce && found.nonce != 0 && !is_untouched)) {
        self->found = before;
        return report_doubt(
            self, may_be_forgotten ? "it was away for too long; connect anew"
                                   : "another connection has used this name since; connect anew");
    }
    self->doubted_at = 0;
    if (found.nonce == self->nonce && found.number == self->unit_number)
        return TAILRACE_OK;
    line_fail(&self->line, TAILRACE_OK, "the connection to the node was lost");
    return report_rollback(self);
}

/* Sends the request, which may take until `busy_until`. With no unit at stake, a lost line only
 * costs another try, before which `renew` is called if it is not NULL. */
static enum tailrace_status call(struct tailrace *self, uint64_t busy_until,
                                 void (*renew)(struct tailrace *self, uint64_t busy_until),
                                 struct reader *answer)
{
    if (self->doubted_at != 0)
        return report_doubt(self, "call tailrace_commit again");
    frame_end(&self->request);
    for (uint64_t deadline = 0;;) {
        uint64_t now = clock_now();
        if (self->line.descriptor < 0) {
            deadline = deadline != 0 ? deadline : deadline_after(self, now);
            enum tailrace_status status = say_hello(self, self->queue, self->host, deadline);
            if (status != TAILRACE_OK)
                return status;
        }
        if (renew != NULL)
            renew(self, busy_until);
        enum tailrace_status status =
            line_ask(&self->line, &self->request,
                     deadline_after(self, MAX(busy_until, clock_now())), answer);
        if (status == TAILRACE_UNAVAILABLE && has_unit(self))
            return report_rollback(self);
        /* A get that has waited for long was well served, and has all its patience again. */
        deadline = busy_until > now && clock_now() > now + SECOND ? 0 : deadline;
        if (status != TAILRACE_UNAVAILABLE || (deadline != 0 && clock_now() >= deadline))
            return status;
    }
}

/* ---- Putting ---- */

static enum tailrace_status check_letters(struct tailrace *self,
                                          const struct tailrace_message *messages, size_t count)
{
    size_t total = 0;
    for (const struct tailrace_message *each = messages; each < messages + count; each++) {
        if (letter_fault(each) != NULL)
            return line_fail(&self->line, TAILRACE_INVALID, "%s", letter_fault(each));
        if (each->size > TAILRACE_SIZE_LIMIT)
            return line_fail(&self->line, TAILRACE_TOO_LARGE,
                             "a message of %zu bytes is over the 15MB that any queue can take; "
                             "send it in parts",
                             each->size);
        total += letter_size(each) + ID_SIZE;
        if (total > FRAME_SIZE_LIMIT - 2 * TAILRACE_TEXT_LIMIT)
            return line_fail(
                &self->line, TAILRACE_TOO_LARGE,
                "the messages of one call are over 15MB together; put fewer at a time");
    }
    return TAILRACE_OK;
}

/* An id that an earlier put has filled in is no id of the caller's, who may use the array again. So
 * that such a one is known and can be read, a block that has been outgrown stays. */
static bool needs_id(const struct tailrace *self, const char *id)
{
    for (unsigned index = 0; index < self->id_blocks->len; index++) {
        const struct buffer *block = &g_array_index(self->id_blocks, struct buffer, index);
        if ((uintptr_t)id - (uintptr_t)block->bytes < block->size)
            return true;
    }
    return id == NULL || id[0] == '\0';
}

static char *find_room_for_ids(struct tailrace *self, size_t count)
{
    GArray *blocks = self->id_blocks;
    if (blocks->len == 0 ||
        g_array_index(blocks, struct buffer, blocks->len - 1).size < count * ID_SIZE) {
        g_array_set_size(blocks, blocks->len + 1);
        buffer_extend(&g_array_index(blocks, struct buffer, blocks->len - 1), 2 * count * ID_SIZE);
    }
    return (char *)g_array_index(blocks, struct buffer, blocks->len - 1).bytes;
}

static void fill_ids(struct tailrace *self, struct tailrace_message *messages, size_t count)
{
    for (size_t index = 0; index < count; index++)
        messages[index].id = needs_id(self, messages[index].id) ? NULL : messages[index].id;
    char *next = find_room_for_ids(self, count);
    for (size_t index = 0; index < count; index++, next += ID_SIZE) {
        if (messages[index].id != NULL)
            continue;
        g_snprintf(next, ID_SIZE, "%016" PRIx64 "-%" PRIx64, self->nonce, ++self->id_count);
        messages[index].id = next;
    }
}

enum tailrace_status tailrace_put(struct tailrace *connection, const char *queue,
                                  struct tailrace_message *messages, size_t count)
{
    if (queue == NULL || is_too_long(queue))
        return line_fail(&connection->line, TAILRACE_INVALID, "a put needs a queue's name");
    enum tailrace_status status = check_letters(connection, messages, count);
    if (status != TAILRACE_OK)
        return status;
    fill_ids(connection, messages, count);
    frame_begin(&connection->request, REQUEST_PUT);
    put_string(&connection->request, queue);
    for (size_t index = 0; index < count; index++)
        put_letter(&connection->request, &messages[index]);
    struct reader answer = {0};
    status = call(connection, 0, NULL, &answer);
    connection->unit.puts += status == TAILRACE_OK ? count : 0;
    return status;
}

enum tailrace_status client_put_some(struct tailrace *connection, const char *queue,
                                     struct tailrace_message *messages, size_t *count)
{
    enum tailrace_status status = tailrace_put(connection, queue, messages, *count);
    while ((status == TAILRACE_FULL || status == TAILRACE_TOO_LARGE) && *count > 1)
        status = tailrace_put(connection, queue, messages, *count /= 2);
    *count = status == TAILRACE_OK ? *count : 0;
    return status;
}

/* ---- Getting ---- */

/* The letters stay in the answer, which therefore changes places with the last that had any. */
static size_t take_letters(struct tailrace *self, struct reader *answer, size_t leave,
                           struct tailrace_message *messages, size_t capacity)
{
    struct buffer earlier = self->letters;
    self->letters = self->line.answer;
    self->line.answer = earlier;
    size_t count = 0;
    for (; count < capacity && answer->left > leave && !answer->failed; count++)
        messages[count] = read_letter(answer);
    return count;
}

static enum tailrace_status check_reading(struct tailrace *self, size_t capacity)
{
    if (self->queue == NULL)
        return line_fail(&self->line, TAILRACE_INVALID,
                         "the connection has no queue to read; name one when you connect");
    return capacity > 0 ? TAILRACE_OK
                        : line_fail(&self->line, TAILRACE_INVALID,
                                    "set the count to how many messages there is room for");
}

static enum tailrace_status refuse_answer(struct tailrace *self)
{
    line_hang_up(&self->line, NULL);
    line_fail(&self->line, TAILRACE_UNAVAILABLE,
              "the node's answer is malformed; use the library of the node's release");
    return has_unit(self) ? report_rollback(self) : TAILRACE_UNAVAILABLE;
}

static void renew_wait(struct tailrace *self, uint64_t busy_until)
{
    uint64_t now = clock_now();
    store_u32(self->request.bytes + FRAME_HEAD_SIZE + 1,
              (uint32_t)((MAX(busy_until, now) - now + MILLISECOND - 1) / MILLISECOND));
}

enum tailrace_status tailrace_get(struct tailrace *connection,
                                  const struct tailrace_selector *selector, int wait_ms,
                                  struct tailrace_message *messages, size_t *count)
{
    struct tailrace_selector chosen = selector != NULL ? *selector : (struct tailrace_selector){0};
    size_t capacity = MIN(*count, UINT32_MAX);
    *count = 0;
    if (wait_ms < TAILRACE_WHILE_COMING || is_too_long(chosen.id) ||
        is_too_long(chosen.correlation))
        return line_fail(&connection->line, TAILRACE_INVALID,
                         "the wait is negative, or the selector has over 255 bytes");
    enum tailrace_status status = check_reading(connection, capacity);
    if (status != TAILRACE_OK)
        return status;
    frame_begin(&connection->request, REQUEST_GET);
    put_u32(&connection->request, (uint32_t)wait_ms);
    put_u32(&connection->request, (uint32_t)capacity);
    put_optional_string(&connection->request, chosen.id);
    put_optional_string(&connection->request, chosen.correlation);
    uint64_t span = (uint64_t)(wait_ms >= 0 ? wait_ms : COMING_PATIENCE_MS) * MILLISECOND;
    uint64_t busy_until = wait_ms == TAILRACE_FOREVER ? NEVER : clock_now() + span;
    struct reader answer = {0};
    status = call(connection, busy_until, wait_ms > 0 ? renew_wait : NULL, &answer);
    if (status != TAILRACE_OK)
        return status;
    size_t taken = take_letters(connection, &answer, 0, messages, capacity);
    if (!reader_finished(&answer))
        return refuse_answer(connection);
    connection->unit.gets += *count = taken;
    return TAILRACE_OK;
}

static void renew_place(struct tailrace *self, uint64_t busy_until)
{
    (void)busy_until;
    store_u64(self->request.bytes + FRAME_HEAD_SIZE + 1, self->browsed);
}

enum tailrace_status tailrace_browse(struct tailrace *connection, struct tailrace_message *messages,
                                     size_t *count)
{
    size_t capacity = MIN(*count, UINT32_MAX);
    *count = 0;
    enum tailrace_status status = check_reading(connection, capacity);
    if (status != TAILRACE_OK)
        return status;
    frame_begin(&connection->request, REQUEST_BROWSE);
    put_u64(&connection->request, 0);
    put_u32(&connection->request, (uint32_t)capacity);
    struct reader answer = {0};
    if ((status = call(connection, 0, renew_place, &answer)) != TAILRACE_OK)
        return status;
    size_t taken = take_letters(connection, &answer, sizeof(uint64_t), messages, capacity);
    uint64_t place = read_u64(&answer);
    if (!reader_finished(&answer))
        return refuse_answer(connection);
    connection->browsed = place;
    *count = taken;
    return TAILRACE_OK;
}

/* ---- Ending a unit ---- */

static enum tailrace_status send_commit(struct tailrace *self, const char *bookmark)
{
    enum tailrace_status status =
        self->line.descriptor >= 0
            ? TAILRACE_OK
            : say_hello(self, self->queue, self->host, deadline_after(self, clock_now()));
    if (status != TAILRACE_OK)
        return status;
    frame_begin(&self->request, REQUEST_COMMIT);
    put_u64(&self->request, ++self->unit_number);
    put_string(&self->request, bookmark);
    frame_end(&self->request);
    struct reader answer = {0};
    status = line_ask(&self->line, &self->request, deadline_after(self, clock_now()), &answer);
    if (status == TAILRACE_OK && bookmark[0] != '\0') {
        char *earlier = self->bookmark; /* It may be the argument. */
        self->bookmark = g_strdup(bookmark);
        g_free(earlier);
    }
    self->doubted_at = status == TAILRACE_UNAVAILABLE ? clock_wall() : 0;
    return status;
}

static enum tailrace_status commit(struct tailrace *self, const char *bookmark)
{
    enum tailrace_status status = TAILRACE_OK;
    if (self->doubted_at == 0 && (has_unit(self) || bookmark[0] != '\0'))
        status = send_commit(self, bookmark);
    if (self->doubted_at != 0)
        status = resolve_doubt(self);
    if (status == TAILRACE_OK)
        self->unit = (struct tailrace_counts){0};
    return status;
}

enum tailrace_status tailrace_commit(struct tailrace *connection)
{
    return commit(connection, "");
}

enum tailrace_status tailrace_commit_at(struct tailrace *connection, const char *bookmark)
{
    if (connection->name == NULL || connection->name[0] == '\0' || bookmark == NULL ||
        bookmark[0] == '\0' || is_too_long(bookmark))
        return line_fail(&connection->line, TAILRACE_INVALID,
                         "a bookmark has 1 to 255 bytes, and needs a connection with a name");
    return commit(connection, bookmark);
}

/* Losing the line rolls back just as well. */
enum tailrace_status client_roll_back(struct tailrace *connection, bool is_blameless)
{
    if (connection->doubted_at == 0 && !has_unit(connection))
        return TAILRACE_OK;
    frame_begin(&connection->request, REQUEST_ROLLBACK);
    put_u8(&connection->request, is_blameless);
    struct reader answer = {0};
    if (call(connection, 0, NULL, &answer) == TAILRACE_IN_DOUBT)
        return TAILRACE_IN_DOUBT;
    connection->unit = (struct tailrace_counts){0};
    return TAILRACE_OK;
}

enum tailrace_status tailrace_rollback(struct tailrace *connection)
{
    return client_roll_back(connection, false);
}

const char *tailrace_bookmark(const struct tailrace *connection)
{
    return connection->bookmark != NULL ? connection->bookmark : "";
}

struct tailrace_counts tailrace_rolled_back(const struct tailrace *connection)
{
    return connection->undone;
}

const char *tailrace_error(const struct tailrace *connection)
{
    return connection->line.error;
}
