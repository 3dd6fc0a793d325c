debian openssl
