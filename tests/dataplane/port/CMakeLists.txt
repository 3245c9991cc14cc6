add_executable(channel_peer peer/main.c ../channel/synthetic.c)
target_link_libraries(channel_peer PRIVATE dataplane test_support)

# Not among the programs that tests/run runs.
add_executable(af_xdp_tests af_xdp/main.c peers.c)
target_link_libraries(af_xdp_tests PRIVATE test_hooks)

foreach(program dataplane_tests af_xdp_tests)
    target_compile_definitions(${program} PRIVATE CHANNEL_PEER="$<TARGET_FILE:channel_peer>")
    add_dependencies(${program} channel_peer)
endforeach()
