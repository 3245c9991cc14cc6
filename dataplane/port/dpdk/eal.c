#include "dataplane/port/dpdk/eal.h"

#include <bpf/libbpf.h>
#include <glib.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <xdp/libxdp.h>

#include "dataplane/runtime/thread.h"

enum {
    LOG_TEXT_SIZE = 512
};

/* One for the process, as the EAL is. */
static struct {
    pthread_mutex_t lock;
    bool tried;
    bool has_pci;
    struct error failure;
    unsigned serial;
    char **arguments; /* The EAL may keep pointers into them. */
    pthread_mutex_t log_lock;
    char log[LOG_TEXT_SIZE];
} eal = {.lock = PTHREAD_MUTEX_INITIALIZER, .log_lock = PTHREAD_MUTEX_INITIALIZER};

void eal_lock(void)
{
    pthread_mutex_lock(&eal.lock);
    pthread_mutex_lock(&eal.log_lock);
    eal.log[0] = '\0';
    pthread_mutex_unlock(&eal.log_lock);
}

void eal_unlock(void)
{
    pthread_mutex_unlock(&eal.lock);
}

unsigned eal_serial(void)
{
    return eal.serial++;
}

/* Keeps the first lines, since the later ones only repeat the failure on its way up. */
static ssize_t keep_log(void *unused, const char *text, size_t size)
{
    (void)unused;
    pthread_mutex_lock(&eal.log_lock);
    strncat(eal.log, text, MIN(size, sizeof eal.log - 1 - strlen(eal.log)));
    pthread_mutex_unlock(&eal.log_lock);
    return (ssize_t)size;
}

bool eal_fail(struct error *error, const char *action, int code, const char *fix)
{
    pthread_mutex_lock(&eal.log_lock);
    const char *cause = eal.log[0] != '\0' ? g_strchomp(eal.log) : rte_strerror(code);
    fail(error, ERROR_OPERATOR, "cannot %s (%s); %s", action, cause, fix);
    pthread_mutex_unlock(&eal.log_lock);
    return false;
}

/* One logical core that spans every allowed CPU: the EAL then pins nothing, and starts no workers.
 */
static char *core_argument(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return g_strdup("--lcores=0");
    GString *text = g_string_new("--lcores=0@(");
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed))
            g_string_append_printf(text, "%zu,", cpu);
    }
    text->str[text->len - 1] = ')';
    return g_string_free(text, FALSE);
}

static char **make_arguments(const char *pci_address)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *cores = core_argument();
    g_strv_builder_add_many(builder, "tailrace", cores, "--no-telemetry", "--log-level=*:error",
                            NULL);
    /* Only the pages that are used become resident. */
    if (pci_address == NULL)
        g_strv_builder_add_many(builder, "--no-huge", "--no-pci", "--no-shconf", "-m", "128", NULL);
    else
        g_strv_builder_add_many(builder, "--in-memory", "--allow", pci_address, NULL);
    return g_strv_builder_end(builder);
}

static void *initialise(void *unused)
{
    (void)unused;
    rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_log}));
    rte_log_set_global_level(RTE_LOG_ERR);
    /* Under af_xdp these chatter even when all is well, and the driver logs their failures. */
    libbpf_set_print(NULL);
    libxdp_set_print(NULL);
    unsigned count = g_strv_length(eal.arguments);
    g_autofree char **shuffled = g_memdup2(eal.arguments, (count + 1) * sizeof(char *));
    if (rte_eal_init((int)count, shuffled) < 0)
        eal_fail(&eal.failure, "start DPDK", rte_errno,
                 eal.has_pci ? "reserve huge pages (`dpdk-hugepages.py --setup 256M`), bind the "
                               "device to vfio-pci, and run with the right to use both"
                             : "raise `ulimit -v` and `ulimit -n`, or remove `device`");
    return NULL;
}

bool eal_start(const char *pci_address, struct error *error)
{
    if (!eal.tried) {
        eal.tried = true;
        eal.has_pci = pci_address != NULL;
        eal.arguments = make_arguments(pci_address);
        /* On a thread of ours, whose blocked signals the EAL's own threads inherit. */
        struct thread thread;
        thread_start(&thread, "dpdk", initialise, NULL);
        thread_join(&thread);
    }
    if (eal.failure.kind != ERROR_NONE) {
        *error = eal.failure;
        return false;
    }
    return pci_address == NULL || eal.has_pci ||
           fail(error, ERROR_USAGE,
                "this process started DPDK for a virtual device, and cannot add a PCI device; run "
                "the nodes in separate processes");
}
