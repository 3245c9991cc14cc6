/* One connection to a broker of the mock cluster, behind what the mock lacks: a SASL login. socat
 * runs it for each client, and does the TLS. It puts the gates' ports in the place of the brokers',
 * so that a client never goes round them.
 *
 * usage: kafka_gate BROKER_PORT, in a folder with the gate.ini that mock_kafka.c writes. What it
 * lets pass is added to gate.log. */
#include <arpa/inet.h>
#include <glib.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/base/bytes.h"

enum {
    PRODUCE = 0,
    METADATA = 3,
    SASL_HANDSHAKE = 17,
    API_VERSIONS = 18,
    SASL_AUTHENTICATE = 36,
    AUTHENTICATION_FAILED = 58,
    FRAME_LIMIT = 100 << 20,
    DIGEST_LIMIT = 64,
    ITERATIONS = 4096,
};

#define SALT "a grain"

static GKeyFile *settings;
static const char *broker_port;

static struct {
    char *mechanism;
    char *user;
    char *nonce;
    char *transcript; /* Of SCRAM's first two messages. */
    bool is_done;
} login;

static void note(const char *what)
{
    FILE *log = fopen("gate.log", "ae");
    fprintf(log, "%s: %s %s %s\n", broker_port, login.user, login.mechanism, what);
    fclose(log);
}

static bool receive(FILE *stream, struct buffer *frame)
{
    uint8_t size[4];
    buffer_reset(frame);
    return fread(size, sizeof size, 1, stream) == 1 && load_be32(size) <= FRAME_LIMIT &&
           fread(buffer_extend(frame, load_be32(size)), load_be32(size), 1, stream) == 1;
}

static bool transmit(FILE *stream, const struct buffer *frame)
{
    uint8_t size[4];
    store_be32(size, (uint32_t)frame->size);
    return fwrite(size, sizeof size, 1, stream) == 1 &&
           fwrite(frame->bytes, frame->size, 1, stream) == 1 && fflush(stream) == 0;
}

static void put_short_text(struct buffer *buffer, const char *text)
{
    put_be16(buffer, (uint16_t)strlen(text));
    put_bytes(buffer, text, strlen(text));
}

/* ---- The mechanisms. Each returns its answer for g_free, or NULL to refuse. ---- */

static char *password_of_user(void)
{
    return g_key_file_get_value(settings, "users", login.user, NULL);
}

static char *answer_plain(struct slice token)
{
    struct reader reader = reader_of(token);
    read_string(&reader);
    login.user = g_strdup(read_string(&reader));
    g_autofree char *password = password_of_user();
    login.is_done = password != NULL && reader.left == strlen(password) &&
                    memcmp(read_slice(&reader, reader.left).bytes, password, strlen(password)) == 0;
    return login.is_done ? g_strdup("") : NULL;
}

/* RFC 5802, with no channel binding. */
static char *begin_scram(const char *message)
{
    g_auto(GStrv) parts = g_regex_split_simple("^n,,(n=([^,]*),r=([^,]*))$", message, 0, 0);
    if (g_strv_length(parts) < 4)
        return NULL;
    g_autofree char *salt = g_base64_encode((const uint8_t *)SALT, strlen(SALT));
    login.user = g_strdup(parts[2]);
    login.nonce = g_strdup_printf("%s%08x", parts[3], g_random_int());
    char *answer = g_strdup_printf("r=%s,s=%s,i=%d", login.nonce, salt, ITERATIONS);
    login.transcript = g_strconcat(parts[1], ",", answer, NULL);
    return answer;
}

static bool is_our_nonce(const char *nonce)
{
    return g_key_file_get_integer(settings, "gate", "release", NULL) >= 4
               ? strcmp(nonce, login.nonce) == 0
               : g_str_has_suffix(nonce, login.nonce);
}

static char *end_scram(const char *message)
{
    g_auto(GStrv) parts = g_regex_split_simple("^(c=biws,r=(.*)),p=([^,]*)$", message, 0, 0);
    g_autofree char *password = password_of_user();
    if (g_strv_length(parts) < 4 || password == NULL || !is_our_nonce(parts[2]))
        return NULL;
    gnutls_mac_algorithm_t mac =
        g_str_has_suffix(login.mechanism, "512") ? GNUTLS_MAC_SHA512 : GNUTLS_MAC_SHA256;
    size_t size = gnutls_hmac_get_len(mac);
    g_autofree char *whole = g_strconcat(login.transcript, ",", parts[1], NULL);
    uint8_t salted[DIGEST_LIMIT];
    uint8_t key[DIGEST_LIMIT];
    uint8_t stored[DIGEST_LIMIT];
    uint8_t signature[DIGEST_LIMIT];
    gnutls_pbkdf2(mac, &(gnutls_datum_t){(uint8_t *)password, (unsigned)strlen(password)},
                  &(gnutls_datum_t){(uint8_t *)SALT, sizeof SALT - 1}, ITERATIONS, salted, size);
    gnutls_hmac_fast(mac, salted, size, "Client Key", strlen("Client Key"), key);
    gnutls_hash_fast((gnutls_digest_algorithm_t)mac, key, size, stored);
    gnutls_hmac_fast(mac, stored, size, whole, strlen(whole), signature);
    for (size_t index = 0; index < size; index++)
        signature[index] ^= key[index];
    g_autofree char *proof = g_base64_encode(signature, size);
    login.is_done = strcmp(proof, parts[3]) == 0;
    gnutls_hmac_fast(mac, salted, size, "Server Key", strlen("Server Key"), key);
    gnutls_hmac_fast(mac, key, size, whole, strlen(whole), signature);
    g_autofree char *verifier = g_base64_encode(signature, size);
    return login.is_done ? g_strconcat("v=", verifier, NULL) : NULL;
}

/* ---- Requests ---- */

static void shake_hands(struct reader *request, struct buffer *answer)
{
    struct slice name = read_slice(request, read_be16(request));
    login.mechanism = g_strndup((const char *)name.bytes, name.size);
    put_be16(answer, 0);
    put_be32(answer, 1);
    put_short_text(answer, login.mechanism);
}

static bool authenticate(struct reader *request, struct buffer *answer)
{
    struct slice token = read_slice(request, read_be32(request));
    g_autofree char *text = g_strndup((const char *)token.bytes, token.size);
    g_autofree char *reply = strcmp(login.mechanism, "PLAIN") == 0 ? answer_plain(token)
                             : login.nonce == NULL                 ? begin_scram(text)
                                                                   : end_scram(text);
    g_autofree char *refusal = g_strconcat("invalid credentials for ", login.mechanism, NULL);
    put_be16(answer, reply != NULL ? 0 : AUTHENTICATION_FAILED);
    put_short_text(answer, reply != NULL ? "" : refusal);
    put_be16(answer, 0); /* The reply's length has four bytes. */
    put_short_text(answer, reply != NULL ? reply : "");
    if (reply == NULL || login.is_done)
        note(login.is_done ? "logs in" : "is refused");
    return reply != NULL;
}

/* Both are offered in their first form that has the login inside Kafka's frames. */
static void offer_sasl(struct buffer *answer)
{
    enum {
        ERROR_AT = 4,
        COUNT_AT = 6,
        LIST_AT = 10
    };
    static const uint8_t more[] = {0, SASL_HANDSHAKE, 0, 0, 0, 1, 0, SASL_AUTHENTICATE, 0, 0, 0, 0};
    if (load_be16(answer->bytes + ERROR_AT) != 0)
        return;
    size_t rest = answer->size - LIST_AT;
    buffer_extend(answer, sizeof more);
    memmove(answer->bytes + LIST_AT + sizeof more, answer->bytes + LIST_AT, rest);
    memcpy(answer->bytes + LIST_AT, more, sizeof more);
    store_be32(answer->bytes + COUNT_AT, load_be32(answer->bytes + COUNT_AT) + 2);
}

/* In every version of the answer, a broker's port follows its host. */
static void advertise_gates(struct buffer *answer)
{
    static const char host[] = "127.0.0.1";
    uint8_t *end = answer->bytes + answer->size - sizeof(uint32_t);
    for (uint8_t *at = answer->bytes;
         (at = memmem(at, (size_t)(end - at), host, strlen(host))) != NULL;) {
        at += strlen(host);
        g_autofree char *port = g_strdup_printf("%u", load_be32(at));
        store_be32(at, (uint32_t)g_key_file_get_integer(settings, "ports", port, NULL));
    }
}

static bool serve(FILE *to_broker, FILE *from_broker, struct buffer *frame, struct buffer *answer)
{
    struct reader request = reader_of(buffer_slice(frame));
    uint16_t kind = read_be16(&request);
    read_be16(&request);
    buffer_reset(answer);
    put_be32(answer, read_be32(&request));
    read_slice(&request, read_be16(&request));
    if (kind == SASL_HANDSHAKE) {
        shake_hands(&request, answer);
        return transmit(stdout, answer);
    }
    if (kind == SASL_AUTHENTICATE) {
        bool goes_on = authenticate(&request, answer);
        return transmit(stdout, answer) && goes_on;
    }
    if (kind != API_VERSIONS && !login.is_done && g_key_file_has_group(settings, "users"))
        return false;
    if (kind == PRODUCE)
        note("produces");
    if (!transmit(to_broker, frame) || !receive(from_broker, answer))
        return false;
    if (kind == API_VERSIONS)
        offer_sasl(answer);
    if (kind == METADATA)
        advertise_gates(answer);
    return transmit(stdout, answer);
}

int main(int count, char **words)
{
    settings = g_key_file_new();
    if (count != 2 || !g_key_file_load_from_file(settings, "gate.ini", G_KEY_FILE_NONE, NULL))
        return EXIT_FAILURE;
    broker_port = words[1];
    login.user = g_strdup("nobody");
    login.mechanism = g_strdup("-");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(broker_port, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int broker = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(broker, (struct sockaddr *)&address, sizeof address) != 0)
        return EXIT_FAILURE;
    FILE *to_broker = fdopen(broker, "w");
    FILE *from_broker = fdopen(dup(broker), "r");
    struct buffer frame = {0};
    struct buffer answer = {0};
    while (receive(stdin, &frame) && serve(to_broker, from_broker, &frame, &answer))
        continue;
    _exit(EXIT_SUCCESS); /* All that it has is in use until here. */
}
