add_floor(capture ABOVE store PACKAGES liburing)
