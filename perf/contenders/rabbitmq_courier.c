/* Debian's RabbitMQ as it comes, on the loopback interface, with one durable classic queue. The
 * producer keeps a window of messages unconfirmed, and the consumer acknowledges half a window at a
 * time, so neither ever waits for a whole one as Tailrace's do. */
#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <glib.h>
#include <signal.h>

#include "perf/contenders/courier.h"
#include "tests/support/ports.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/text.h"
#include "tests/system/instances.h"

#define SERVER "/usr/lib/rabbitmq/bin/rabbitmq-server"

enum {
    CHANNEL = 1,
    FRAME_SIZE = 131072,
    PERSISTENT = 2
};

static struct child *server;
static struct child *name_server;
static unsigned ports[3]; /* For clients, for Erlang's own links, and for its name server. */

bool rabbitmq_is_installed(void)
{
    return g_file_test(SERVER, G_FILE_TEST_IS_EXECUTABLE);
}

static void require(amqp_rpc_reply_t reply)
{
    if (reply.reply_type != AMQP_RESPONSE_NORMAL)
        test_abort("RabbitMQ has refused a request:\n%s", child_output(server));
}

static amqp_connection_state_t connect_to_queue(void)
{
    amqp_connection_state_t connection = amqp_new_connection();
    if (amqp_socket_open(amqp_tcp_socket_new(connection), SERVICE_HOST, (int)ports[0]) != 0)
        test_abort("cannot reach RabbitMQ:\n%s", child_output(server));
    require(
        amqp_login(connection, "/", 0, FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest"));
    amqp_channel_open(connection, CHANNEL);
    amqp_queue_declare(connection, CHANNEL, amqp_cstring_bytes("jobs"), 0, 1, 0, 0,
                       amqp_empty_table);
    require(amqp_get_rpc_reply(connection));
    return connection;
}

static void disconnect(amqp_connection_state_t connection)
{
    require(amqp_channel_close(connection, CHANNEL, AMQP_REPLY_SUCCESS));
    amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(connection);
}

static const char *setting(const char *name, const char *value)
{
    return scratch_keep(g_strconcat(name, "=", value, NULL));
}

static const char *port_text(unsigned index)
{
    return text_of("%u", ports[index]);
}

static pid_t start(void)
{
    for (unsigned index = 0; index < G_N_ELEMENTS(ports); index++)
        ports[index] = free_port();
    name_server =
        child_start(.arguments = STRINGS("epmd", "-address", "127.0.0.1", "-port", port_text(2)));
    g_autofree char *text = g_strdup_printf("listeners.tcp.1 = " SERVICE_HOST
                                            ":%u\nloopback_users = none\nlog.console = true\n",
                                            ports[0]);
    server =
        child_start(.arguments = STRINGS(SERVER), .farewell = SIGTERM,
                    .environment = STRINGS(
                        setting("HOME", scratch_folder()), "RABBITMQ_NODENAME=benchmark@localhost",
                        setting("RABBITMQ_CONFIG_FILE", scratch_write("rabbitmq.conf", text)),
                        setting("RABBITMQ_ENABLED_PLUGINS_FILE", scratch_write("plugins", "[].\n")),
                        setting("RABBITMQ_MNESIA_BASE", scratch_path("rabbitmq")),
                        setting("RABBITMQ_LOG_BASE", scratch_path("rabbitmq-logs")),
                        setting("RABBITMQ_DIST_PORT", port_text(1)),
                        setting("ERL_EPMD_PORT", port_text(2)),
                        setting("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}")));
    if (!child_await_text(server, "Server startup complete", 2 * TEST_PATIENCE_SECONDS))
        test_abort("RabbitMQ did not start:\n%s%s", child_output(server), child_errors(server));
    return child_pid(server);
}

/* Confirms of one queue come in order. */
static uint64_t await_confirm(amqp_connection_state_t connection)
{
    amqp_frame_t frame;
    if (amqp_simple_wait_frame(connection, &frame) != AMQP_STATUS_OK ||
        frame.frame_type != AMQP_FRAME_METHOD || frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
        test_abort("RabbitMQ has not confirmed a message");
    uint64_t confirmed = ((amqp_basic_ack_t *)frame.payload.method.decoded)->delivery_tag;
    amqp_maybe_release_buffers(connection);
    return confirmed;
}

static void produce(struct haul haul)
{
    amqp_connection_state_t connection = connect_to_queue();
    amqp_confirm_select(connection, CHANNEL);
    require(amqp_get_rpc_reply(connection));
    const amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                                .delivery_mode = PERSISTENT};
    uint8_t body[COURIER_MESSAGE_SIZE];
    for (uint64_t sent = 0, confirmed = 0; confirmed < haul.count;) {
        if (sent == haul.count || sent - confirmed == haul.window) {
            uint64_t tag = await_confirm(connection);
            confirmed = MAX(confirmed, tag);
            continue;
        }
        courier_fill(body, sent++);
        if (amqp_basic_publish(connection, CHANNEL, amqp_empty_bytes, amqp_cstring_bytes("jobs"), 1,
                               0, &properties, (amqp_bytes_t){sizeof body, body}) != AMQP_STATUS_OK)
            test_abort("cannot publish to RabbitMQ");
    }
    disconnect(connection);
}

static void consume(struct haul haul)
{
    amqp_connection_state_t connection = connect_to_queue();
    amqp_basic_qos(connection, CHANNEL, 0, (uint16_t)haul.window, 0);
    amqp_basic_consume(connection, CHANNEL, amqp_cstring_bytes("jobs"), amqp_empty_bytes, 0, 0, 0,
                       amqp_empty_table);
    require(amqp_get_rpc_reply(connection));
    for (uint64_t done = 0; done < haul.count;) {
        amqp_envelope_t envelope;
        amqp_maybe_release_buffers(connection);
        require(amqp_consume_message(connection, &envelope, NULL, 0));
        courier_check(envelope.message.body.bytes, envelope.message.body.len, done++);
        if (done % MAX(haul.window / 2, 1) == 0 || done == haul.count)
            amqp_basic_ack(connection, CHANNEL, envelope.delivery_tag, 1);
        amqp_destroy_envelope(&envelope);
    }
    disconnect(connection);
}

static void stop(void)
{
    child_kill(server);
    child_kill(name_server);
}

const struct courier rabbitmq_courier = {"RabbitMQ", start, produce, consume, stop};
