add_floor(store ABOVE dataplane PACKAGES lmdb libpq jansson)
