/* The restart state as mirrors see it. An export is, for each value in the order of their names:
 * the name, NUL, u8 whether the value follows, and if so u32 size and the value. */
#include "dataplane/base/clock.h"
#include "store/state/parts.h"

#define MIRROR_PATIENCE (4 * SECOND)

void revisions_open(struct revisions *revisions)
{
    pthread_mutex_init(&revisions->lock, NULL);
    revisions->written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    atomic_init(&revisions->serial, 1);
}

void revisions_close(struct revisions *revisions)
{
    g_hash_table_unref(revisions->written);
    pthread_mutex_destroy(&revisions->lock);
}

void state_set_mirrors(struct state *state, struct state_mirrors mirrors)
{
    state->revisions.mirrors = mirrors;
}

uint64_t state_serial(const struct state *state)
{
    return atomic_load(&state->revisions.serial);
}

uint64_t state_ticket(struct state *state)
{
    uint64_t ticket = atomic_fetch_add(&state->revisions.serial, 1) + 1;
    waker_wake(state->revisions.mirrors.waker);
    return ticket;
}

bool state_is_mirrored(const struct state *state, uint64_t ticket)
{
    const struct state_mirrors *mirrors = &state->revisions.mirrors;
    return mirrors->have_reached == NULL || mirrors->have_reached(mirrors->context, ticket);
}

uint64_t state_allow_release(struct state *state, struct release_gate *gate, uint64_t wanted)
{
    if (gate->allowed != gate->asked && state_is_mirrored(state, gate->ticket))
        gate->allowed = gate->asked;
    if (gate->allowed == gate->asked && gate->asked != wanted) {
        gate->asked = wanted;
        gate->ticket = state_ticket(state);
        gate->allowed = state_is_mirrored(state, gate->ticket) ? wanted : gate->allowed;
    }
    return MIN(gate->allowed, wanted);
}

bool state_await_mirrors(struct state *state, const struct halt *halt, struct error *error)
{
    uint64_t ticket = state_ticket(state);
    uint64_t deadline = clock_now() + MIRROR_PATIENCE;
    while (!state_is_mirrored(state, ticket) && clock_now() < deadline &&
           halt_pause(halt, MILLISECOND))
        continue;
    return state_is_mirrored(state, ticket) ||
           fail(
               error, ERROR_UNAVAILABLE,
               "it is stored, but a synchronous mirror lacks it and could take over; give it again "
               "once `tailrace status` has that mirror or etcd back");
}

bool state_write(struct state *state, const char *name, store_work work, void *context,
                 struct error *error)
{
    struct revisions *revisions = &state->revisions;
    pthread_mutex_lock(&revisions->lock);
    bool is_written = environment_write(state->environment, work, context, error);
    revisions->last_write = state_ticket(state);
    if (name != NULL && revisions->mirrors.have_reached != NULL)
        g_hash_table_insert(revisions->written, g_strdup(name),
                            GSIZE_TO_POINTER(revisions->last_write));
    pthread_mutex_unlock(&revisions->lock);
    return is_written;
}

/* ---- Exporting ---- */

struct outgoing {
    GHashTable *written;
    GHashTable *kept; /* Of those, the ones that it has met. */
    uint64_t since;
    struct buffer *changes;
    struct buffer name; /* With its NUL, which makes it the smallest key after itself. */
};

static int export_values(struct store_transaction *transaction, void *context)
{
    struct outgoing *outgoing = context;
    struct slice key = FIRST_NAME;
    size_t size = 0;
    int code;
    while ((code = shelf_locate(transaction, SHELF_NAMED, &key, &size)) == 0) {
        outgoing->name.size = 0;
        put_slice(&outgoing->name, key);
        put_u8(&outgoing->name, 0);
        const char *name = (const char *)outgoing->name.bytes;
        void *serial = g_hash_table_lookup(outgoing->written, name);
        if (serial != NULL)
            g_hash_table_insert(outgoing->kept, g_strdup(name), serial);
        bool is_new = outgoing->since == 0 || GPOINTER_TO_SIZE(serial) > outgoing->since;
        put_string(outgoing->changes, name);
        put_u8(outgoing->changes, is_new);
        struct slice value;
        if (is_new && (code = shelf_get(transaction, SHELF_NAMED, key, &value)) != 0)
            return code;
        if (is_new) {
            put_u32(outgoing->changes, (uint32_t)value.size);
            put_slice(outgoing->changes, value);
        }
        key = buffer_slice(&outgoing->name);
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

bool state_export(struct state *state, uint64_t since, struct buffer *changes, struct error *error)
{
    struct revisions *revisions = &state->revisions;
    pthread_mutex_lock(&revisions->lock);
    bool is_exported = true;
    if (since == 0 || revisions->last_write > since) {
        struct outgoing outgoing = {revisions->written,
                                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                    since,
                                    changes,
                                    {0}};
        is_exported = environment_read(state->environment, export_values, &outgoing, error);
        revisions->written = is_exported ? outgoing.kept : outgoing.written;
        g_hash_table_unref(is_exported ? outgoing.written : outgoing.kept);
        buffer_free(&outgoing.name);
    }
    pthread_mutex_unlock(&revisions->lock);
    return is_exported;
}

/* ---- Importing ---- */

struct incoming {
    struct slice changes;
    GPtrArray *gone; /* Names. */
};

/* An unchanged value has no bytes. */
static const char *read_change(struct reader *changes, struct slice *value)
{
    const char *name = read_string(changes);
    *value = read_u8(changes) != 0 ? read_slice(changes, read_u32(changes)) : (struct slice){0};
    return name;
}

static int import_values(struct store_transaction *transaction, void *context)
{
    const struct incoming *incoming = context;
    int code = 0;
    for (unsigned index = 0; code == 0 && index < incoming->gone->len; index++)
        code = shelf_delete(transaction, SHELF_NAMED, slice_of_text(incoming->gone->pdata[index]));
    for (struct reader changes = reader_of(incoming->changes); code == 0 && changes.left > 0;) {
        struct slice value;
        const char *name = read_change(&changes, &value);
        if (value.bytes != NULL)
            code =
                shelf_put(transaction, SHELF_NAMED, slice_of_text(name), (struct slice){0}, value);
    }
    return code;
}

bool state_import(struct state *state, struct slice changes, struct error *error)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    struct reader reader = reader_of(changes);
    for (struct slice value; reader.left > 0 && !reader.failed;)
        g_hash_table_add(listed, (char *)read_change(&reader, &value));
    if (reader.failed || g_hash_table_contains(listed, ""))
        return fail(error, ERROR_OPERATOR, "the restart state that was sent is malformed");
    g_autoptr(GPtrArray) gone = state_names(state, "", error);
    if (gone == NULL)
        return false;
    for (unsigned index = gone->len; index-- > 0;) {
        if (g_hash_table_contains(listed, gone->pdata[index]))
            g_ptr_array_remove_index_fast(gone, index);
    }
    return state_write(state, NULL, import_values, &(struct incoming){changes, gone}, error);
}
