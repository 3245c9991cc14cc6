add_floor(capture ABOVE store PACKAGES liburing liblz4 libzstd)
