add_floor(apply ABOVE store PACKAGES rdkafka)

# Only librdkafka calls into sink/kafka_sanitizer.c, and that would not draw it from the archive.
if(TAILRACE_SANITIZE STREQUAL thread)
    target_link_options(apply PUBLIC LINKER:--undefined=thrd_create)
endif()
