add_floor(apply ABOVE store PACKAGES rdkafka)
