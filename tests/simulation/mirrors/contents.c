/* What is in a data_dir, for telling whether two are the same. */
#include <inttypes.h>
#include <xxhash.h>

#include "store/topology/course.h"
#include "tests/simulation/mirrors/scene.h"

/* The epoch is left out, since an instance that takes over writes its own. */
uint64_t state_digest(struct state *state)
{
    struct error error;
    g_autoptr(GPtrArray) names = state_names(state, "", &error);
    uint64_t digest = 0;
    for (unsigned index = 0; names != NULL && index < names->len; index++) {
        const char *name = names->pdata[index];
        g_autofree char *value = NULL;
        if (!state_get_text(state, name, &value, &error))
            world_fail("%s", error.text);
        if (strcmp(name, "epoch") != 0)
            digest = XXH3_64bits_withSeed(value, strlen(value),
                                          XXH3_64bits_withSeed(name, strlen(name), digest));
    }
    if (names == NULL)
        world_fail("%s", error.text);
    return digest;
}

struct walk {
    struct log_header last;
    uint64_t digest;
};

/* A `time_before` of 0 is that of a writer which found its queue empty. */
static bool visit(void *context, struct message *message)
{
    struct walk *walk = context;
    struct log_header header = log_header_of_head((struct slice){message->bytes, message->size});
    if ((header.flags & LOG_MORE) != 0)
        return true;
    if (walk->last.through != 0 &&
        (header.after != walk->last.through || header.time_before != walk->last.time))
        world_fail("a queue has %" PRIu64 " to %" PRIu64 " after a message to %" PRIu64
                   " that it never followed",
                   header.after, header.through, walk->last.through);
    walk->last = header;
    walk->digest = XXH3_64bits_withSeed(message->bytes, message->size, walk->digest);
    return true;
}

uint64_t queue_digest(struct queue *queue, uint64_t position)
{
    struct walk walk = {0};
    struct error error;
    if (!queue_browse(queue, position, &(struct queue_visitor){visit, NULL, &walk}, &error))
        world_fail("%s", error.text);
    return walk.digest;
}

static char *courses_of(const struct instance *instance)
{
    g_autofree char *path = g_build_filename(instance->folder, COURSES_FILE, NULL);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

void contents_compare(struct instance *active, struct instance *mirror, bool is_drained)
{
    g_autofree char *courses = courses_of(active);
    g_autofree char *copied_courses = courses_of(mirror);
    if (state_digest(active->process.state) != state_digest(mirror->process.state) ||
        g_strcmp0(courses, copied_courses) != 0)
        world_fail("%s has caught up, but with another restart state", mirror->name);
    process_bury(mirror);
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++) {
        struct queue *original = active->process.streams[kind].queue;
        struct queue *copy = stream_open_queue(mirror, kind);
        struct queue_report report = queue_report(original);
        /* One that was active may have deleted more, if that was released or purged. */
        uint64_t start = MAX(report.start, queue_report(copy).start);
        if (MAX(queue_report(copy).position, start) != MAX(report.durable_position, start) ||
            queue_digest(copy, start) != queue_digest(original, start) ||
            (kind == SEND_QUEUE && start > MAX(scene.applied[kind], scene.excused_gaps)))
            world_fail("%s has caught up, but with another %s queue: from %" PRIu64 " to %" PRIu64
                       ", for %" PRIu64 " to %" PRIu64,
                       mirror->name, queue_names[kind], queue_report(copy).start,
                       queue_report(copy).position, report.start, report.position);
        if (is_drained && queue_digest(copy, 0) != 0)
            world_fail("the %s queue of %s does not empty", queue_names[kind], mirror->name);
        queue_close(copy);
    }
}
