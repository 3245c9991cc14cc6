#include "dataplane/quic/pem.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_SIZE_LIMIT = 16 << 20
};

/* Returns 0, or the errno of the failure. */
static int read_text(int descriptor, gnutls_datum_t *text)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    if (status.st_size > FILE_SIZE_LIMIT)
        return EFBIG;
    size_t size = (size_t)status.st_size;
    text->data = g_malloc0(size + 1);
    ssize_t step;
    while ((step = TEMP_FAILURE_RETRY(
                read(descriptor, text->data + text->size, size - text->size))) > 0)
        text->size += (unsigned)step;
    return step < 0 ? errno : 0;
}

struct pem pem_read(const char *setting, const char *path)
{
    struct pem pem = {.setting = setting, .path = path};
    if (path == NULL)
        return pem;
    /* Opening a FIFO would otherwise wait for its writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    pem.code = descriptor < 0 ? errno : read_text(descriptor, &pem.text);
    if (descriptor >= 0)
        close(descriptor);
    return pem;
}

void pem_clear(struct pem *pem)
{
    if (pem->text.data != NULL)
        explicit_bzero(pem->text.data, pem->text.size);
    g_free(pem->text.data);
    *pem = (struct pem){0};
}

bool pem_equal(const struct pem *left, const struct pem *right)
{
    return left->code == right->code && left->text.size == right->text.size &&
           (left->text.size == 0 ||
            memcmp(left->text.data, right->text.data, left->text.size) == 0);
}

static unsigned count_of(const char *text, const char *part)
{
    unsigned count = 0;
    for (; (text = strstr(text, part)) != NULL; text += strlen(part))
        count++;
    return count;
}

bool pem_check(const struct pem *pem, struct error *error)
{
    if (pem->code != 0)
        return fail(error, ERROR_OPERATOR, "cannot read `%s` %s: %s; %s", pem->setting, pem->path,
                    strerror(pem->code),
                    pem->code == EACCES ? "give it to the user who runs Tailrace"
                                        : "put the PEM file there, or correct the setting");
    const char *text = (const char *)pem->text.data;
    unsigned blocks = count_of(text, "-----BEGIN ");
    if (blocks == 0)
        return fail(error, ERROR_OPERATOR,
                    "`%s` %s is empty, or is not PEM; copy it again, or convert it with openssl",
                    pem->setting, pem->path);
    return (count_of(text, "-----END ") == blocks && count_of(text, "-----") == 4 * blocks) ||
           fail(error, ERROR_OPERATOR, "`%s` %s is cut short; copy it again", pem->setting,
                pem->path);
}
