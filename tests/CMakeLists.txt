pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)
pkg_check_modules(support_packages REQUIRED IMPORTED_TARGET GLOBAL glib-2.0 libpq)

add_executable(test_guardian support/guardian/main.c support/process_tree.c)
target_link_libraries(test_guardian PRIVATE PkgConfig::support_packages)

# Scratch folders, child processes and servers. Free of Criterion, so that benchmarks can link it.
file(GLOB sources CONFIGURE_DEPENDS support/*.c)
list(FILTER sources EXCLUDE REGEX "_test\\.c$")
add_library(test_support STATIC ${sources})
target_link_libraries(test_support PUBLIC PkgConfig::support_packages Threads::Threads)
target_compile_definitions(test_support PRIVATE TEST_GUARDIAN="$<TARGET_FILE:test_guardian>")
add_dependencies(test_support test_guardian)

add_library(test_hooks OBJECT support/criterion/hooks.c)
target_link_libraries(test_hooks PUBLIC test_support PkgConfig::criterion)

# tests/run reads this list, and starts from its end, where the slowest programs are.
file(WRITE ${CMAKE_BINARY_DIR}/test_programs "")

function(add_test_program name)
    file(APPEND ${CMAKE_BINARY_DIR}/test_programs "${name}_tests\n")
    add_executable(${name}_tests ${ARGN})
    target_link_libraries(${name}_tests PRIVATE test_hooks)
    target_compile_definitions(${name}_tests PRIVATE TAILRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endfunction()

add_test_program(support support/support_test.c)

# One program for each floor, from every source in the folder that mirrors it.
foreach(floor dataplane store capture apply ctl)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${floor}/*.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$")
    if(sources)
        add_test_program(${floor} ${sources})
        target_link_libraries(${floor}_tests PRIVATE ${floor})
    endif()
endforeach()

add_executable(queue_writer store/queue/writer/main.c)
target_link_libraries(queue_writer PRIVATE store)
target_compile_definitions(store_tests PRIVATE QUEUE_WRITER="$<TARGET_FILE:queue_writer>")
add_dependencies(store_tests queue_writer)

add_executable(kafka_gate apply/sink/gate/main.c)
target_link_libraries(kafka_gate PRIVATE dataplane)
set_source_files_properties(apply/sink/mock_kafka.c PROPERTIES
                            COMPILE_DEFINITIONS KAFKA_GATE="${CMAKE_BINARY_DIR}/kafka_gate")
add_dependencies(apply_tests kafka_gate)

# These drive the program as a user does. They link `ctl` for its JSON and SQL libraries.
file(GLOB sources CONFIGURE_DEPENDS system/*.c)
if(sources)
    add_test_program(system ${sources} apply/sink/mock_kafka.c)
    target_link_libraries(system_tests PRIVATE ctl)
    target_compile_definitions(system_tests PRIVATE TAILRACE_PROGRAM="$<TARGET_FILE:tailrace>")
    add_executable(queue_worker system/worker/main.c)
    target_link_libraries(queue_worker PRIVATE libtailrace)
    target_compile_definitions(system_tests PRIVATE QUEUE_WORKER="$<TARGET_FILE:queue_worker>"
                               EXAMPLE_CONSUMER="$<TARGET_FILE:example_consumer>")
    add_dependencies(system_tests tailrace kafka_gate queue_worker example_consumer)
endif()

add_subdirectory(dataplane/port)
add_subdirectory(fuzz)
add_subdirectory(simulation)
