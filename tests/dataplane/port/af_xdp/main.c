/* AF_XDP loads a program into the kernel, so these tests are a program that is run only by hand. */
#include "tests/dataplane/port/peers.h"

TestSuite(af_xdp, .timeout = 300);

Test(af_xdp, sends_to_a_kernel_socket)
{
    peers_exercise_over_veth("net_af_xdp0,iface=wire", false);
}

Test(af_xdp, receives_from_a_kernel_socket)
{
    peers_exercise_over_veth("net_af_xdp0,iface=wire", true);
}
