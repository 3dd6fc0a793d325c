# Other people's readers, for tests/formats and benches/formats.rs.
debian pigz zstd
readers=$TOOLS/readers
if ! cmp -s tests/formats/requirements.txt "$readers/requirements.txt"; then
  python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv
  python3 -m venv --clear "$readers"
  "$readers/bin/pip" -q install -r tests/formats/requirements.txt
  cp tests/formats/requirements.txt "$readers/"
fi
export SPOOLWAY_PYTHON=$readers/bin/python
