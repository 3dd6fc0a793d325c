debian bsdutils curl default-jdk-headless gzip logrotate openssl python3
