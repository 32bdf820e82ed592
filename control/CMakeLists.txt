weir_layer(control USES engine PACKAGES sqlite3 libevent_extra libevent_openssl openssl)
weir_embed_console(weir_control)
