#include "store/pg/hosts.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "store/pg/pg.h"
#include "tests/support/test.h"

Test(hosts, each_is_given_its_own_port_and_all_the_rest)
{
    cr_assert_eq(hosts_count("host=a dbname=x,y"), 1);
    cr_assert_eq(hosts_count("shop"), 1);
    cr_assert_eq(hosts_count("host=a,b,c"), 3);
    const char *uri = "postgresql://me:it's%5C@a:1,b:2/shop";
    cr_assert_eq(hosts_count(uri), 2);
    g_autofree char *second = hosts_choose(uri, 1, true);
    cr_assert_str_eq(second, "user='me' password='it\\'s\\\\' dbname='shop' host='b' port='2' "
                             "target_session_attrs=primary");
    g_autofree char *shared = hosts_choose("host=a,b port=7", 1, false);
    cr_assert_str_eq(shared, "host='b' port='7' target_session_attrs=any");
}

Test(hosts, one_that_is_silent_or_a_standby_is_passed_over)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, scratch_path(".s.PGSQL.5432"), sizeof address.sun_path);
    int silent = socket(AF_UNIX, SOCK_STREAM, 0);
    if (silent < 0 || bind(silent, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(silent, 1) != 0)
        test_abort("cannot listen on %s", address.sun_path);
    struct server *primary = server_new();
    g_autofree char *hosts = g_strdup_printf(
        "host=%s,%s,%s port=5432 user=postgres dbname=postgres", scratch_folder(),
        server_socket_folder(server_new_standby(primary, NULL)), server_socket_folder(primary));
    atomic_uint favourite = 0;
    const struct database database = {
        .node = "east", .connection_string = hosts, .favourite = &favourite};
    struct error error;
    g_autoptr(pg_handle) pg = pg_connect(&database, PG_MODE_SQL, "test", &error);
    cr_assert_not_null(pg, "%s", error.text);
    cr_assert_str_eq(PQhost(pg_connection(pg)), server_socket_folder(primary));
    cr_assert_eq(favourite, 2);
    close(silent);
}
