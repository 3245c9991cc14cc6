# Its own pipeline, log, clock and writes take the place of the libraries' at link time.
file(GLOB sources CONFIGURE_DEPENDS program/*.c)
add_executable(simulate ${sources} ../dataplane/quic/simulation.c)
target_link_libraries(simulate PRIVATE apply test_support)

add_test_program(simulation simulation_test.c)
target_compile_definitions(simulation_tests PRIVATE SIMULATE_PROGRAM="$<TARGET_FILE:simulate>")
add_dependencies(simulation_tests simulate)

# Its queues in memory take the place of the library's.
file(GLOB sources CONFIGURE_DEPENDS peers/*.c)
add_executable(simulate_peers ${sources})
target_link_libraries(simulate_peers PRIVATE apply capture)
target_compile_definitions(simulation_tests PRIVATE PEERS_PROGRAM="$<TARGET_FILE:simulate_peers>")
add_dependencies(simulation_tests simulate_peers)
