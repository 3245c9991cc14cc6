#include "ctl/setup/inspection.h"

#include "capture/wal/format.h"
#include "ctl/config/certificate.h"
#include "ctl/ha/etcd.h"
#include "ctl/setup/formats.h"
#include "ctl/socket/caller.h"

const char *const finding_lists[FINDING_KIND_COUNT] = {"problems", "warnings", "changes"};

static void free_finding(void *item)
{
    struct finding *finding = item;
    g_free(finding->text);
    g_free(finding->sql);
    g_free(finding);
}

static void free_inspected(void *item)
{
    struct inspected_site *inspected = item;
    pg_close(inspected->pg);
    g_hash_table_unref(inspected->inventories);
    g_free(inspected);
}

static void free_inventory(void *inventory)
{
    inventory_free(inventory);
}

static void clear_load(void *load)
{
    g_ptr_array_unref(((struct planned_load *)load)->tables);
}

void inspection_free(struct inspection *inspection)
{
    if (inspection == NULL)
        return;
    g_array_unref(inspection->loads);
    g_ptr_array_unref(inspection->sites);
    g_ptr_array_unref(inspection->findings);
    g_free(inspection);
}

struct finding *inspection_add(struct inspection *inspection, enum finding_kind kind,
                               const struct inspected_site *at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    struct error clean;
    fail(&clean, ERROR_OPERATOR, "%s", text);
    struct finding *finding = g_new(struct finding, 1);
    *finding = (struct finding){kind, at->site->node, g_strdup(clean.text), NULL, false};
    g_ptr_array_add(inspection->findings, finding);
    return finding;
}

unsigned inspection_count(const struct inspection *inspection, enum finding_kind kind)
{
    unsigned count = 0;
    for (unsigned index = 0; index < inspection->findings->len; index++)
        count += ((const struct finding *)inspection->findings->pdata[index])->kind == kind;
    return count;
}

GPtrArray *inspected_tables(const struct inspected_site *at)
{
    GPtrArray *tables = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int_hash, g_int_equal); /* Places, from 1. */
    g_autoptr(GPtrArray) subscriptions = config_captures(at->site->config, at->site->node);
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct inventory *inventory =
            g_hash_table_lookup(at->inventories, subscriptions->pdata[index]);
        for (unsigned place = 0; inventory != NULL && place < inventory->tables->len; place++) {
            struct source_table *source = inventory->tables->pdata[place];
            unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(seen, &source->oid));
            if (number == 0) {
                g_ptr_array_add(tables, source);
                g_hash_table_insert(seen, &source->oid, GUINT_TO_POINTER(tables->len));
            } else if (source->needs_full_identity) {
                tables->pdata[number - 1] = source;
            }
        }
    }
    return tables;
}

char *inspection_grant_to_create(const struct inspected_site *at, struct error *error)
{
    return pg_value(
        at->pg,
        "SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)"
        " WHERE NOT has_database_privilege(current_database(), 'CREATE')",
        NULL, error);
}

static void inspect_role(struct inspection *inspection, enum role role)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        struct inspected_site *at = inspection->sites->pdata[index];
        if (at->pg == NULL || (config_roles(at->site->config, at->site->node) & role) == 0)
            continue;
        struct error error;
        if (role == ROLE_SOURCE ? inspect_source(inspection, at, &error)
                                : inspect_target(inspection, at, &error))
            continue;
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", error.text);
        at->absence = error;
        g_clear_pointer(&at->pg, pg_close);
    }
}

static void inspect_monitoring(struct inspection *inspection, const struct inspected_site *at)
{
    const struct alerts_config *alerts = &at->site->config->alerts;
    const struct error *problem = alerts->webhook_problem.kind != ERROR_NONE
                                      ? &alerts->webhook_problem
                                      : &alerts->smtp_problem;
    if (problem->kind != ERROR_NONE)
        inspection_add(inspection, FINDING_WARNING, at,
                       "on this machine it could not send an alert: %s", problem->text);
    struct error error;
    if (!http_check(&at->site->node->http, &error))
        inspection_add(inspection, FINDING_WARNING, at,
                       "on this machine it would have no web server: %s", error.text);
}

struct inspection *inspection_begin(const GPtrArray *sites)
{
    struct inspection *inspection = g_new0(struct inspection, 1);
    inspection->sites = g_ptr_array_new_with_free_func(free_inspected);
    inspection->loads = g_array_new(FALSE, FALSE, sizeof(struct planned_load));
    g_array_set_clear_func(inspection->loads, clear_load);
    inspection->findings = g_ptr_array_new_with_free_func(free_finding);
    for (unsigned index = 0; index < sites->len; index++) {
        struct inspected_site *at = g_new0(struct inspected_site, 1);
        at->site = sites->pdata[index];
        at->inventories = g_hash_table_new_full(NULL, NULL, NULL, free_inventory);
        g_ptr_array_add(inspection->sites, at);
        if (node_has_database(at->site->node) &&
            (at->pg = pg_connect(&at->site->database, PG_MODE_SQL, "check", &at->absence)) == NULL)
            inspection_add(inspection, FINDING_PROBLEM, at, "%s", at->absence.text);
        inspect_monitoring(inspection, at);
    }
    return inspection;
}

static void inspect_version(struct inspection *inspection, const struct inspected_site *at)
{
    int version = at->pg != NULL ? PQserverVersion(pg_connection(at->pg)) / 10000 : 0;
    if (version > WAL_NEWEST_VERSION)
        inspection_add(inspection, FINDING_WARNING, at,
                       "its server is PostgreSQL %d, and this release was tested with none after "
                       "%d; upgrade Tailrace, or try it on a copy first, and use `tailrace diff`",
                       version, WAL_NEWEST_VERSION);
}

/* Only a warning, since the loss of etcd stops no node. */
static void inspect_etcd(struct inspection *inspection, struct inspected_site *at)
{
    const struct site *site = at->site;
    struct registry *etcd =
        node_has_mirrors(site->node) ? etcd_new(site->config, site->node) : NULL;
    struct charter charter;
    struct error error;
    if (etcd != NULL && !etcd->operations->read(etcd, &charter, &error))
        inspection_add(inspection, FINDING_WARNING, at, "no mirror can take over by itself: %s",
                       error.text);
    etcd_free(etcd);
}

struct inspection *inspect(const GPtrArray *sites)
{
    struct inspection *inspection = inspection_begin(sites);
    for (unsigned index = 0; index < inspection->sites->len; index++)
        inspect_version(inspection, inspection->sites->pdata[index]);
    /* Sources first: their tables are what the targets are held against. */
    inspect_role(inspection, ROLE_SOURCE);
    inspect_role(inspection, ROLE_TARGET);
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        inspect_formats(inspection, inspection->sites->pdata[index]);
        inspect_etcd(inspection, inspection->sites->pdata[index]);
    }
    const struct inspected_site *first =
        inspection->sites->len > 0 ? inspection->sites->pdata[0] : NULL;
    const char *stranger = first != NULL ? callers_find_unknown(first->site->config) : NULL;
    if (stranger != NULL)
        inspection_add(inspection, FINDING_WARNING, first,
                       "[access] names %s, which is no user or group on this machine; correct it, "
                       "unless it is meant for another",
                       stranger);
    inspect_machines(inspection);
    return inspection;
}
