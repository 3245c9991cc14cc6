/* A node's certificate files in the scratch folder, and the log. All that is returned lasts as long
 * as the process. */
#pragma once

#include "dataplane/quic/credentials.h"
#include "tests/dataplane/quic/mint.h"

struct papers {
    struct credential_files files;
    struct credentials *credentials;
};

/* Writes the files, and opens them. `revoked` may be NULL. */
struct papers *papers_new(const char *node, const struct minted *own, const char *authority,
                          const char *revoked);

/* For a node whose certificate is from `authority`, and names it. */
struct papers *papers_from(const struct minted *authority, const char *node);

void papers_write(const char *path, const char *text);

/* Has the credentials take up what was written. */
void papers_settle(const struct papers *papers);

/* Each writes, and settles. */
void papers_change(const struct papers *papers, const char *path, const char *text);
void papers_install(const struct papers *papers, const struct minted *own);

const char *joined(const char *first, const char *second);

/* From then on, keeps the log as lines of "code: text". */
void log_keep(void);
unsigned log_count(const char *part);
