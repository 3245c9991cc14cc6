/* Requests about the source's schema.
 *
 *     LOAD_POLL        gives the "digest" and, if asked, the "sequences". Where several nodes write
 * it stripes them first, and gives the target's "stripe" and its own "notes" LOAD_FACTS       as an
 * "outline", or with their "sums", if asked. It gives the members of struct image
 * (ctl/node/schema/image.h), and holds the snapshot LOAD_STATEMENTS  ends that. It takes
 * "statements" that are null, and gives them filled in or the "fault" that kept them from it; with
 * "marks", also a "position" that is past all that the facts show */
#include <inttypes.h>

#include "apply/ddl/stripes.h"
#include "capture/schema/dump.h"
#include "capture/schema/scope.h"
#include "capture/snapshot/snapshot.h"
#include "ctl/node/provider/parts.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

enum {
    LARGE_OBJECT_PIECE = 1 << 20
};

#define BEGIN_READING "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; "

static struct schema_scope scope_of(const struct provider *provider)
{
    const struct subscription_config *subscription = provider->options.subscription;
    return (struct schema_scope){subscription->selection, &subscription->mappings,
                                 subscription->owners};
}

static bool send_answer(struct provider *provider, json_t *answer, struct error *error)
{
    g_autofree char *text = json_dumps(answer, JSON_COMPACT);
    json_decref(answer);
    put_bytes(&provider->content, text, strlen(text));
    return provider_send(provider, LOAD_ROWS, error) && provider_send(provider, LOAD_END, error);
}

/* A target's stripe begins past the value that it is sent, so ours must be in place by then. */
static json_t *read_sequences(struct provider *provider, const char *oids, json_t *notes,
                              struct error *error)
{
    const struct stripe stripe = {LEAD_STRIPE, provider->options.subscription->stripes};
    json_auto_t *batch = scope_read_sequences(provider->catalogs, oids, error);
    if (batch == NULL || stripe.count <= 1)
        return json_incref(batch);
    return stripes_enforce(provider->catalogs, batch, stripe, false, notes, error)
               ? scope_read_sequences(provider->catalogs, oids, error)
               : NULL;
}

static bool find_stripe(struct provider *provider, struct error *error)
{
    const struct provider_options *options = &provider->options;
    const struct progress_key key = {options->host->site->config->cluster,
                                     options->subscription->name};
    provider->stripe.count = options->subscription->stripes;
    return provider->stripe.count <= 1 || provider->stripe.number != 0 ||
           stripes_assign(provider->catalogs, &key, options->target->name, &provider->stripe,
                          error);
}

static bool poll_source(struct provider *provider, const json_t *request, struct error *error)
{
    const struct schema_scope scope = scope_of(provider);
    uint64_t digest = scope_digest(&scope, provider->catalogs, error);
    bool lists = digest != 0 && fact_has(request, "sequences");
    if (lists && digest != provider->sequences_digest) {
        json_decref(provider->sequences);
        provider->sequences = scope_list_sequences(&scope, provider->catalogs, error);
        provider->sequences_digest = provider->sequences != NULL ? digest : 0;
    }
    if (digest == 0 || (lists && (provider->sequences == NULL || !find_stripe(provider, error))))
        return false;
    json_auto_t *notes = json_array();
    json_auto_t *batches = json_array();
    for (size_t index = 0; lists && index < json_array_size(provider->sequences); index++) {
        json_t *batch = read_sequences(
            provider, json_string_value(json_array_get(provider->sequences, index)), notes, error);
        if (batch == NULL)
            return false;
        json_array_append_new(batches, batch);
    }
    return send_answer(provider,
                       json_pack("{sI sO si sO}", "digest", (json_int_t)digest, "sequences",
                                 batches, "stripe", provider->stripe.number, "notes", notes),
                       error);
}

static bool send_facts(struct provider *provider, const json_t *request, struct error *error)
{
    struct pg *pg = provider->catalogs;
    const struct schema_scope scope = scope_of(provider);
    g_autofree char *snapshot =
        pg_value(pg, BEGIN_READING "SELECT pg_current_snapshot()", NULL, error);
    uint64_t digest = snapshot != NULL ? scope_digest(&scope, pg, error) : 0;
    if (digest == 0 ||
        (provider->facts = scope_read(&scope, pg, fact_has(request, "outline"), error)) == NULL ||
        (fact_has(request, "sums") && selection_is_whole(scope.selection) &&
         !facts_add_sums(pg, provider->facts, error))) {
        return false;
    }
    const struct pg_identity *identity = pg_identity(pg);
    return send_answer(provider,
                       json_pack("{sO sI ss so ss si sb}", "facts", provider->facts, "digest",
                                 (json_int_t)digest, "snapshot", snapshot, "database",
                                 json_sprintf("%" PRIu64 " %u", identity->system_identifier,
                                              identity->database_oid),
                                 "definition", provider->options.subscription->definition,
                                 "version", PQserverVersion(pg_connection(pg)), "has_exact_log",
                                 provider->options.plan->source != LOG_SOURCE_PGOUTPUT),
                       error);
}

static bool dump(const struct provider *provider, json_t *statements, struct error *error)
{
    struct pg *pg = provider->catalogs;
    g_autofree char *program =
        dump_find_program(pg, provider->options.subscription->source->pg_dump, error);
    g_autofree char *snapshot = program != NULL ? snapshot_export(pg, error) : NULL;
    return snapshot != NULL &&
           dump_statements(pg, program, snapshot, provider->facts, statements, error);
}

/* Under pgoutput, the notices of all that the facts show must come before it. A promotion must
 * lose neither those facts nor the mark, which the target waits for. */
static char *mark(const struct provider *provider, struct pg *pg, struct error *error)
{
    struct error of_tables; /* Capture reports it. */
    capture_catch_up(provider->options.capture, &of_tables);
    g_autofree char *position = pg_value(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error);
    return position != NULL &&
                   capture_await_standbys(provider->options.capture, pg, lsn_parse(position), error)
               ? g_steal_pointer(&position)
               : NULL;
}

static bool send_statements(struct provider *provider, const json_t *request, struct error *error)
{
    json_t *statements = json_object_get(request, "statements");
    struct error fault = {0};
    if (provider->facts == NULL || !json_is_object(statements))
        return fail(error, ERROR_UNAVAILABLE, "the snapshot has ended");
    if (json_object_size(statements) > 0 && !dump(provider, statements, &fault) &&
        fault.kind == ERROR_UNAVAILABLE)
        return fail(error, ERROR_UNAVAILABLE, "%s", fault.text);
    g_autoptr(pg_handle) now = pg_connect(provider->options.database, PG_MODE_SQL, "schema", error);
    if (now == NULL || !scope_require_same_names(provider->catalogs, now, error))
        return false;
    g_clear_pointer(&provider->facts, json_decref);
    if (!pg_run(provider->catalogs, "COMMIT", NULL, error))
        return false;
    g_autofree char *position =
        fact_has(request, "marks") ? mark(provider, now, error) : g_strdup("");
    return position != NULL &&
           send_answer(provider,
                       json_pack("{sO ss* ss}", "statements", statements, "fault",
                                 fault.kind != ERROR_NONE ? fault.text : NULL, "position",
                                 position),
                       error);
}

static bool send_large_object(struct provider *provider, const json_t *request, struct error *error)
{
    struct pg *pg = provider->catalogs;
    const char *oid = fact_text(request, "oid");
    if (oid == NULL || !selection_is_whole(provider->options.subscription->selection))
        return load_fail_malformed(error);
    if (!pg_run(pg, BEGIN_READING, NULL, error))
        return false;
    for (uint64_t offset = 0, size = LARGE_OBJECT_PIECE; size == LARGE_OBJECT_PIECE;
         offset += size) {
        g_autofree char *sql =
            g_strdup_printf("SELECT lo_get($1, %" PRIu64 ", %d)", offset, LARGE_OBJECT_PIECE);
        g_autoptr(PGresult) piece = pg_query_binary(pg, sql, PG_ARGUMENTS(oid), error);
        if (piece == NULL)
            return false;
        size = (uint64_t)PQgetlength(piece, 0, 0);
        put_bytes(&provider->content, PQgetvalue(piece, 0, 0), size);
        if (!provider_send(provider, LOAD_ROWS, error))
            return false;
    }
    return pg_run(pg, "COMMIT", NULL, error) && provider_send(provider, LOAD_END, error);
}

/* The wait for a lock is shorter than the server's for a deadlock, so that it is never the
 * application's statement that is ended. */
static bool connect_catalogs(struct provider *provider, struct error *error)
{
    if (provider->catalogs != NULL)
        return true;
    provider->catalogs = pg_connect(provider->options.database, PG_MODE_SQL, "schema", error);
    return provider->catalogs != NULL &&
           pg_run(provider->catalogs, "SET lock_timeout = '300ms'; SET TimeZone = 'UTC'", NULL,
                  error);
}

bool provider_describe(struct provider *provider, enum load_step step, struct slice request,
                       struct error *error)
{
    json_auto_t *asked = json_loadb((const char *)request.bytes, request.size, 0, NULL);
    if (asked == NULL)
        return load_fail_malformed(error);
    if (step == LOAD_STATEMENTS)
        return send_statements(provider, asked, error);
    if (provider->facts != NULL)
        g_clear_pointer(&provider->catalogs, pg_close);
    g_clear_pointer(&provider->facts, json_decref);
    if (!connect_catalogs(provider, error))
        return false;
    if ((step == LOAD_POLL    ? poll_source
         : step == LOAD_FACTS ? send_facts
                              : send_large_object)(provider, asked, error))
        return true;
    /* What is dropped meanwhile can no longer be read or printed. */
    if (step != LOAD_LARGE_OBJECT && g_regex_match_simple("^(XX000|42P01|42704|3F000|42883|42703)$",
                                                          pg_sqlstate(provider->catalogs), 0, 0))
        error->kind = ERROR_UNAVAILABLE;
    return fail_within(error, "cannot read the source's schema");
}
