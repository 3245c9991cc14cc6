/* A source that is reached only over TLS, with a client certificate. */
#include <signal.h>

#include "tests/system/schemas.h"

#define PASSPHRASE "it's # swordfish"

/* One self-signed certificate serves the server, its client, and as their authority. */
static void make_certificate(const char *folder)
{
    child_check(.arguments = STRINGS("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                                     "ec_paramgen_curve:P-256", "-noenc", "-subj", "/CN=postgres",
                                     "-keyout", "server.key", "-out", "server.crt"),
                .folder = folder, .as_postgres = true);
    child_check(.arguments =
                    STRINGS("openssl", "pkey", "-in", "server.key", "-aes256", "-passout",
                            text_of("pass:%s", PASSPHRASE), "-out", scratch_path("client.key")),
                .folder = folder);
}

/* Starts it again on a port of the loopback interface. Returns all of a connection string but the
 * passphrase. */
static const char *demand_certificate(struct server *server)
{
    const char *folder = server_data_folder(server);
    unsigned port = free_port();
    server_stop(server);
    make_certificate(folder);
    const char *rules = scratch_write("rules", "hostssl all,replication all 127.0.0.0/8 cert\n");
    struct child *postmaster =
        child_start(.arguments =
                        STRINGS(server_program(server, "postgres"), "-D", folder, "-h", "127.0.0.1",
                                "-p", text_of("%u", port), "--ssl=on", "--ssl-ca-file=server.crt",
                                text_of("--hba-file=%s", rules)),
                    .as_postgres = true, .farewell = SIGQUIT);
    cr_assert(child_await_text(postmaster, "ready to accept connections", TEST_PATIENCE_SECONDS),
              "%s", child_errors(postmaster));
    return text_of("host=127.0.0.1 port=%u user=postgres dbname=postgres sslmode=require "
                   "sslcert=%s/server.crt sslkey=%s",
                   port, folder, scratch_path("client.key"));
}

Test(database_tls, the_schema_is_read_with_a_key_that_has_a_passphrase)
{
    struct server *server = server_new();
    sql_run(server_connection_string(server, "postgres"),
            "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (7)");
    const char *source = text_of("%s sslpassword=${file:%s}", demand_certificate(server),
                                 scratch_write("passphrase", PASSPHRASE "\n"));
    const char *target = server_create_database(server_new(), "copy");
    struct cluster *cluster = cluster_new(ONE_PROCESS, source, target);
    cluster->subscriptions = WHOLE_SUBSCRIPTION;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    assert_value(target, "7", "SELECT id FROM orders");
    cluster_stop(cluster, NULL);
}
