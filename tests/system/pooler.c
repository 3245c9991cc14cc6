#include "tests/system/pooler.h"

#include <glib.h>
#include <signal.h>

#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"
#include "tests/support/text.h"

static const char script_text[] =
    "admin() {\n"
    "    said=$(%1$s -X -h %2$s -p 6432 -U postgres -d pgbouncer -c \"$1\" 2>&1) && return\n"
    "    case $said in *'already suspended/paused'* | *'is not paused'*) return 0 ;; esac\n"
    "    echo \"$said\" >&2\n"
    "    return 1\n"
    "}\n"
    "case $TAILRACE_TO in east) to='%3$s' ;; west) to='%4$s' ;; *) exit 1 ;; esac\n"
    "write() { printf '[databases]\\nshop = %%s\\n' \"$to\" >%2$s/databases.ini; }\n"
    "umask 022\n"
    "case $1 in\n"
    "    write) write ;;\n"
    "    pause) admin 'PAUSE shop' ;;\n"
    "    point) write && admin RELOAD ;;\n"
    "    resume) admin 'RESUME shop' ;;\n"
    "esac\n";

const char *pooler_start(const struct server *server, struct cluster *cluster)
{
    const char *folder = scratch_path("pooler");
    child_make_postgres_folder(folder);
    const char *script =
        scratch_write("pooler.sh", text_of(script_text, server_program(server, "psql"), folder,
                                           EAST(cluster)->database, WEST(cluster)->database));
    const char *settings = scratch_write(
        "pooler.ini",
        text_of("%%include %1$s/databases.ini\n[pgbouncer]\nunix_socket_dir = %1$s\n"
                "listen_port = 6432\nauth_type = any\nadmin_users = postgres\npool_mode = "
                "transaction\n",
                folder));
    child_check(.arguments = STRINGS("chmod", "644", settings));
    child_check(.arguments = STRINGS("sh", script, "write"),
                .environment = STRINGS("TAILRACE_TO=east"));
    child_start(.arguments = STRINGS(POOLER_PROGRAM, settings), .as_postgres = true);
    cluster->subscriptions = text_of("%1$s[hooks]\npause = sh %2$s pause\npoint = sh %2$s point\n"
                                     "resume = sh %2$s resume\n",
                                     cluster->subscriptions, script);
    cluster_write(cluster);
    const char *address = text_of("host=%s port=6432 user=postgres dbname=shop", folder);
    sql_await(address, "SELECT true");
    return address;
}

struct pooled_load pooled_load_start(const struct server *server, const char *pooler,
                                     unsigned per_second)
{
    const char *prefix = scratch_path("pooled");
    struct child *pgbench =
        child_start(.arguments =
                        STRINGS(server_program(server, "pgbench"), "--no-vacuum", "--client=4",
                                "--time=86400", "--log", "--log-prefix", prefix, pooler,
                                per_second > 0 ? text_of("--rate=%u", per_second) : NULL),
                    .environment = STRINGS("LC_ALL=C"));
    return (struct pooled_load){pgbench, text_of("%s.%d", prefix, child_pid(pgbench))};
}

/* The alarm is how pgbench learns that its time is up. */
unsigned long pooled_load_stop(const struct pooled_load *load)
{
    static const char label[] = "actually processed: ";
    bool was_running = child_wait(load->pgbench, 0) == CHILD_RUNNING;
    child_signal(load->pgbench, SIGALRM);
    int status = child_wait(load->pgbench, TEST_PATIENCE_SECONDS);
    const char *output = child_output(load->pgbench);
    const char *count = strstr(output, label);
    if (!was_running || status != 0 || count == NULL || child_errors(load->pgbench)[0] != '\0' ||
        strstr(output, "failed transactions: 0 ") == NULL)
        test_abort("pgbench has had errors:\n%s%s", output, child_errors(load->pgbench));
    return strtoul(count + strlen(label), NULL, 10);
}
