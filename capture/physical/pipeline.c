#include "capture/physical/pipeline.h"

#include "capture/changeover.h"

/* A queue that ends before the checkpoint has lost something, and is left with a gap for its
 * senders to fill. A gap before a new mirror is the keeper's to bridge. */
static struct log_writer *continue_log(const struct capture_options *options,
                                       const struct source_facts *facts,
                                       const struct checkpoint *checkpoint)
{
    uint64_t queued = appender_position(options->queue);
    bool seeded = checkpoint->published == checkpoint->start;
    uint64_t position = seeded && queued != 0 ? queued : MAX(queued, checkpoint->published);
    int64_t time = position == checkpoint->published ? checkpoint->published_time : 0;
    struct log_writer *log = log_writer_new(options->incarnation, position);
    time = position == options->last.position ? options->last.time : time;
    log_writer_resume(log, (struct anchor){.time = time, .clock = capture_clock(options)},
                      facts->flushed);
    return log;
}

static bool assemble(struct pipeline *pipeline, const struct capture_options *options,
                     const struct source_facts *facts, const struct checkpoint *checkpoint,
                     struct error *error)
{
    pipeline->intake = intake_open(options->plan, facts, checkpoint->place.restart, error);
    if (pipeline->intake == NULL)
        return false;
    pipeline->mirror = checkpoint_load_mirror(options->database->state, checkpoint, error);
    if (pipeline->mirror == NULL)
        return false;
    catalog_set_encoding(pipeline->mirror->catalog, facts->encoding);
    pipeline->log = continue_log(options, facts, checkpoint);
    struct decoder_options decoder_options = {
        .cluster = options->cluster,
        .version = facts->identity.version,
        .database = facts->database,
        .selections = options->selections,
        .selection_count = options->selection_count,
        .published = options->published,
        .spill_directory = state_directory(options->database->state),
        .memory_limit = options->memory_limit,
        .mirror = pipeline->mirror,
        .log = pipeline->log,
        .place = checkpoint->place,
        .time = checkpoint->published_time,
        .ignored = options->ignored,
        .encoding = facts->encoding,
        .describes_alterations = options->describes_alterations,
    };
    if (!changeover_has_inherited(options->database->state, log_writer_anchor(pipeline->log),
                                  &decoder_options.has_inherited_end, error))
        return false;
    pipeline->decoder = decoder_new(&decoder_options, error);
    return pipeline->decoder != NULL;
}

struct pipeline *pipeline_open(const struct capture_options *options,
                               const struct source_facts *facts,
                               const struct checkpoint *checkpoint, struct error *error)
{
    struct pipeline *pipeline = g_new0(struct pipeline, 1);
    if (assemble(pipeline, options, facts, checkpoint, error))
        return pipeline;
    pipeline_close(pipeline);
    return NULL;
}

void pipeline_close(struct pipeline *pipeline)
{
    if (pipeline == NULL)
        return;
    decoder_free(pipeline->decoder);
    log_writer_free(pipeline->log);
    mirror_free(pipeline->mirror);
    intake_close(pipeline->intake);
    g_free(pipeline);
}
