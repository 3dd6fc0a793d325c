debian bsdutils curl gzip logrotate openssl
