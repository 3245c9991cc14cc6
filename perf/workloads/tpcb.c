/* pgbench's TPC-B: three updates and an insert in each transaction. */
#include <glib.h>
#include <stdlib.h>

#include "perf/workloads/workload.h"
#include "perf/workloads/writers.h"
#include "tests/support/settings.h"

enum {
    TRANSACTIONS_PER_BRANCH = 30000
};

static const char statements[] =
    "account := 1 + floor(random() * size * 100000);"
    "teller := 1 + floor(random() * size * 10);"
    "branch := 1 + floor(random() * size);"
    "amount := floor(random() * 10001) - 5000;"
    "UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;"
    "UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;"
    "UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;"
    "INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());";

static void create(const struct server *server, const char *database)
{
    child_check(.arguments = STRINGS(server_program(server, "pgbench"), "--initialize",
                                     "--init-steps=dtp", database));
}

static void fill(const struct server *server, const char *database, unsigned transactions)
{
    unsigned branches = MAX(transactions / TRANSACTIONS_PER_BRANCH, 1);
    g_autofree char *scale = g_strdup_printf("--scale=%u", branches);
    child_check(.arguments = STRINGS(server_program(server, "pgbench"), "--initialize",
                                     "--init-steps=Gv", scale, database));
    writers_define(database, branches, "account int; teller int; branch int; amount int;",
                   statements);
}

#define BRANCHES "(SELECT count(*) FROM pgbench_branches)"

static const struct step steps[] = {
    {STEP_UPDATE, "pgbench_accounts",
     "SELECT aid, bid, abalance + 1 AS abalance, filler FROM pgbench_accounts"
     " WHERE aid IN (SELECT 1 + pick(100000 * " BRANCHES ", lane) FROM batch)"},
    {STEP_UPDATE, "pgbench_tellers",
     "SELECT tid, bid, tbalance + 1 AS tbalance, filler FROM pgbench_tellers"
     " WHERE tid IN (SELECT 1 + pick(10 * " BRANCHES ", lane) FROM batch)"},
    {STEP_UPDATE, "pgbench_branches",
     "SELECT bid, bbalance + 1 AS bbalance, filler FROM pgbench_branches"
     " WHERE bid IN (SELECT 1 + pick(" BRANCHES ", lane) FROM batch)"},
    {STEP_COPY, "pgbench_history", "SELECT 1, 1, number::int, 1, localtimestamp, NULL FROM batch"},
    {0},
};

const struct workload tpcb_workload = {
    .name = "tpcb",
    .description = "TPC-B",
    .unit = "tx/s",
    .size = 450000,
    .goal = 6,
    .steps = steps,
    .create = create,
    .fill = fill,
    .write = writers_run,
};

struct child *tpcb_start_steady(const struct server *server, const char *database,
                                unsigned per_second)
{
    g_autofree char *rate = g_strdup_printf("--rate=%u", per_second);
    return child_start(.arguments = STRINGS(server_program(server, "pgbench"), "--no-vacuum",
                                            "--time=86400", rate, database));
}

static double number_after(const char *output, const char *label)
{
    const char *found = strstr(output, label);
    if (found == NULL)
        test_abort("pgbench did not say `%s`:\n%s", label, output);
    return strtod(found + strlen(label), NULL);
}

struct pgbench_result tpcb_run_pgbench(const struct server *server, const char *database,
                                       unsigned seconds)
{
    g_autofree char *time = g_strdup_printf("--time=%u", seconds);
    const char *output =
        child_check(.arguments = STRINGS(server_program(server, "pgbench"), "--no-vacuum",
                                         "--client=4", "--protocol=prepared", time, database),
                    .environment = STRINGS("LC_ALL=C"));
    return (struct pgbench_result){number_after(output, "actually processed: "),
                                   number_after(output, "tps = ")};
}
