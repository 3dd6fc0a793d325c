debian prometheus chromium shellcheck systemd dpkg-dev rpm python3-jsonschema
