add_floor(dataplane ABOVE Threads::Threads PACKAGES glib-2.0 libisal libxxhash)
