pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(rabbitmq REQUIRED IMPORTED_TARGET librabbitmq)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(benchmarks ${sources} ${PROJECT_SOURCE_DIR}/tests/system/cluster.c
               ${PROJECT_SOURCE_DIR}/tests/system/instances.c
               ${PROJECT_SOURCE_DIR}/tests/system/pooler.c)
target_link_libraries(benchmarks PRIVATE capture test_support PkgConfig::jansson
                      PkgConfig::rabbitmq m)
target_compile_definitions(benchmarks PRIVATE TAILRACE_PROGRAM="$<TARGET_FILE:tailrace>")
add_dependencies(benchmarks tailrace)

file(GLOB sources CONFIGURE_DEPENDS output/*.c ${PROJECT_SOURCE_DIR}/tests/perf/*.c)
add_test_program(perf ${sources} harness/copy.c harness/database.c harness/report.c
                 harness/samples.c harness/site.c)
target_link_libraries(perf_tests PRIVATE PkgConfig::jansson)
