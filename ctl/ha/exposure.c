#include "ctl/ha/exposure.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* The plan may have come since the process started. Leaves 0 if the source cannot say. */
static void read_slot(const struct site *site, struct log_plan *plan, uint64_t *position)
{
    struct error ignored;
    g_autoptr(pg_handle) pg = log_plan_load(site->database.state, plan, &ignored)
                                  ? pg_connect(&site->database, PG_MODE_SQL, "check", &ignored)
                                  : NULL;
    g_autofree char *family = log_plan_family(plan);
    g_autofree char *text = pg != NULL
                                ? pg_value(pg,
                                           "SELECT max(coalesce(confirmed_flush_lsn, restart_lsn))"
                                           " FROM pg_replication_slots WHERE slot_name ~ $1",
                                           PG_ARGUMENTS(family), &ignored)
                                : NULL;
    *position = text != NULL ? lsn_parse(text) : 0;
}

static json_t *describe_capture(struct instance *instance, const struct site *site)
{
    uint64_t position = instance_position(instance, SITE_SEND_QUEUE);
    struct log_plan plan = {0};
    uint64_t slot = 0;
    read_slot(site, &plan, &slot);
    if (slot != 0 && slot <= position)
        return json_sprintf("Its send queue ends at " LSN_FORMAT
                            ", and the source's slot still holds all that follows, so that is "
                            "captured again.",
                            LSN_PARTS(position));
    g_autofree char *released = slot != 0
                                    ? g_strconcat("has moved on to ", lsn_text(slot).text, NULL)
                                    : g_strdup("cannot be read now, and may have moved on");
    return json_sprintf(
        "Its send queue ends at " LSN_FORMAT ", and the source's slot %s. %s", LSN_PARTS(position),
        released,
        plan.source == LOG_SOURCE_PGOUTPUT
            ? "What lies between is LOST to capture, so the tables are then reloaded."
            : "What lies between is captured again if the source still has that WAL. "
              "Otherwise it is LOST to capture, and the tables are reloaded.");
}

static json_t *describe_receipt(struct instance *instance,
                                const struct subscription_config *subscription)
{
    g_autofree char *queue = g_strconcat(SITE_RECEIVE_QUEUE, subscription->name, NULL);
    return json_sprintf(
        "It has subscription %s up to " LSN_FORMAT
        ". Node %s sends again what came later and was not applied, so that is LOST "
        "only if %s is lost too.",
        subscription->name, LSN_PARTS(instance_position(instance, queue)),
        subscription->source->name, subscription->source->name);
}

static json_t *describe_copy(const struct appraisal *appraisal)
{
    const struct tenure *tenure = &appraisal->tenure;
    if (tenure->epoch == 0)
        return json_string(
            "It has NO COPY from an active instance, and starts with what its data_dir holds.");
    if (appraisal->is_fresh)
        return json_string("Its copy is fresh: nothing was released without it.");
    g_autofree char *time = log_time_text(tenure->time);
    return json_sprintf("Its copy has all from before %s (%.1f s ago)%s. A later pause, setting or "
                        "`ignore` may be LOST, and has to be given again.",
                        time, (double)(clock_wall() - tenure->time) / G_USEC_PER_SEC,
                        tenure->is_whole ? "" : ", but for a queue that it was copying anew");
}

json_t *exposure_describe(struct instance *instance, const struct site *site,
                          const struct appraisal *appraisal)
{
    json_t *sentences = json_pack("[o]", describe_copy(appraisal));
    if (site_is_source(site))
        json_array_append_new(sentences, describe_capture(instance, site));
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription_has_target(subscription, site->node))
            json_array_append_new(sentences, describe_receipt(instance, subscription));
    }
    json_array_append_new(sentences,
                          json_string("No row is DOUBLED, since each target keeps its "
                                      "position with its rows. An alert may be sent twice."));
    if (site->config->publications->len > 0)
        json_array_append_new(
            sentences,
            json_string("A publication may repeat the events since this copy was made."));
    return sentences;
}
