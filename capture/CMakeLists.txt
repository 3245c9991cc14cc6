add_floor(capture ABOVE store PACKAGES liburing)
target_link_libraries(capture PUBLIC pg_query) # It has no pkg-config file.

# The compiler would join the loads of fields that were just stored one by one, and the processor
# then waits for those stores.
target_compile_options(capture PRIVATE -fno-tree-slp-vectorize)
