#include "tests/support/space.h"

#include "tests/support/settings.h"

struct child *space_try(void)
{
    struct child *space = child_start(.arguments = STRINGS("unshare", "--net", "--mount", "sh",
                                                           "-c", "echo inside; exec sleep 3600"));
    return child_await_text(space, "inside", TEST_PATIENCE_SECONDS) ? space : NULL;
}

void space_enter(GStrvBuilder *words, const struct child *space)
{
    g_autofree char *target = g_strdup_printf("--target=%d", child_pid(space));
    g_strv_builder_add_many(words, "nsenter", target, "--wd=.", "--net", "--mount", NULL);
}

void space_run(const struct child *space, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *command = g_strdup_vprintf(format, values);
    va_end(values);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    space_enter(builder, space);
    g_strv_builder_add_many(builder, "sh", "-c", command, NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    child_check(.arguments = (const char *const *)arguments);
}

void space_connect(const struct child *one, const struct child *other, const char *name)
{
    space_run(one, "ip link add %s type veth peer name %s netns %d", name, name, child_pid(other));
    space_run(one, "ip link set %s up", name);
    space_run(other, "ip link set %s up", name);
}
