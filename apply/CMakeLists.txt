add_floor(apply ABOVE store)
