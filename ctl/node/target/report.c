/* A subscriber's report. */
#include "ctl/node/report.h"

#include "ctl/node/latency.h"
#include "ctl/node/target/attempt.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/clock.h"

static const char *state_of(struct subscriber *subscriber, const json_t *tables)
{
    struct error problem;
    if (subscriber_is_paused(subscriber))
        return "paused";
    if (health_read(subscriber->health, &problem) ||
        health_read(subscriber->receiver_health, &problem))
        return problem.kind == ERROR_UNAVAILABLE ? "retrying" : "stopped";
    if (member_count(tables, "loading") > 0 || porter_owes_check(subscriber->porter))
        return "loading";
    return counter_read(&subscriber->applying) != 0 ? "replicating" : "starting";
}

static json_t *report_seconds(int64_t microseconds)
{
    return json_real((double)MAX(microseconds, 0) / 1e6);
}

static json_t *report_counts(const struct subscriber *subscriber)
{
    const struct apply_counters *counters = apply_counters(subscriber->stream.apply);
    const struct {
        const char *name;
        const struct counter *counter;
    } counts[] = {
        {"transactions", &counters->transactions},
        {"rows", &counters->rows},
        {"batches", &counters->batches},
        {"replays", &counters->replays},
        {"overlaps", &counters->overlaps},
        {"yields", &counters->yields},
        {"retries", &counters->retries},
        {"agents", &counters->agents},
        {"serialized_transactions", &counters->serialized},
        {"oversized_transactions", &counters->oversized},
        {"key_dependencies", &counters->key_dependencies},
        {"unique_dependencies", &counters->unique_dependencies},
        {"table_dependencies", &counters->table_dependencies},
        {"foreign_key_dependencies", &counters->foreign_key_dependencies},
        {"unique_retries", &counters->unique_retries},
        {"deadlock_retries", &counters->deadlock_retries},
        {"spilled_rows", &apply_counters(subscriber->spill.apply)->rows},
        {"unapplied_rows", &subscriber->unapplied_rows},
        {"tolerated_errors", &subscriber->tolerated_errors},
        {"open_exceptions", &subscriber->open_exceptions},
    };
    bool has_counted = counter_read(&subscriber->has_counted) != 0;
    json_t *report = json_object();
    for (size_t index = 0; index < G_N_ELEMENTS(counts); index++)
        json_object_set_new(report, counts[index].name, report_count(counts[index].counter));
    if (!has_counted)
        json_object_set_new(report, "open_exceptions", json_null());
    return report;
}

static json_t *report_times(const struct subscriber *subscriber)
{
    const struct apply_counters *counters = apply_counters(subscriber->stream.apply);
    int64_t waiting_since = (int64_t)counter_read(&counters->waiting_since);
    int64_t offset = atomic_load(&counters->latencies.database_offset);
    return json_pack("{so so so so so so so sf}", "latency_seconds",
                     report_seconds((int64_t)counter_read(&counters->latency)), "lag_seconds",
                     waiting_since != 0 ? report_seconds(clock_wall() + offset - waiting_since)
                                        : json_null(),
                     "delay_seconds", report_span(atomic_load(&subscriber->delay->value)),
                     "applied_as_of", report_time((int64_t)counter_read(&counters->applied_time)),
                     "oldest_in_flight", report_time(waiting_since), "memory_full_seconds",
                     report_span(counter_read(&counters->full_span)), "idle_seconds",
                     report_span(runner_idle_span(subscriber->runner)), "clock_offset_seconds",
                     (double)offset / G_USEC_PER_SEC);
}

json_t *subscriber_report_latencies(const struct subscriber *subscriber)
{
    return latencies_report(&apply_counters(subscriber->stream.apply)->latencies);
}

json_t *subscriber_report(struct subscriber *subscriber, bool table_names, json_t *problems)
{
    const struct apply_counters *counters = apply_counters(subscriber->stream.apply);
    /* Read on both sides of the states, so that it holds for every table that they call active. */
    uint64_t position = counter_read(&counters->position);
    json_t *tables = book_report(subscriber->book, table_names);
    position = MIN(position, counter_read(&counters->position));
    report_problem(problems, subscriber->health);
    report_problem(problems, subscriber->receiver_health);
    report_problem(problems, subscriber->tables_health);
    porter_report_problems(subscriber->porter, problems);
    report_problem(problems, queue_health(subscriber->queue));
    json_t *report = json_pack("{ss ss ss ss}", "name", subscriber->subscription->name, "source",
                               subscriber->subscription->source->name, "target",
                               subscriber->database->node, "state", state_of(subscriber, tables));
    json_object_set_new(report, "mode",
                        json_string(mode_name(subscriber->subscription->policy.mode)));
    if (subscriber->subscription->lead != NULL)
        json_object_set_new(report, "lead", json_string(subscriber->subscription->lead->name));
    json_object_set_new(report, "position", report_position(position));
    json_object_set_new(report, "flushed", report_position(counter_read(&subscriber->flushed)));
    json_object_update_new(report, report_counts(subscriber));
    json_object_update_new(report, report_times(subscriber));
    json_object_set_new(report, "loaded_bytes",
                        json_integer((json_int_t)gauge_received(porter_gauge(subscriber->porter))));
    json_object_set_new(report, "load", gauge_report(porter_gauge(subscriber->porter)));
    json_object_set_new(report, "queue", report_queue(subscriber->queue));
    json_object_set_new(report, "tables", tables);
    json_object_set_new(report, "schema", tailor_report(subscriber->tailor, table_names, problems));
    return report;
}
