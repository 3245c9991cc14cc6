/* A folder for one test process. It is removed when the process ends, however that happens, unless
 * TAILRACE_TEST_KEEP=1. Its path is short enough for Unix sockets, and the postgres user can pass
 * through it. */
#pragma once

/* Made on first use. Every string returned here lasts as long as the process. */
const char *scratch_folder(void);

/* A path in the folder. Makes nothing. */
const char *scratch_path(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes a file in the folder, and returns its path. */
const char *scratch_write(const char *name, const char *text);

/* Gives a block from g_malloc to the process, so that no leak is reported for it. Returns it. */
void *scratch_keep(void *block);
