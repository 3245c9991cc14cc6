add_floor(apply ABOVE store PACKAGES jansson)
