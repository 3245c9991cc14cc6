#include "tests/dataplane/port/peers.h"

#include <signal.h>
#include <sys/stat.h>

#include "dataplane/base/bytes.h"

static const char *position_path(void)
{
    return scratch_path("position");
}

/* The build folder may be closed to other users. */
static const char *open_to_everyone(void)
{
    const char *copy = scratch_path("channel_peer");
    if (access(copy, X_OK) != 0) {
        child_check(.arguments = STRINGS("install", "-m", "755", CHANNEL_PEER, copy));
        cr_assert_eq(chmod(scratch_folder(), 0777), 0);
    }
    return copy;
}

void peer_start(struct peer *peer)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (peer->space != NULL)
        space_enter(builder, peer->space);
    /* The list ends at the first of the optional ones that is NULL. */
    g_strv_builder_add_many(builder, peer->unprivileged ? open_to_everyone() : CHANNEL_PEER,
                            peer->role, position_path(), peer->address,
                            peer->calls != NULL ? peer->calls : "-", peer->device, peer->gateway,
                            peer->netmask, NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    peer->child =
        child_start(.arguments = (const char *const *)arguments, .as_postgres = peer->unprivileged);
}

void peer_await(const struct peer *peer, const char *text)
{
    cr_assert(child_await_text(peer->child, text, TEST_PATIENCE_SECONDS),
              "%s never said \"%s\": %s%s", peer->role, text, child_output(peer->child),
              child_errors(peer->child));
}

void peer_assert_running(const struct peer *peer)
{
    int status = child_wait(peer->child, 0);
    cr_assert_eq(status, CHILD_RUNNING, "%s ended with %d: %s%s", peer->role, status,
                 child_output(peer->child), child_errors(peer->child));
}

void peer_stop(const struct peer *peer)
{
    child_signal(peer->child, SIGTERM);
    int status = child_wait(peer->child, TEST_PATIENCE_SECONDS);
    const char *errors = child_errors(peer->child);
    cr_assert_eq(status, 0, "%s ended with %d: %s", peer->role, status, errors);
    cr_assert_not(
        g_regex_match_simple("^(?!\\S+Z \\w+ \\w+ link to ).", errors, G_REGEX_MULTILINE, 0), "%s",
        errors);
}

static uint64_t position(void)
{
    g_autofree char *bytes = NULL;
    size_t size = 0;
    g_file_get_contents(position_path(), &bytes, &size, NULL);
    return size == sizeof(uint64_t) ? load_u64((uint8_t *)bytes) : 0;
}

void peers_await_messages(uint64_t count)
{
    uint64_t goal = position() + count;
    for (unsigned tries = 0; position() < goal && tries < TEST_PATIENCE_SECONDS * 100; tries++)
        g_usleep(10000);
    cr_assert_geq(position(), goal);
}

void peers_exercise(struct peer *one, struct peer *other)
{
    struct peer *peers[] = {one, other};
    peer_start(one);
    peer_await(one, "started");
    peer_start(other);
    for (size_t index = 0; index < G_N_ELEMENTS(peers); index++) {
        peer_await(one, "flowing");
        peer_await(other, "flowing");
        peers_await_messages(test_light() ? 300 : 3000);
        child_kill(peers[index]->child);
        peer_start(peers[index]);
    }
    peer_await(other, "flowing");
    peer_stop(one);
    peer_stop(other);
}

void peers_exercise_over_veth(const char *device, bool kernel_dials)
{
    struct peer bypass = {kernel_dials ? "receive" : "send", "192.0.2.1:7400",
                          kernel_dials ? NULL : "192.0.2.2:7400", device, .space = space_new()};
    struct peer kernel = {kernel_dials ? "send" : "receive", "192.0.2.2:7400",
                          kernel_dials ? "192.0.2.1:7400" : NULL, .space = space_new()};
    space_connect(bypass.space, kernel.space, "wire");
    space_run(kernel.space, "ip address add 192.0.2.2/24 dev wire");
    peers_exercise(&bypass, &kernel);
}
