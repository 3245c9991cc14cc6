/* All that a Criterion test needs. Benchmarks include the other headers one by one. */
#pragma once

#include <criterion/criterion.h>
#include <glib.h>
#include <unistd.h>

#include "dataplane/base/error.h"
#include "tests/support/child.h"
#include "tests/support/clients.h"
#include "tests/support/ports.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"
#include "tests/support/settings.h"
#include "tests/support/space.h"
#include "tests/support/sql.h"
#include "tests/support/text.h"

/* Skips the test, giving the reason as for printf. Under CI=true it fails instead. */
#define skip_test(...)                   \
    do {                                 \
        if (test_in_ci())                \
            cr_assert_fail(__VA_ARGS__); \
        cr_skip_test(__VA_ARGS__);       \
    } while (0)

static inline void require_postgresql(int version)
{
    if (!server_version_installed(version))
        skip_test("PostgreSQL %d is not installed; run deploy/install --tests", version);
}

static inline void require_pgvector(const char *database)
{
    if (sql_value(database, "SELECT name FROM pg_available_extensions WHERE name = 'vector'")[0] ==
        '\0')
        skip_test("pgvector is not installed; run deploy/install --tests");
}

/* By its path, or by its name on PATH. */
static inline void require_program(const char *name)
{
    g_autofree char *path = g_find_program_in_path(name);
    if (path == NULL)
        skip_test("%s is not installed; run deploy/install --tests", name);
}

static inline void require_root(void)
{
    if (geteuid() != 0)
        skip_test("this test needs root; tests/run gets it through sudo");
}

static inline struct child *space_new(void)
{
    require_root();
    struct child *space = space_try();
    if (space == NULL)
        skip_test("this machine does not allow network namespaces");
    return space;
}

static inline void assert_contains(const char *text, const char *part)
{
    cr_assert(strstr(text, part) != NULL, "\"%s\" is not in \"%s\"", part, text);
}

/* Requires an error of that kind, whose text has each of the parts. */
static inline void assert_failure(const struct error *error, enum error_kind kind,
                                  const char *const *parts)
{
    cr_assert_eq(error->kind, kind, "%s", error->text);
    for (; *parts != NULL; parts++)
        assert_contains(error->text, *parts);
}
