#include "tests/system/company.h"

#include <glob.h>

static const char *const names[CLUSTER_NODE_LIMIT] = {"east", "west", "north", "south"};

void company_write(const struct company *company)
{
    struct cluster *cluster = company->cluster;
    const char *targets = cluster->nodes[1].name;
    for (unsigned index = 2; index < cluster->node_count; index++)
        targets = text_of("%s, %s", targets, cluster->nodes[index].name);
    cluster->subscriptions =
        text_of("[subscription orders]\nsource = east\ntarget = %s\n%s%s\n", targets,
                strstr(company->settings, "tables =") != NULL ? "" : "tables = public.*\n",
                company->settings);
    cluster_write(cluster);
}

static void add_database(struct company *company, unsigned index, struct server *server)
{
    company->servers[index] = server;
    company->databases[index] = server_create_database(server, names[index]);
}

struct cluster_node *company_grow(struct company *company, struct server *server)
{
    unsigned index = company->cluster->node_count;
    add_database(company, index, server);
    struct cluster_node *node =
        cluster_add_node(company->cluster, names[index], company->databases[index]);
    node->settings = EAST(company->cluster)->settings;
    company_write(company);
    return node;
}

struct company company_new_with(struct company_options options)
{
    struct company company = {.settings = options.settings};
    add_database(&company, 0, server_new());
    add_database(&company, 1, options.apart ? server_new() : company.servers[0]);
    if (options.tables != NULL)
        sql_run(company.databases[0], "%s", options.tables);
    company.cluster = cluster_new(options.layout, company.databases[0], company.databases[1]);
    EAST(company.cluster)->settings = WEST(company.cluster)->settings =
        options.node != NULL ? options.node : "";
    company_write(&company);
    while (company.cluster->node_count < options.count)
        company_grow(&company, options.apart ? server_new() : company.servers[0]);
    return company;
}

struct company company_running_with(struct company_options options)
{
    struct company company = company_new_with(options);
    cluster_start(company.cluster, NULL);
    cluster_converge(company.cluster);
    return company;
}

void company_cross_with(const struct company *company, const char *const *statements)
{
    cluster_command(company->cluster, 0, "pause", "apply", "orders");
    for (unsigned index = 0; index < company->cluster->node_count; index++) {
        if (statements[index] != NULL)
            sql_run(company->databases[index], "%s", statements[index]);
    }
    cluster_command(company->cluster, 0, "resume");
    cluster_wait(company->cluster);
}

void company_expect(const struct company *company, const char *expected, const char *query)
{
    for (unsigned index = 0; index < company->cluster->node_count; index++) {
        const char *found = sql_value(company->databases[index], "%s", query);
        if (strcmp(found, expected) != 0)
            cluster_show_logs(company->cluster);
        cr_assert_str_eq(found, expected, "on %s, %s gives %s and not %s", names[index], query,
                         found, expected);
    }
}

const char *company_exceptions(const struct company *company, unsigned node)
{
    return sql_value(company->databases[node],
                     "SELECT string_agg(concat_ws(' ', operation, reason, applied, rule), ', ' "
                     "ORDER BY id) FROM tailrace.exceptions");
}

void shift_clock(const char *offset)
{
    glob_t found;
    cr_assert_eq(glob("/usr/lib/*/faketime/libfaketimeMT.so.1", 0, NULL, &found), 0);
    g_setenv("LD_PRELOAD", offset != NULL ? found.gl_pathv[0] : "", TRUE);
    g_setenv("FAKETIME", offset != NULL ? offset : "+0", TRUE);
    g_setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1", TRUE);
    g_setenv("FAKETIME_FORCE_MONOTONIC_FIX", "0", TRUE);
    globfree(&found);
}
