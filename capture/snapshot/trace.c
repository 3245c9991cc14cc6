#include "capture/snapshot/trace.h"

#include "capture/filter/transform.h"
#include "dataplane/base/counted_bytes.h"
#include "dataplane/message/load_format.h"

enum {
    /* So that a hot row's key is not written over and over. */
    REMEMBERED_KEYS = 100000
};

struct tracer {
    const struct trace *trace;
    const char *loss;
    struct log_place place;
    struct log_reader reader;
    GHashTable *projections; /* Of the table's own descriptors, by fingerprint. */
    GHashTable *written;     /* Of GBytes. */
    struct buffer key;
    struct transform transform;
};

static bool has_same_key(const struct projection *one, const struct projection *other)
{
    if (one->count != other->count)
        return false;
    for (size_t index = 0; index < one->count; index++) {
        const struct column *column = &one->table->shape.columns[index];
        const struct column *twin = &other->table->shape.columns[index];
        if (strcmp(column->name, twin->name) != 0 || !types_are_alike(column->type, twin->type) ||
            projection_is_key(one, index) != projection_is_key(other, index))
            return false;
    }
    return true;
}

/* False for another table. `*projection` is NULL for this one, if it is no longer as it was. */
static bool find_table(struct tracer *tracer, struct slice descriptor,
                       struct projection **projection)
{
    const struct source_table *source = tracer->trace->source;
    struct reader names = reader_of(descriptor);
    const char *schema = read_string(&names);
    if (strcmp(schema, source->table->shape.name.schema) != 0 ||
        strcmp(read_string(&names), source->table->shape.name.name) != 0)
        return false;
    uint64_t fingerprint = table_fingerprint(descriptor);
    *projection = g_hash_table_lookup(tracer->projections, &fingerprint);
    struct table *table = *projection == NULL ? table_decode(descriptor) : NULL;
    struct error ignored;
    if (table == NULL)
        return true;
    *projection = projection_new(tracer->trace->mappings, table, &ignored);
    if (*projection != NULL && has_same_key(*projection, source->projection))
        g_hash_table_insert(tracer->projections, &table->fingerprint, *projection);
    else
        g_clear_pointer(projection, projection_free);
    table_release(table);
    return true;
}

static bool write_key(struct tracer *tracer, const struct projection *projection,
                      const struct slice *fields)
{
    tracer->key.size = 0;
    put_u32(&tracer->key, 0);
    for (size_t index = 0; index < projection->count; index++) {
        struct slice field = fields[projection->places[index]];
        if (!projection_is_key(projection, index))
            continue;
        if (field_word(field) >= FIELD_UNCHANGED || field.size > LOAD_CHUNK_SIZE)
            return false;
        put_slice(&tracer->key, field);
    }
    store_u32(tracer->key.bytes, (uint32_t)(tracer->key.size - sizeof(uint32_t)));
    if (g_hash_table_size(tracer->written) >= REMEMBERED_KEYS)
        g_hash_table_remove_all(tracer->written);
    if (bytes_set_add(tracer->written, buffer_slice(&tracer->key)))
        fwrite(tracer->key.bytes, 1, tracer->key.size, tracer->trace->keys);
    return true;
}

static const char *take_change(struct tracer *tracer, const struct change *change)
{
    struct slice descriptor = log_reader_table(&tracer->reader, change->table);
    struct projection *projection = NULL;
    if (change->kind == CHANGE_RELOAD || change->kind == CHANGE_RECAPTURED) {
        struct table *table = table_decode(descriptor);
        bool all = table == NULL || table_stands_for_all(table);
        table_release(table);
        if (all)
            return "every table is being reloaded";
    }
    if (!find_table(tracer, descriptor, &projection))
        return NULL;
    if (change->kind > CHANGE_DELETE)
        return change->kind == CHANGE_TRUNCATE ? "it was truncated"
                                               : "it had a change that rows do not describe";
    if (projection == NULL)
        return "its columns have changed";
    if (!table_has_key(projection->table))
        return "it has changed, and has no key";
    bool keyed = transform_read(&tracer->transform, projection, change) &&
                 write_key(tracer, projection, tracer->transform.old_fields) &&
                 write_key(tracer, projection, tracer->transform.new_fields);
    return keyed ? NULL : "it had a change without a usable key";
}

static bool take_message(void *context, struct message *message)
{
    struct tracer *tracer = context;
    struct log_header header;
    struct error ignored;
    if (!log_header_read(message, &header, &ignored))
        return false;
    struct log_place place = tracer->place;
    enum log_verdict verdict = log_admit(&place, &header, &ignored);
    if (verdict == LOG_SKIP)
        return true;
    if (verdict == LOG_BROKEN || !log_reader_open(&tracer->reader, message, &ignored))
        return false;
    uint64_t position = 0;
    struct change change;
    enum log_step step = LOG_STEP_END;
    while (tracer->loss == NULL &&
           (step = log_reader_next(&tracer->reader, &change, &ignored)) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN)
            position = change.transaction.position;
        else if (position > tracer->trace->since && position <= tracer->trace->until)
            tracer->loss = take_change(tracer, &change);
    }
    if (step == LOG_STEP_END)
        tracer->place = place;
    return step == LOG_STEP_END && place.position < tracer->trace->until;
}

static void free_projection(void *projection)
{
    projection_free(projection);
}

const char *trace_keys(const struct trace *trace)
{
    g_autoptr(GHashTable) projections =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_projection);
    g_autoptr(GHashTable) written = bytes_set_new();
    g_autofree struct tracer *tracer = g_new0(struct tracer, 1);
    tracer->trace = trace;
    tracer->place = (struct log_place){.incarnation = trace->incarnation, .position = trace->since};
    tracer->projections = projections;
    tracer->written = written;
    struct error ignored; /* It then ends too early. */
    queue_browse(trace->queue, trace->since,
                 &(struct queue_visitor){.visit = take_message, .context = tracer}, &ignored);
    log_reader_clear(&tracer->reader);
    buffer_free(&tracer->key);
    if (tracer->loss == NULL && tracer->place.position < trace->until)
        return "the send queue no longer has the changes since";
    return tracer->loss;
}
