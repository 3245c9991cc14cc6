/* WAL positions, written as PostgreSQL writes them. */
#pragma once

#include <stdint.h>

#define LSN_FORMAT "%X/%X"
#define LSN_PARTS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

/* Returns 0, which is never a position, for text that is not one. */
uint64_t lsn_parse(const char *text);

struct lsn_text {
    char text[20];
};

struct lsn_text lsn_text(uint64_t lsn);
