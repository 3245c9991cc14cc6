add_floor(dataplane ABOVE Threads::Threads PACKAGES glib-2.0 libisal libxxhash gnutls libngtcp2 libngtcp2_crypto_gnutls)
