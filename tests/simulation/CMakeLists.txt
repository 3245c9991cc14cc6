# Its own pipeline, log, clock and writes take the place of the libraries' at link time.
file(GLOB sources CONFIGURE_DEPENDS program/*.c)
add_executable(simulate ${sources} ../dataplane/quic/simulation.c)
target_link_libraries(simulate PRIVATE apply test_support)
target_compile_definitions(simulate PRIVATE WORLD_EVENTS_FILE="tests/simulation/program/events.h")

add_test_program(simulation simulation_test.c)
target_compile_definitions(simulation_tests PRIVATE SIMULATE_PROGRAM="$<TARGET_FILE:simulate>")
add_dependencies(simulation_tests simulate)

# Its queues in memory take the place of the library's.
file(GLOB sources CONFIGURE_DEPENDS peers/*.c)
add_executable(simulate_peers ${sources})
target_link_libraries(simulate_peers PRIVATE apply capture)
target_compile_definitions(simulation_tests PRIVATE PEERS_PROGRAM="$<TARGET_FILE:simulate_peers>")
add_dependencies(simulation_tests simulate_peers)

# The product's writes pass through mirrors/disks.c, so that a process can die at any of them.
file(GLOB sources CONFIGURE_DEPENDS mirrors/*.c)
add_executable(simulate_mirrors ${sources} program/main.c program/surroundings.c
    ${PROJECT_SOURCE_DIR}/ctl/ha/office.c)
target_link_libraries(simulate_mirrors PRIVATE store)
target_link_options(simulate_mirrors PRIVATE
    LINKER:--wrap=environment_write,--wrap=environment_renew,--wrap=file_replace)
target_compile_definitions(simulate_mirrors PRIVATE WORLD_EVENTS_FILE="tests/simulation/mirrors/events.h")
target_compile_definitions(simulation_tests PRIVATE MIRRORS_PROGRAM="$<TARGET_FILE:simulate_mirrors>")
add_dependencies(simulation_tests simulate_mirrors)
