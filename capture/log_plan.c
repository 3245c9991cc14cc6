#include "capture/log_plan.h"

#include "dataplane/base/counted_bytes.h"

static const char state_name[] = "log plan";

static const char *const names[LOG_SOURCE_COUNT] = {"auto", "files", "stream", "pgoutput"};

/* A plain name ends with "_" and eight digits, so the mark cannot stand there. */
#define EPOCH_MARK "_e"
#define EPOCH_LENGTH (sizeof EPOCH_MARK - 1 + 8)

uint32_t log_plan_epoch_of(const char *slot)
{
    size_t length = strlen(slot);
    const char *suffix = length > EPOCH_LENGTH ? slot + length - EPOCH_LENGTH : "";
    return g_str_has_prefix(suffix, EPOCH_MARK)
               ? (uint32_t)g_ascii_strtoull(suffix + strlen(EPOCH_MARK), NULL, 16)
               : 0;
}

void log_plan_enter(struct log_plan *plan, uint32_t epoch)
{
    if (plan->slot_supplied || plan->slot[0] == '\0')
        return;
    size_t length = strlen(plan->slot) - (log_plan_epoch_of(plan->slot) != 0 ? EPOCH_LENGTH : 0);
    plan->slot[length] = '\0';
    if (epoch != 0)
        g_snprintf(plan->slot + length, sizeof plan->slot - length, EPOCH_MARK "%08x", epoch);
}

char *log_plan_family(const struct log_plan *plan)
{
    struct log_plan plain = *plan;
    log_plan_enter(&plain, 0);
    return g_strconcat("^", plain.slot, plan->slot_supplied ? "$" : "(" EPOCH_MARK "[0-9a-f]{8})?$",
                       NULL);
}

const char *log_source_name(enum log_source source)
{
    return names[source];
}

enum log_source log_source_parse(const char *name)
{
    for (enum log_source source = 0; source < LOG_SOURCE_COUNT; source++) {
        if (g_ascii_strcasecmp(names[source], name) == 0)
            return source;
    }
    return LOG_SOURCE_AUTO;
}

const char *const *log_source_limits(enum log_source source)
{
    static const char undecoded[] = "stops at a column of a type that it does not decode";
    static const char *const limits[LOG_SOURCE_COUNT][5] = {
        [LOG_SOURCE_FILES] = {"works only on the database's machine", undecoded},
        [LOG_SOURCE_STREAM] = {"receives the WAL of the whole server", undecoded},
        [LOG_SOURCE_PGOUTPUT] =
            {"decodes on the server, which is slower, and its slot keeps old catalog rows",
             "sees schema changes in the live catalogs, not in commit order, so it reloads more "
             "often",
             "makes the source refuse updates and deletes of a table while it has no replica "
             "identity",
             "does not carry generated columns before PostgreSQL 18"},
    };
    return limits[source];
}

/* u8 source, u8 slot supplied, u8 publication supplied, then slot, publication and reason. */
void log_plan_write(const struct log_plan *plan, struct buffer *bytes)
{
    put_u8(bytes, (uint8_t)plan->source);
    put_u8(bytes, plan->slot_supplied);
    put_u8(bytes, plan->publication_supplied);
    put_string(bytes, plan->slot);
    put_string(bytes, plan->publication);
    put_string(bytes, plan->reason);
}

bool log_plan_read(struct reader *reader, struct log_plan *plan)
{
    plan->source = read_u8(reader);
    plan->slot_supplied = read_u8(reader) != 0;
    plan->publication_supplied = read_u8(reader) != 0;
    g_strlcpy(plan->slot, read_string(reader), sizeof plan->slot);
    g_strlcpy(plan->publication, read_string(reader), sizeof plan->publication);
    g_strlcpy(plan->reason, read_string(reader), sizeof plan->reason);
    return !reader->failed && plan->source < LOG_SOURCE_COUNT;
}

bool log_plan_save(struct state *state, const struct log_plan *plan, struct error *error)
{
    struct buffer bytes = {0};
    log_plan_write(plan, &bytes);
    bool saved = state_put(state, state_name, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return saved;
}

bool log_plan_load(struct state *state, struct log_plan *plan, struct error *error)
{
    g_autoptr(GBytes) bytes = NULL;
    if (!state_get(state, state_name, &bytes, error))
        return false;
    if (bytes == NULL)
        return true;
    struct reader reader = reader_of(slice_of_bytes(bytes));
    return (log_plan_read(&reader, plan) && reader_finished(&reader)) ||
           fail(error, ERROR_OPERATOR,
                "the data_dir %s names a log source that this release does not know; run the "
                "release that set it up",
                state_directory(state));
}
