#include "capture/physical/pipeline.h"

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
    uint64_t queued = appender_position(options->queue);
    pipeline->log = log_writer_new(options->incarnation, queued != 0 ? queued : checkpoint->start);
    struct decoder_options decoder_options = {
        .cluster = options->cluster,
        .version = facts->identity.version,
        .database = facts->database,
        .selections = options->selections,
        .selection_count = options->selection_count,
        .spill_directory = state_directory(options->database->state),
        .memory_limit = options->memory_limit,
        .mirror = pipeline->mirror,
        .log = pipeline->log,
        .place = checkpoint->place,
    };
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
