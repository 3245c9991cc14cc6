/* A key file is text: a line of 64 hexadecimal digits for each key. Blank lines and lines that
 * start with # are skipped. */
#include "dataplane/quic/key.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <unistd.h>

enum {
    KEY_DIGITS = 2 * KEY_SIZE,
    FILE_SIZE_LIMIT = 16 << 10
};

static const char copy_fix[] = "copy the file from another node, or make one for all nodes with "
                               "`tailrace keygen FILE`";

/* Returns 0, or the errno of the failure. */
static int write_new_file(const char *path, const char *text, size_t size)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;
    errno = ENOSPC; /* What a short write means. */
    int code = write(descriptor, text, size) == (ssize_t)size && fsync(descriptor) == 0 ? 0 : errno;
    close(descriptor);
    if (code != 0)
        unlink(path);
    return code;
}

bool key_generate(const char *path, struct error *error)
{
    struct key key;
    int code = gnutls_rnd(GNUTLS_RND_KEY, key.bytes, KEY_SIZE);
    if (code != 0)
        return fail(error, ERROR_OPERATOR, "cannot get random bytes: %s; allow getrandom(2)",
                    gnutls_strerror(code));
    char line[KEY_DIGITS + 1];
    for (size_t index = 0; index < KEY_SIZE; index++)
        snprintf(line + 2 * index, 3, "%02x", key.bytes[index]);
    line[KEY_DIGITS] = '\n';
    code = write_new_file(path, line, sizeof line);
    explicit_bzero(&key, sizeof key);
    explicit_bzero(line, sizeof line);
    if (code == EEXIST)
        return fail(error, ERROR_OPERATOR,
                    "%s exists already, and a key is never overwritten; name another file, or "
                    "delete this one first",
                    path);
    return code == 0 ||
           fail(error, ERROR_OPERATOR,
                "cannot write the key file %s: %s; name a file in a folder that you can write to",
                path, strerror(code));
}

static bool parse_digits(const char *digits, struct key *key)
{
    if (strlen(digits) != KEY_DIGITS || strspn(digits, "0123456789abcdefABCDEF") != KEY_DIGITS)
        return false;
    for (size_t index = 0; index < KEY_SIZE; index++)
        key->bytes[index] = (uint8_t)(g_ascii_xdigit_value(digits[2 * index]) * 16 +
                                      g_ascii_xdigit_value(digits[2 * index + 1]));
    return true;
}

/* Errors never quote the text, which may be most of a key. */
static bool parse(char *text, size_t size, struct keyring *ring, struct error *error)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (size > FILE_SIZE_LIMIT || strlen(text) != size)
        return fail(error, ERROR_OPERATOR, "it is not a short ASCII or UTF-8 text; %s", copy_fix);
    *ring = (struct keyring){0};
    for (char *line; (line = strsep(&text, "\r\n")) != NULL;) {
        struct key key;
        line = g_strstrip(line);
        if (g_str_has_prefix(line, byte_order_mark))
            line = g_strstrip(line + strlen(byte_order_mark));
        if (*line == '\0' || *line == '#')
            continue;
        if (!parse_digits(line, &key))
            return fail(error, ERROR_OPERATOR,
                        "a line of %zu characters is not a key, which is %d hexadecimal digits on "
                        "a line of its own; %s",
                        strlen(line), KEY_DIGITS, copy_fix);
        if (keyring_has(ring, &key))
            continue;
        if (ring->count == KEYRING_LIMIT)
            return fail(error, ERROR_OPERATOR,
                        "it holds more than two keys; keep the one that the other nodes have, and "
                        "during a rotation the new one");
        ring->keys[ring->count++] = key;
    }
    return ring->count > 0 || fail(error, ERROR_OPERATOR, "it holds no key; %s", copy_fix);
}

/* Returns the size read, or -1 with errno set. */
static ssize_t read_file(const char *path, char *text, size_t capacity)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    size_t size = 0;
    ssize_t step;
    while ((step = TEMP_FAILURE_RETRY(read(descriptor, text + size, capacity - size))) > 0)
        size += (size_t)step;
    int code = errno;
    close(descriptor);
    errno = code;
    return step < 0 ? -1 : (ssize_t)size;
}

bool keyring_load(const char *path, struct keyring *ring, struct error *error)
{
    char text[FILE_SIZE_LIMIT + 2] = {0};
    ssize_t size = read_file(path, text, FILE_SIZE_LIMIT + 1);
    if (size < 0) {
        int code = errno;
        return fail(error, ERROR_OPERATOR, "cannot read the key file %s: %s; %s", path,
                    strerror(code),
                    code == EACCES ? "give it to the user who runs Tailrace" : copy_fix);
    }
    bool parsed = parse(text, (size_t)size, ring, error);
    explicit_bzero(text, sizeof text);
    return parsed || fail_within(error, "key file %s", path);
}

bool keyring_has(const struct keyring *ring, const struct key *key)
{
    for (unsigned index = 0; index < ring->count; index++) {
        if (memcmp(ring->keys[index].bytes, key->bytes, KEY_SIZE) == 0)
            return true;
    }
    return false;
}

struct key key_derive(const struct key *key, const char *purpose, struct slice context)
{
    gnutls_hmac_hd_t hash;
    int code = gnutls_hmac_init(&hash, GNUTLS_MAC_SHA256, key->bytes, KEY_SIZE);
    assert(code == 0);
    gnutls_hmac(hash, purpose, strlen(purpose) + 1);
    gnutls_hmac(hash, context.bytes, context.size);
    struct key derived;
    gnutls_hmac_deinit(hash, derived.bytes);
    return derived;
}
