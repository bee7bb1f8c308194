# Sourced from the repository's root: sets Wine up in .wine, and defines windows_python.
for tool in wine micromamba; do
  command -v $tool >/dev/null || { echo "This needs $tool; see docs/testing.md." >&2; exit 2; }
done
home=${PADDLE_FIT_WINE:-$PWD/.wine}
on_z() { echo "Z:${1//\//\\}"; }

export WINEPREFIX=$home/prefix WINEDEBUG=-all
# Wine's own C runtime lacks functions that Paddle calls, so Python's copy of Microsoft's goes first.
export WINEDLLOVERRIDES='mscoree=;mshtml=;ucrtbase=n,b;winedbg.exe=d'
export WINEPATH="$(on_z "$home/python");$(on_z "$home/python/Library/bin");$(on_z "$home/python/Library/mingw-w64/bin")"
for variable in PIP_CERT REQUESTS_CA_BUNDLE CURL_CA_BUNDLE SSL_CERT_FILE; do
  [ -z "${!variable:-}" ] || export $variable="$(on_z "${!variable}")"
done
unset PIP_FIND_LINKS PYTHONDONTWRITEBYTECODE

# Wine's Python needs pipes: it cannot start on an inherited file.
in_wine() { wine "$@" </dev/null 2>&1 | cat; }
windows_python() { in_wine 'C:\env\Scripts\python.exe' "$@"; }

if ! cmp -s pyproject.toml "$home/installed-for"; then
  [ -e "$home/python/python.exe" ] ||
    micromamba create -y -q -p "$home/python" --platform win-64 -c conda-forge python=3.11 pip m2w64-gcc
  in_wine winecfg -v win10
  in_wine "$home/python/python.exe" -m venv 'C:\env'
  windows_python -m pip install --quiet --no-compile --editable '.[test]'
  cp pyproject.toml "$home/installed-for"
fi
