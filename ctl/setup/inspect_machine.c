/* Audits what deploy/appliance arranges for a node's `cores` and its PCI `device`. All of it is
 * warnings: a node runs on a machine that is badly arranged, or says itself why it cannot.
 * TAILRACE_MACHINE_ROOT names a folder to read instead of /, for tests. */
#include <sched.h>
#include <sys/stat.h>

#include "ctl/setup/inspection.h"

#define PAGE_FOLDER "hugepages/hugepages-2048kB"
#define NUMA_FOLDER "/sys/devices/system/node"

enum {
    PAGES_NEEDED = 32, /* As in deploy/appliance. */
    ROUTE_MASK_FIELD = 7,
    ROUTE6_LENGTH_FIELD = 1,
    ROUTE6_INTERFACE_FIELD = 9,
};

struct machine {
    struct inspection *inspection;
    const struct inspected_site *at;
    const char *root;
    GPtrArray *texts; /* Owns every string that the functions below return. */
    cpu_set_t cores;
    const char *fix;
};

#define warn(machine, ...) \
    inspection_add((machine)->inspection, FINDING_WARNING, (machine)->at, __VA_ARGS__)
#define text_of(machine, ...) keep(machine, g_strdup_printf(__VA_ARGS__))

static const char *keep(struct machine *machine, char *text)
{
    g_ptr_array_add(machine->texts, text);
    return text;
}

/* ---- Reading the machine ---- */

/* "" if it cannot be read. */
static const char *read_text(struct machine *machine, const char *folder, const char *name)
{
    char *text;
    if (!g_file_get_contents(text_of(machine, "%s%s/%s", machine->root, folder, name), &text, NULL,
                             NULL))
        return "";
    return keep(machine, g_strstrip(text));
}

/* The last part of a link's target, or "". */
static const char *read_link(struct machine *machine, const char *folder, const char *name)
{
    g_autofree char *target =
        g_file_read_link(text_of(machine, "%s%s/%s", machine->root, folder, name), NULL);
    return target != NULL ? keep(machine, g_path_get_basename(target)) : "";
}

/* The names in a folder that start with `prefix`, for g_ptr_array_unref. */
static GPtrArray *read_folder(struct machine *machine, const char *folder, const char *prefix)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) entries = g_dir_open(text_of(machine, "%s%s", machine->root, folder), 0, NULL);
    for (const char *name; entries != NULL && (name = g_dir_read_name(entries)) != NULL;) {
        if (g_str_has_prefix(name, prefix))
            g_ptr_array_add(names, g_strdup(name));
    }
    return names;
}

/* How many of the node's cores are in a list such as 0,2-4. */
static int cores_among(const struct machine *machine, const char *list)
{
    int count = 0;
    for (char *end; g_ascii_isdigit(*list); list = end + (*end == ',')) {
        guint64 first = g_ascii_strtoull(list, &end, 10);
        guint64 last = *end == '-' ? g_ascii_strtoull(end + 1, &end, 10) : first;
        for (size_t core = first; core <= last && core < CPU_SETSIZE; core++)
            count += CPU_ISSET(core, &machine->cores) != 0;
    }
    return count;
}

static bool has_all_cores(const struct machine *machine, const char *list)
{
    return cores_among(machine, list) == CPU_COUNT(&machine->cores);
}

/* ---- Cores ---- */

/* The kernel keeps some where they are. Newer ones show that by the file's mode, and otherwise the
 * script has found out by trying. */
static bool is_movable(struct machine *machine, const char *interrupt)
{
    g_auto(GStrv) refused =
        g_strsplit(read_text(machine, "/run/tailrace-appliance", "immovable"), "\n", -1);
    struct stat status;
    const char *path =
        text_of(machine, "%s/proc/irq/%s/smp_affinity_list", machine->root, interrupt);
    return stat(path, &status) == 0 && (status.st_mode & S_IWUSR) != 0 &&
           !g_strv_contains((const char *const *)refused, interrupt);
}

static void inspect_interrupts(struct machine *machine)
{
    g_autoptr(GPtrArray) interrupts = read_folder(machine, "/proc/irq", "");
    unsigned count = 0;
    for (unsigned index = 0; index < interrupts->len; index++) {
        const char *interrupt = interrupts->pdata[index];
        const char *folder = text_of(machine, "/proc/irq/%s", interrupt);
        count += cores_among(machine, read_text(machine, folder, "smp_affinity_list")) > 0 &&
                 is_movable(machine, interrupt);
    }
    if (count > 0)
        warn(machine, "%u interrupt%s may be handled on its `cores`; %s", count,
             count == 1 ? "" : "s", machine->fix);
}

static void inspect_cores(struct machine *machine)
{
    const char *online = read_text(machine, "/sys/devices/system/cpu", "online");
    if (online[0] == '\0' || CPU_COUNT(&machine->cores) == 0)
        return;
    if (!has_all_cores(machine, online)) {
        warn(machine, "some of its `cores` are not online; choose among %s", online);
        return;
    }
    if (!has_all_cores(machine, read_text(machine, "/sys/devices/system/cpu", "isolated")))
        warn(machine,
             "its `cores` are not isolated, so other programs take turns on them; %s, then "
             "`update-grub`, and reboot",
             machine->fix);
    inspect_interrupts(machine);
}

/* `near` is the device's NUMA node, or "". */
static void inspect_numa(struct machine *machine, const char *near)
{
    g_autoptr(GPtrArray) names = read_folder(machine, NUMA_FOLDER, "node");
    const char *near_cores = "";
    unsigned used = 0;
    bool far = false;
    for (unsigned index = 0; index < names->len; index++) {
        const char *name = names->pdata[index];
        const char *list = read_text(machine, NUMA_FOLDER, text_of(machine, "%s/cpulist", name));
        bool is_used = cores_among(machine, list) > 0;
        used += is_used;
        if (strcmp(name + strlen("node"), near) == 0)
            near_cores = list;
        else
            far |= is_used;
    }
    if (far && near_cores[0] != '\0')
        warn(machine,
             "its `cores` are not all on NUMA node %s, where its `device` is; choose among %s",
             near, near_cores);
    else if (used > 1)
        warn(machine, "its `cores` are on several NUMA nodes; choose them on one, as `lscpu` lists "
                      "them");
}

/* ---- The device ---- */

static bool has_default_route(struct machine *machine, const char *interface)
{
    g_autofree char *name = g_regex_escape_string(interface, -1);
    const char *four = text_of(machine, "^%s(\\h+\\S+){%d}\\h+0{8}\\h", name, ROUTE_MASK_FIELD - 1);
    const char *six = text_of(machine, "^0{32} 00(\\h+\\S+){%d}\\h+%s$",
                              ROUTE6_INTERFACE_FIELD - ROUTE6_LENGTH_FIELD - 1, name);
    return g_regex_match_simple(four, read_text(machine, "/proc/net", "route"), G_REGEX_MULTILINE,
                                0) ||
           g_regex_match_simple(six, read_text(machine, "/proc/net", "ipv6_route"),
                                G_REGEX_MULTILINE, 0);
}

/* By itself, or through a bond, bridge or VLAN that is built on it. */
static bool carries_default_route(struct machine *machine, const char *interface)
{
    g_autoptr(GPtrArray) uppers =
        read_folder(machine, text_of(machine, "/sys/class/net/%s", interface), "upper_");
    bool carries = has_default_route(machine, interface);
    for (unsigned index = 0; index < uppers->len && !carries; index++)
        carries = carries_default_route(machine, (char *)uppers->pdata[index] + strlen("upper_"));
    return carries;
}

/* The device's interface that carries it, or NULL. A virtio device has its interface one folder
 * down, and so do virtual functions, which would go with their parent. */
static const char *find_default_route(struct machine *machine, const char *device)
{
    g_autoptr(GPtrArray) parts = read_folder(machine, device, "virt");
    g_ptr_array_add(parts, g_strdup("."));
    for (unsigned part = 0; part < parts->len; part++) {
        const char *folder = text_of(machine, "%s/%s/net", device, (char *)parts->pdata[part]);
        g_autoptr(GPtrArray) interfaces = read_folder(machine, folder, "");
        for (unsigned index = 0; index < interfaces->len; index++) {
            if (carries_default_route(machine, interfaces->pdata[index]))
                return keep(machine, g_strdup(interfaces->pdata[index]));
        }
    }
    return NULL;
}

static void inspect_huge_pages(struct machine *machine, const char *near)
{
    const char *folder = near[0] != '\0'
                             ? text_of(machine, NUMA_FOLDER "/node%s/" PAGE_FOLDER, near)
                             : "/sys/kernel/mm/" PAGE_FOLDER;
    guint64 count = g_ascii_strtoull(read_text(machine, folder, "free_hugepages"), NULL, 10);
    if (count < PAGES_NEEDED)
        warn(machine, "its `device` needs %d free huge pages of 2 MB%s%s, and there are %u; %s",
             PAGES_NEEDED, near[0] != '\0' ? " on NUMA node " : "", near, (unsigned)count,
             machine->fix);
}

static void inspect_driver(struct machine *machine, const char *device)
{
    const char *driver = read_link(machine, device, "driver");
    if (strcmp(driver, "vfio-pci") == 0 || strcmp(driver, "mlx5_core") == 0)
        return;
    if (read_link(machine, device, "iommu_group")[0] == '\0')
        warn(machine,
             "its `device` needs the IOMMU, which is off; enable VT-d or AMD-Vi in the firmware, "
             "%s, then `update-grub`, and reboot",
             machine->fix);
    else
        warn(machine, "its `device` is bound to %s, and needs vfio-pci; %s",
             driver[0] != '\0' ? driver : "no driver", machine->fix);
}

/* Returns the device's NUMA node, or "". */
static const char *inspect_device(struct machine *machine, const char *address)
{
    const char *device = text_of(machine, "/sys/bus/pci/devices/%s", address);
    if (!g_str_has_prefix(read_text(machine, device, "class"), "0x02")) {
        warn(machine, "this machine has no network device at %s; take `device` from `lspci -D`",
             address);
        return "";
    }
    const char *interface = find_default_route(machine, device);
    if (interface != NULL) {
        warn(machine,
             "its `device` is %s, which carries the default route, so taking it would cut this "
             "machine off; give the node another NIC",
             interface);
        return "";
    }
    const char *near = read_text(machine, device, "numa_node");
    near = g_ascii_isdigit(near[0]) ? near : "";
    inspect_driver(machine, device);
    inspect_huge_pages(machine, near);
    return near;
}

/* As sysfs writes it, or NULL for any other kind of device. */
static const char *pci_address_of(struct machine *machine, const char *device)
{
    if (device == NULL)
        return NULL;
    const char *name = keep(machine, g_ascii_strdown(device, (gssize)strcspn(device, ",")));
    if (!g_regex_match_simple("^([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]$", name, 0, 0))
        return NULL;
    return strchr(name, ':') == strrchr(name, ':') ? text_of(machine, "0000:%s", name) : name;
}

/* ---- Each node ---- */

/* It was named, or it has no address and so shares a process with the rest, or it has run here. */
static bool is_on_this_machine(const struct inspection *inspection, const struct node_config *node)
{
    return inspection->sites->len == 1 || (node->address == NULL && node->listen == NULL) ||
           g_file_test(node->data_dir, G_FILE_TEST_IS_DIR);
}

void inspect_machines(struct inspection *inspection)
{
    const char *root = g_getenv("TAILRACE_MACHINE_ROOT");
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        const struct node_config *node = at->site->node;
        g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
        struct machine machine = {
            .inspection = inspection, .at = at, .root = root != NULL ? root : "", .texts = texts};
        const char *address = pci_address_of(&machine, node->device);
        if ((address == NULL && node->cores->len == 0) || !is_on_this_machine(inspection, node))
            continue;
        for (unsigned place = 0; place < node->cores->len; place++)
            CPU_SET((size_t)g_array_index(node->cores, int, place), &machine.cores);
        machine.fix = text_of(&machine, "run `tailrace-appliance --apply %s` as root", node->name);
        inspect_cores(&machine);
        inspect_numa(&machine, address != NULL ? inspect_device(&machine, address) : "");
    }
}
