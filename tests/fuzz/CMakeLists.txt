option(TAILRACE_FUZZ "Link the fuzz targets with libFuzzer, as tests/fuzz/run does" OFF)

file(GLOB sources CONFIGURE_DEPENDS targets/*.c seeds/*.c)
add_library(fuzz STATIC ${sources} ../capture/codec/samples.c)
target_link_libraries(fuzz PUBLIC capture test_support)

# Without libFuzzer the programs are only compiled, which keeps them from going stale.
foreach(target codec message pgoutput wal)
    if(TAILRACE_FUZZ)
        add_executable(${target}_fuzzer fuzzer/main.c)
        add_executable(${target}_seeder seeder/main.c)
        target_link_options(${target}_fuzzer PRIVATE -fsanitize=fuzzer)
    else()
        add_library(${target}_fuzzer OBJECT fuzzer/main.c)
        add_library(${target}_seeder OBJECT seeder/main.c)
    endif()
    foreach(program ${target}_fuzzer ${target}_seeder)
        target_link_libraries(${program} PRIVATE fuzz)
        target_compile_definitions(${program} PRIVATE
            FUZZ_TARGET=fuzz_${target} FUZZ_SEEDER=seed_${target})
    endforeach()
endforeach()

add_test_program(fuzz fuzz_test.c)
target_link_libraries(fuzz_tests PRIVATE fuzz)
