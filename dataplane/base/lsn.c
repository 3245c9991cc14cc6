#include "dataplane/base/lsn.h"

#include <stdio.h>
#include <stdlib.h>

uint64_t lsn_parse(const char *text)
{
    char *end = NULL;
    uint64_t high = strtoull(text, &end, 16);
    if (*end != '/')
        return 0;
    uint64_t low = strtoull(end + 1, &end, 16);
    return *end == '\0' && high <= UINT32_MAX && low <= UINT32_MAX ? high << 32 | low : 0;
}

struct lsn_text lsn_text(uint64_t lsn)
{
    struct lsn_text result;
    snprintf(result.text, sizeof result.text, LSN_FORMAT, LSN_PARTS(lsn));
    return result;
}
