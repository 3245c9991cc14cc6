#include "store/topology/topology.h"

#include <inttypes.h>

#include "dataplane/base/counted_bytes.h"

#define DEFINITION_PREFIX "definition/"
#define OPENING_PREFIX "opening/"
#define SOURCE_PREFIX "source/"

static const char owner_name[] = "owner";
static const char stream_name[] = "stream";

/* The owner is stored as "ROLES CLUSTER NODE". */
bool topology_check_owner(struct state *state, const char *cluster, const char *node,
                          unsigned *approved, struct error *error)
{
    g_autofree char *stored = NULL;
    *approved = 0;
    if (!state_get_text(state, owner_name, &stored, error))
        return false;
    if (stored == NULL)
        return true;
    g_auto(GStrv) parts = g_strsplit(stored, " ", 3);
    if (strcmp(parts[1], cluster) != 0 || strcmp(parts[2], node) != 0)
        return fail(error, ERROR_OPERATOR,
                    "the data_dir %s belongs to node %s of cluster %s, not to node %s of cluster "
                    "%s; restore those names, or give this node a new, empty data_dir",
                    state_directory(state), parts[2], parts[1], node, cluster);
    *approved = (unsigned)g_ascii_strtoull(parts[0], NULL, 10);
    return true;
}

static bool store_owner(struct state *state, const char *cluster, const char *node, unsigned roles,
                        struct error *error)
{
    g_autofree char *owner = g_strdup_printf("%u %s %s", roles, cluster, node);
    return state_put_text(state, owner_name, owner, error);
}

bool topology_approve(struct state *state, const char *cluster, const char *node, unsigned roles,
                      struct error *error)
{
    unsigned approved = 0;
    return topology_check_owner(state, cluster, node, &approved, error) &&
           store_owner(state, cluster, node, approved | roles, error);
}

bool topology_source(struct state *state, const char *subscription, char **source,
                     struct error *error)
{
    g_autofree char *name = g_strconcat(SOURCE_PREFIX, subscription, NULL);
    return state_get_text(state, name, source, error);
}

bool topology_set_source(struct state *state, const char *subscription, const char *source,
                         struct error *error)
{
    g_autofree char *name = g_strconcat(SOURCE_PREFIX, subscription, NULL);
    return state_put_text(state, name, source, error);
}

bool topology_set_stream(struct state *state, const struct stream *stream, struct error *error)
{
    struct buffer bytes = {0};
    put_u64(&bytes, stream->incarnation);
    put_u8(&bytes, (uint8_t)stream->beginning);
    put_u64(&bytes, stream->ordered_position);
    put_u64(&bytes, stream->start);
    put_u8(&bytes, stream->inherited);
    put_u8(&bytes, stream->forked);
    bool stored = state_put(state, stream_name, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return stored;
}

/* Positive as a bigint, and never 0. */
static uint64_t new_incarnation(void)
{
    return (uint64_t)g_random_int() << 31 | g_random_int() | 1;
}

bool topology_stream(struct state *state, struct stream *stream, struct error *error)
{
    g_autoptr(GBytes) stored = NULL;
    if (!state_get(state, stream_name, &stored, error))
        return false;
    if (stored == NULL) {
        *stream = (struct stream){.incarnation = new_incarnation()};
        return topology_set_stream(state, stream, error);
    }
    struct reader reader = reader_of(slice_of_bytes(stored));
    stream->incarnation = read_u64(&reader);
    stream->beginning = read_u8(&reader);
    stream->ordered_position = read_u64(&reader);
    stream->start = read_u64(&reader);
    stream->inherited = read_u8(&reader) != 0;
    stream->forked = read_u8(&reader) != 0;
    return true;
}

/* Between the two writes it is a node that has lost its data_dir, which is safe. */
bool topology_begin_again(struct state *state, enum beginning beginning, uint64_t position,
                          struct error *error)
{
    static const char *const forgotten[] = {"capture/", DEFINITION_PREFIX, OPENING_PREFIX,
                                            MARK_SPENT, MARK_REALIGN,      "database",
                                            owner_name, stream_name,       NULL};
    const struct stream stream = {new_incarnation(), beginning, position, 0, false, false};
    return state_delete_all(state, forgotten, error) && topology_set_stream(state, &stream, error);
}

bool topology_end_stream(struct state *state, const char *cluster, const char *node,
                         struct error *error)
{
    static const char *const forgotten[] = {"capture/", DEFINITION_PREFIX, MARK_SPENT,
                                            "log plan", stream_name,       NULL};
    return state_delete_all(state, forgotten, error) &&
           store_owner(state, cluster, node, ROLE_TARGET, error);
}

bool topology_has_mark(struct state *state, const char *kind, const char *name, bool *marked,
                       struct error *error)
{
    g_autofree char *mark = g_strconcat(kind, name, NULL);
    g_autofree char *stored = NULL;
    bool read = state_get_text(state, mark, &stored, error);
    *marked = stored != NULL;
    return read;
}

bool topology_set_mark(struct state *state, const char *kind, const char *name, bool marked,
                       struct error *error)
{
    g_autofree char *mark = g_strconcat(kind, name, NULL);
    return marked ? state_put_text(state, mark, "", error) : state_delete(state, mark, error);
}

bool topology_opening(struct state *state, const char *subscription, uint64_t *position,
                      struct error *error)
{
    g_autofree char *name = g_strconcat(OPENING_PREFIX, subscription, NULL);
    g_autofree char *stored = NULL;
    bool read = state_get_text(state, name, &stored, error);
    *position = stored != NULL ? g_ascii_strtoull(stored, NULL, 10) : 0;
    return read;
}

bool topology_set_opening(struct state *state, const char *subscription, uint64_t position,
                          struct error *error)
{
    g_autofree char *name = g_strconcat(OPENING_PREFIX, subscription, NULL);
    g_autofree char *text = g_strdup_printf("%" PRIu64, position);
    return state_put_text(state, name, text, error);
}

/* A definition is stored as "GENERATION TEXT". */
bool topology_generation(struct state *state, const char *subscription, const char *definition,
                         uint64_t *generation, struct error *error)
{
    g_autofree char *name = g_strconcat(DEFINITION_PREFIX, subscription, NULL);
    g_autofree char *stored = NULL;
    if (!state_get_text(state, name, &stored, error))
        return false;
    char *rest = NULL;
    *generation = stored != NULL ? g_ascii_strtoull(stored, &rest, 10) : 0;
    if (rest != NULL && rest[0] == ' ' && strcmp(rest + 1, definition) == 0)
        return true;
    g_autofree char *changed = g_strdup_printf("%" PRIu64 " %s", ++*generation, definition);
    return state_put_text(state, name, changed, error);
}

bool topology_retire_others(struct state *state, const GPtrArray *current, struct error *error)
{
    g_autoptr(GPtrArray) names = state_names(state, DEFINITION_PREFIX, error);
    if (names == NULL)
        return false;
    for (unsigned index = 0; index < names->len; index++) {
        const char *subscription = (const char *)names->pdata[index] + strlen(DEFINITION_PREFIX);
        uint64_t generation = 0;
        if (!g_ptr_array_find_with_equal_func((GPtrArray *)current, subscription, g_str_equal,
                                              NULL) &&
            !(topology_generation(state, subscription, "", &generation, error) &&
              topology_set_opening(state, subscription, 0, error)))
            return false;
    }
    return true;
}
