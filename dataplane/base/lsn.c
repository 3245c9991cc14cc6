#include "dataplane/base/lsn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One to eight hexadecimal digits, and then `ending`. Returns their number, or 0. */
static size_t half_length(const char *text, char ending)
{
    size_t length = strspn(text, "0123456789ABCDEFabcdef");
    return length <= 8 && text[length] == ending ? length : 0;
}

uint64_t lsn_parse(const char *text)
{
    size_t length = half_length(text, '/');
    if (length == 0 || half_length(text + length + 1, '\0') == 0)
        return 0;
    return (uint64_t)strtoul(text, NULL, 16) << 32 | strtoul(text + length + 1, NULL, 16);
}

struct lsn_text lsn_text(uint64_t lsn)
{
    struct lsn_text result;
    snprintf(result.text, sizeof result.text, LSN_FORMAT, LSN_PARTS(lsn));
    return result;
}
