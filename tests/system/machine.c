#include "tests/system/machine.h"

#include <sys/stat.h>

static const char udevadm[] =
    "#!/bin/sh\n"
    "cd \"${0%/*}/../sys/bus/pci\" && [ \"$1\" = settle ] || exit 0\n"
    "for file in drivers/*/unbind drivers/*/bind; do\n"
    "    read -r address <\"$file\" && [ -n \"$address\" ] || continue\n"
    "    echo >\"$file\"\n"
    "    driver=${file%/*} device=devices/$address\n"
    "    read -r override <\"$device/driver_override\"\n"
    "    case ${file##*/},${driver#*/},$override in\n"
    "    unbind,*) rm \"$device/driver\" ;;\n"
    "    bind,vfio-pci,vfio-pci | bind,ixgbe,) ln -s \"../../$driver\" \"$device/driver\" ;;\n"
    "    esac\n"
    "done";

static const char modprobe[] = "#!/bin/sh\n"
                               "folder=${0%/*}/../sys/bus/pci/drivers/vfio-pci\n"
                               "[ \"$1\" != --remove ] || exec rm -r \"$folder\"\n"
                               "mkdir \"$folder\"";

const char *machine_path(const char *path)
{
    return scratch_path("machine/%s", path);
}

static const char *path_with_folder(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(machine_path(path));
    cr_assert_eq(g_mkdir_with_parents(folder, 0755), 0);
    return machine_path(path);
}

const char *machine_read(const char *path)
{
    return scratch_keep(g_strchomp(g_strdup(file_text(machine_path(path)))));
}

void machine_write(const char *path, const char *text)
{
    /* Without the flush that file_write may make, since there are dozens. This way does not
     * truncate. */
    unlink(machine_path(path));
    cr_assert(g_file_set_contents_full(path_with_folder(path), text_of("%s\n", text), -1,
                                       G_FILE_SET_CONTENTS_NONE, 0644, NULL));
}

void machine_link(const char *path, const char *target)
{
    unlink(machine_path(path));
    cr_assert_eq(symlink(target, path_with_folder(path)), 0);
}

bool machine_has(const char *path)
{
    struct stat status;
    return lstat(machine_path(path), &status) == 0;
}

void machine_stack(const char *lower, const char *upper)
{
    machine_link(text_of("sys/class/net/%s/upper_%s", lower, upper), text_of("../%s", upper));
}

void machine_route(const char *interface, bool is_default)
{
    machine_write("proc/net/route", text_of("%s\n%s\t%s\t010200C0\t0003\t0\t0\t0\t%s\t0\t0\t0",
                                            machine_read("proc/net/route"), interface,
                                            is_default ? "00000000" : "000200C0",
                                            is_default ? "00000000" : "00FFFFFF"));
}

static void add_route6(const char *interface, const char *start, unsigned length)
{
    machine_write("proc/net/ipv6_route",
                  text_of("%s\n%s%028d %02x %032d 00 %032d 00000400 00000001 00000000 00000003 %8s",
                          machine_read("proc/net/ipv6_route"), start, 0, length, 0, 0, interface));
}

void machine_route6(const char *interface, bool is_default)
{
    add_route6(interface, is_default ? "0000" : "fd00", is_default ? 0 : 64);
}

static void add_device(const char *address, const char *class, const char *driver, int group)
{
    const char *folder = text_of("sys/bus/pci/devices/%s", address);
    machine_write(text_of("%s/class", folder), class);
    machine_write(text_of("%s/numa_node", folder), "1");
    machine_write(text_of("%s/driver_override", folder), "");
    machine_link(text_of("%s/driver", folder), text_of("../../drivers/%s", driver));
    machine_link(text_of("%s/iommu_group", folder),
                 text_of("../../../../kernel/iommu_groups/%d", group));
    machine_write(text_of("sys/kernel/iommu_groups/%d/devices/%s", group, address), "");
    machine_write(text_of("sys/bus/pci/drivers/%s/bind", driver), "");
    machine_write(text_of("sys/bus/pci/drivers/%s/unbind", driver), "");
}

static void add_processors(void)
{
    machine_write("sys/devices/system/cpu/online", "0-7");
    machine_write("sys/devices/system/cpu/isolated", "");
    for (int core = 0; core < 8; core++)
        machine_link(text_of("sys/devices/system/cpu/cpu%d/node%d", core, core / 4),
                     text_of("../../node/node%d", core / 4));
    machine_write("sys/devices/system/node/online", "0-1");
    machine_write("sys/devices/system/node/node0/cpulist", "0-3");
    machine_write("sys/devices/system/node/node1/cpulist", "4-7");
    machine_write(MACHINE_PAGES "/nr_hugepages", "100");
    machine_write(MACHINE_PAGES "/free_hugepages", "10");
    machine_write("proc/irq/30/smp_affinity_list", "0-7");
    machine_write("proc/irq/31/smp_affinity_list", "5");
    machine_write("proc/irq/32/smp_affinity_list", "0");
}

void machine_configure(const char *settings)
{
    machine_write("etc/tailrace/tailrace.conf",
                  text_of("[node west]\ndatabase = host=/nowhere\ndata_dir = west\n"
                          "address = 192.0.2.2:7400\n"
                          "[node east]\ndatabase = host=/nowhere\ndata_dir = east\n"
                          "address = 192.0.2.1:7400\n%s\n"
                          "[subscription orders]\nsource = east\ntarget = west\ntables = *",
                          settings));
}

void machine_make(const char *settings)
{
    add_processors();
    add_device(MACHINE_UPLINK, "0x020000", "ixgbe", 1);
    add_device(MACHINE_NIC, "0x020000", "ixgbe", 12);
    add_device(MACHINE_DISK, "0x010802", "nvme", 20);
    machine_write("sys/bus/pci/devices/" MACHINE_UPLINK "/net/eth0/mtu", "1500");
    machine_write(MACHINE_NIC_FOLDER "/net/eth1/mtu", "1500");
    machine_write("proc/net/route",
                  "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask");
    machine_write("proc/net/ipv6_route", "");
    machine_route("eth0", true);
    machine_route("eth10", true); /* Not eth1. */
    machine_route6("veth1", true);
    add_route6("eth1", "fe80", 64);
    add_route6("eth1", "ff00", 8);
    machine_write("proc/cmdline", "root=/dev/sda1 ro");
    machine_write("run/utmp", "");
    machine_write("var/lib/dpkg/status", "");
    machine_write("bin/udevadm", udevadm);
    machine_write("sbin/modprobe", modprobe);
    cr_assert_eq(chmod(machine_path("bin/udevadm"), 0755), 0);
    cr_assert_eq(chmod(machine_path("sbin/modprobe"), 0755), 0);
    machine_configure(settings);
}

const char *machine_picture(void)
{
    return child_check(.arguments = STRINGS(
                           "sh", "-c", "{ find . -printf '%p %y %m %l\\n'; grep -r '' .; } | sort"),
                       .folder = machine_path(""));
}

const char *machine_appliance_with(int status, const char *const *words)
{
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    /* A read-only file stands for a value that the kernel refuses, so root must heed its mode. */
    if (geteuid() == 0) {
        g_ptr_array_add(arguments, "setpriv");
        g_ptr_array_add(arguments, "--bounding-set=-dac_override");
    }
    /* The root comes first and always, so that no test can reach the real machine. */
    const char *start[] = {TAILRACE_SOURCE_DIR "/deploy/appliance", "--root", machine_path("")};
    for (size_t index = 0; index < G_N_ELEMENTS(start); index++)
        g_ptr_array_add(arguments, (char *)start[index]);
    do
        g_ptr_array_add(arguments, (char *)*words);
    while (*words++ != NULL);
    struct child_result result = child_run(.arguments = (const char *const *)arguments->pdata,
                                           .environment = STRINGS("LAST_CORE=6", "UNSET"));
    const char *text = text_of("%s%s", result.output, result.errors);
    cr_assert_eq(result.status, status, "the status is %d: %s", result.status, text);
    return text;
}
