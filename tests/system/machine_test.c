/* What `check` says of a node's cores and device, on a made-up machine. */
#include <sys/stat.h>

#include "tests/system/machine.h"

/* The databases cannot be reached, which is a problem, and hides no warning. */
static const char *warnings_of(const char *option)
{
    struct child_result result =
        child_run(.arguments = STRINGS(TAILRACE_PROGRAM, "--json", "-c",
                                       machine_path("etc/tailrace/tailrace.conf"), "check", option),
                  .environment = STRINGS(text_of("TAILRACE_MACHINE_ROOT=%s", machine_path(""))));
    cr_assert_eq(result.status, 1, "%s", result.errors);
    return report_at(report_parse(result.output), "warnings");
}

static const char *warnings(void)
{
    return warnings_of("--node=east");
}

Test(machine, is_content_once_its_fixes_are_followed)
{
    machine_make("cores = 5-6\ndevice = 3B:00.0,x=1");
    const char *text = warnings();
    assert_contains(text, "are not isolated");
    assert_contains(text, "2 interrupts may be handled on its `cores`");
    assert_contains(text, "is bound to ixgbe, and needs vfio-pci");
    assert_contains(text, "32 free huge pages of 2 MB on NUMA node 1, and there are 10; run "
                          "`tailrace-appliance --apply east` as root");
    machine_appliance(0, "--apply", "east");
    machine_write(MACHINE_PAGES "/free_hugepages", "128");
    machine_write("sys/devices/system/cpu/isolated", "5");
    assert_contains(warnings(), "are not isolated");
    machine_write("sys/devices/system/cpu/isolated", "2,5-6");
    cr_assert_str_eq(warnings(), "[]");
}

Test(machine, passes_over_interrupts_that_cannot_move)
{
    machine_make("cores = 5");
    machine_write("sys/devices/system/cpu/isolated", "5");
    machine_write("run/tailrace-appliance/immovable", "3\n31");
    assert_contains(warnings(), "1 interrupt may");
    cr_assert_eq(chmod(machine_path("proc/irq/30/smp_affinity_list"), 0444), 0);
    cr_assert_str_eq(warnings(), "[]");
}

Test(machine, names_wrong_choices)
{
    const char *cases[][2] = {
        {"cores = 7-8", "are not online; choose among 0-7"},
        {"cores = 3-4", "are on several NUMA nodes"},
        {"cores = 3\ndevice = " MACHINE_NIC,
         "NUMA node 1, where its `device` is; choose among 4-7"},
        {"device = 0000:99:00.0", "no network device at 0000:99:00.0"},
        {"device = " MACHINE_DISK, "no network device at " MACHINE_DISK},
        {"device = " MACHINE_UPLINK, "is eth0, which carries the default route"},
    };
    machine_make("");
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        machine_configure(cases[index][0]);
        assert_contains(warnings(), cases[index][1]);
    }
    machine_configure("device = " MACHINE_NIC);
    cr_assert_eq(unlink(machine_path(MACHINE_NIC_FOLDER "/iommu_group")), 0);
    assert_contains(warnings(), "needs the IOMMU");
    machine_stack("eth1", "bond0");
    machine_stack("bond0", "br0");
    machine_route6("br0", false);
    machine_route("br0", false);
    cr_assert_null(strstr(warnings(), "default route"));
    machine_route6("br0", true);
    assert_contains(warnings(), "is eth1, which carries the default route");
}

Test(machine, keeps_to_nodes_of_this_machine_that_ask_for_something)
{
    machine_make("device = net_af_packet0,iface=eth0");
    cr_assert_str_eq(warnings(), "[]");
    machine_configure("cores = 5");
    cr_assert_str_eq(warnings_of(NULL), "[]");
    cr_assert_str_eq(warnings_of("--node=west"), "[]");
    cr_assert_eq(mkdir(machine_path("etc/tailrace/east"), 0700), 0);
    assert_contains(warnings_of(NULL), "are not isolated");
}
