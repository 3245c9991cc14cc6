/* deploy/appliance, on a made-up machine. */
#include <sys/stat.h>

#include "tests/system/machine.h"

#define BOTH "cores = 5-6\ndevice = " MACHINE_NIC
#define DROP_INS "etc/systemd/system/tailrace@east.service.d"
#define GRUB_FILE "etc/default/grub.d/tailrace.cfg"

static const char *nic_driver(void)
{
    g_autofree char *target = g_file_read_link(machine_path(MACHINE_NIC_FOLDER "/driver"), NULL);
    return target != NULL ? scratch_keep(g_path_get_basename(target)) : "";
}

static void assert_refused(int status, const char *cause)
{
    const char *before = machine_picture();
    assert_contains(machine_appliance(status, "--apply", "east"), cause);
    cr_assert_str_eq(machine_picture(), before);
}

Test(appliance, previews_applies_and_undoes)
{
    machine_make(BOTH);
    const char *before = machine_picture();
    const char *plan = machine_appliance(0, "east");
    assert_contains(plan, "bind " MACHINE_NIC " to vfio-pci, in place of ixgbe");
    assert_contains(plan, "add --apply");
    cr_assert_str_eq(machine_picture(), before);

    const char *done = machine_appliance(0, "east", "--apply");
    cr_assert_eq(strncmp(plan, done, (size_t)(strstr(plan, "Nothing has") - plan)), 0, "%s", done);
    assert_contains(done, "`update-grub` and a reboot");
    cr_assert_str_eq(nic_driver(), "vfio-pci");
    cr_assert_str_eq(machine_read(MACHINE_PAGES "/nr_hugepages"), "218");
    cr_assert_str_eq(machine_read("proc/irq/30/smp_affinity_list"), "0-4,7");
    cr_assert_str_eq(machine_read("proc/irq/31/smp_affinity_list"), "0-4,7");
    cr_assert_str_eq(machine_read("proc/irq/32/smp_affinity_list"), "0");
    assert_contains(machine_read(GRUB_FILE), "isolcpus=managed_irq,domain,5-6 nohz_full=5-6 "
                                             "rcu_nocbs=5-6 irqaffinity=0-4,7 intel_iommu=on");
    assert_contains(machine_read(DROP_INS "/numa.conf"), "NUMAMask=1");
    assert_contains(machine_read(DROP_INS "/device.conf"), "DeviceAllow=char-vfio");
    assert_contains(machine_read("run/udev/rules.d/70-tailrace-vfio-12.rules"),
                    "KERNEL==\"12\", OWNER=\"tailrace\"");

    machine_write(MACHINE_PAGES "/free_hugepages", "115");
    const char *applied = machine_picture();
    assert_contains(machine_appliance(0, "--apply", "east"), "nothing to change");
    assert_contains(machine_appliance(0, "--undo"), "give " MACHINE_NIC " back to ixgbe");
    cr_assert_str_eq(machine_picture(), applied);

    machine_write(MACHINE_PAGES "/free_hugepages", "10");
    machine_appliance(0, "--undo", "--apply");
    cr_assert_str_eq(machine_picture(), before);
    assert_contains(machine_appliance(0, "--undo", "--apply"), "nothing to change");
}

Test(appliance, applies_again_after_a_reboot)
{
    machine_make(BOTH);
    const char *before = machine_picture();
    assert_contains(machine_appliance(1, "--again"), "nothing has been applied");
    machine_appliance(0, "--apply", "east");
    child_check(.arguments = STRINGS("rm", "-r", "run", "sys", "proc"), .folder = machine_path(""));
    machine_make("cores = 1");
    assert_refused(1, "take those back first");
    machine_appliance(0, "--apply", "--again");
    cr_assert_str_eq(nic_driver(), "vfio-pci");
    cr_assert_str_eq(machine_read("proc/irq/30/smp_affinity_list"), "0-4,7");
    machine_appliance(0, "--undo", "--apply");
    machine_configure(BOTH);
    cr_assert_str_eq(machine_picture(), before);
}

Test(appliance, leaves_what_others_have_changed)
{
    machine_make(BOTH);
    machine_write(DROP_INS "/device.conf", "mine");
    assert_contains(machine_appliance(0, "--apply", "east"), "device.conf is there already");
    machine_write(GRUB_FILE, "edited");
    machine_write(MACHINE_PAGES "/nr_hugepages", "4000");
    machine_link("proc/4711/fd/9", "/dev/vfio/12");
    assert_contains(machine_appliance(1, "--undo", "--apply"), "stop its node first");
    cr_assert_str_eq(nic_driver(), "vfio-pci");

    machine_link("proc/4711/fd/9", "/dev/vfio/120");
    assert_contains(machine_appliance(0, "--undo", "--apply"), "nr_hugepages has been changed");
    cr_assert_str_eq(machine_read(DROP_INS "/device.conf"), "mine");
    cr_assert_str_eq(machine_read(GRUB_FILE), "edited");
    cr_assert_str_eq(machine_read(MACHINE_PAGES "/nr_hugepages"), "4000");
    cr_assert_not(machine_has(DROP_INS "/numa.conf"));
    cr_assert_str_eq(nic_driver(), "ixgbe");
}

Test(appliance, undoes_a_binding_that_failed)
{
    machine_make(BOTH);
    /* Nothing can be written to a folder. */
    machine_write("sys/bus/pci/drivers/vfio-pci/bind/refusing", "");
    const char *before = machine_picture();
    assert_contains(machine_appliance(1, "--apply", "east"), "vfio-pci does not take");
    cr_assert_str_eq(nic_driver(), "");
    machine_appliance(0, "--undo", "--apply");
    cr_assert_str_eq(machine_picture(), before);
}

Test(appliance, copes_with_values_that_the_kernel_refuses)
{
    machine_make(BOTH);
    cr_assert_eq(chmod(machine_path(MACHINE_PAGES "/nr_hugepages"), 0444), 0);
    cr_assert_eq(chmod(machine_path("proc/irq/30/smp_affinity_list"), 0444), 0);
    assert_contains(machine_appliance(1, "--apply", "east"), "cannot find 218 huge pages");
    cr_assert_str_eq(nic_driver(), "ixgbe");

    cr_assert_eq(chmod(machine_path(MACHINE_PAGES "/nr_hugepages"), 0644), 0);
    const char *done = machine_appliance(0, "--apply", "east");
    assert_contains(done, "interrupt 30 from cores 0-7 to 0-4,7\n    The kernel does not let it");
    cr_assert_str_eq(machine_read("run/tailrace-appliance/immovable"), "30");
    cr_assert_str_eq(machine_read("proc/irq/31/smp_affinity_list"), "0-4,7");
    cr_assert_null(strstr(machine_appliance(0, "east"), "interrupt"));
}

Test(appliance, refuses_the_default_route)
{
    machine_make("cores = 5\ndevice = " MACHINE_UPLINK);
    assert_refused(1, "is eth0, which carries the default route");
    machine_configure("device = net_af_xdp0,iface=eth0");
    assert_refused(1, "is eth0, which carries the default route");

    machine_configure(BOTH);
    machine_stack("eth1", "bond0");
    machine_stack("bond0", "bond0.7");
    machine_stack("bond0.7", "br0");
    machine_appliance(0, "east");
    machine_route6("bond0.7", false);
    assert_refused(1, "is eth1 (under bond0.7), which has routes");
    machine_route("br0", true);
    assert_refused(1, "is eth1 (under br0), which carries the default route");
    machine_route6("eth1", true);
    assert_refused(1, "is eth1, which carries the default route");
}

Test(appliance, refuses_the_default_route_of_a_part)
{
    machine_make(BOTH);
    machine_write(MACHINE_NIC_FOLDER "/virtfn0/net/eth10/mtu", "1500");
    assert_refused(1, "is eth10, which carries the default route");
    machine_write(MACHINE_NIC_FOLDER "/virtio3/net/veth1/mtu", "1500");
    assert_refused(1, "is veth1, which carries the default route");
    cr_assert_eq(unlink(machine_path("proc/net/route")), 0);
    assert_refused(1, "cannot read /proc/net/route");
}

Test(appliance, refuses_what_cannot_work)
{
    const struct {
        const char *settings;
        int status;
        const char *cause;
    } cases[] = {
        {"cores = 6-8", 1, "core 8 of node east is not online; choose `cores` among 0-7"},
        {"cores = 0-7", 1, "no core would be left"},
        {"cores = 4-2", 2, "runs backwards"},
        {"cores = two", 2, "is not a list of cores"},
        {"cores = ${UNSET}", 2, "${UNSET}, which is not set"},
        {"", 2, "neither `cores` nor `device`"},
        {"device = eth1", 2, "is not one that Tailrace knows"},
        {"device = 0000:99:00.0", 1, "has no PCI device 0000:99:00.0"},
        {"device = " MACHINE_DISK, 1, "is not a network device"},
        {BOTH, 1, "shares its IOMMU group with " MACHINE_DISK ", which nvme drives"},
    };
    machine_make("");
    machine_write("sys/kernel/iommu_groups/12/devices/" MACHINE_DISK, "");
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        machine_configure(cases[index].settings);
        assert_refused(cases[index].status, cases[index].cause);
    }
    assert_contains(machine_appliance(2, "north"), "has no [node north]");
    assert_contains(machine_appliance(2, "--undo", "east"), "see --help");
    assert_contains(machine_appliance(2, "east", "--root", ""), "--root needs a value");
}

Test(appliance, reads_the_file_as_people_save_it)
{
    machine_make("");
    const char *path = scratch_write(
        "saved.conf", "\xef\xbb\xbf[ Node\tEast ] ; ours\r\n# cores = 1\r\n"
                      "\tCORES\t=\t\"5, ${LAST_CORE}\"  # two\r\n  Device='3B:00.0,x=1'\r\n"
                      "[node west]\r\ncores = 2\r\n[node eastern]\r\ncores = 3");
    const char *plan = machine_appliance(0, "-c", path, "EAST");
    assert_contains(plan, "nohz_full=5-6 ");
    assert_contains(plan, "bind " MACHINE_NIC);
    assert_contains(machine_appliance(0, "-c", path, "east", "west"), "nohz_full=2,5-6 ");
}

Test(appliance, binds_only_what_can_and_must_be_bound)
{
    machine_make("cores = 2\ndevice = " MACHINE_NIC);
    cr_assert_eq(unlink(machine_path(MACHINE_NIC_FOLDER "/iommu_group")), 0);
    const char *done = machine_appliance(0, "--apply", "east");
    assert_contains(done, "since the IOMMU is off");
    assert_contains(done, "Choose `cores` among 4-7");
    cr_assert_str_eq(nic_driver(), "ixgbe");
    machine_appliance(0, "--undo", "--apply");

    machine_link(MACHINE_NIC_FOLDER "/driver", "../../drivers/mlx5_core");
    machine_write(MACHINE_NIC_FOLDER "/numa_node", "-1");
    machine_write("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "0");
    machine_write("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "0");
    cr_assert_null(strstr(machine_appliance(0, "--apply", "east"), "iommu"));
    cr_assert_str_eq(nic_driver(), "mlx5_core");
    cr_assert_str_eq(machine_read("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"), "128");
    assert_contains(machine_read(DROP_INS "/device.conf"), "infiniband_verbs");
}
