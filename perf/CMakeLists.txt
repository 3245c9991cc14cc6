pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(benchmarks ${sources} ${PROJECT_SOURCE_DIR}/tests/system/cluster.c)
target_link_libraries(benchmarks PRIVATE capture test_support PkgConfig::jansson)
target_compile_definitions(benchmarks PRIVATE TAILRACE_PROGRAM="$<TARGET_FILE:tailrace>")
add_dependencies(benchmarks tailrace)
