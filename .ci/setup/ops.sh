debian prometheus chromium shellcheck systemd dpkg-dev python3-jsonschema
