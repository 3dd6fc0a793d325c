# Helpers for the scripts in setup/, which install what the tests need and export where it is.
# To run ignored tests by hand: source this file, then the setup script for them.

TOOLS=${SPOOLWAY_TOOLS:-$HOME/.cache/spoolway-tools}
mkdir -p "$TOOLS"

step() { printf '\n=== %s (at %s s)\n' "$1" "$SECONDS"; }

# debian PACKAGE...
debian() {
  local missing=() package
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}" >/dev/null
}

# conda PACKAGE PROGRAM: puts PROGRAM, from conda-forge's PACKAGE, on the PATH.
conda() {
  [ -x "$TOOLS/$1/bin/$2" ] || micromamba create -q -y -p "$TOOLS/$1" -c conda-forge "$1"
  mkdir -p "$TOOLS/bin"
  ln -sf "$TOOLS/$1/bin/$2" "$TOOLS/bin/$2"
}
export PATH="$TOOLS/bin:$PATH"
